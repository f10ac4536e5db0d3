package cuda

import (
	"regexp"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// A ParamKind says what a kernel's parameter takes. Parameters are declared in this order.
type ParamKind uint8

// The kinds of parameter.
const (
	MapParam    ParamKind = iota // Map
	ReadParam                    // the address of Buffer
	WriteParam                   // the address of Buffer
	DimParam                     // the size of Dim
	StatusParam                  // the address of the status word
	FaultParam                   // the code of Fault
)

// A Param is a kernel's parameter, with the argument for this launch.
type Param struct {
	Kind   ParamKind
	Bytes  int
	Buffer *loop.Buffer
	Dim    sym.Expr
	Fault  *loop.Fault
	Map    *TensorMap

	cType, name string
}

// param returns the name of the parameter that takes p's argument, which it adds if need be.
func (e *emitter) param(p Param, name func() string) string {
	i := slices.IndexFunc(e.Params, func(other Param) bool {
		other.name = ""
		return other == p
	})
	if i < 0 {
		p.name, i = name(), len(e.Params)
		e.Params = append(e.Params, p)
	}
	return e.Params[i].name
}

func (e *emitter) numbered(prefix string) func() string {
	return func() string { return e.fresh(prefix) }
}

// source names a pointer to read buffer through. Only a weight's is restricted: the compiler may
// move a restricted load above the wait for the prior grid.
func (e *emitter) source(buffer *loop.Buffer) string {
	p, prefix := Param{Kind: ReadParam, Bytes: 8, Buffer: buffer, cType: "const " + storedType(buffer.DType) + "*"}, "in"
	if buffer.Space == plan.Buffer_WEIGHT {
		p.cType, prefix = p.cType+" __restrict__", "weight"
	}
	return e.param(p, e.numbered(prefix))
}

func (e *emitter) target(buffer *loop.Buffer) string {
	return e.param(Param{Kind: WriteParam, Bytes: 8, Buffer: buffer, cType: storedType(buffer.DType) + "* __restrict__"}, e.numbered("out"))
}

func (e *emitter) tensorMap(m *TensorMap) string {
	return e.param(Param{Kind: MapParam, Bytes: 128, Map: m, cType: "const __grid_constant__ TensorMap"}, e.numbered("map"))
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9]+(_[A-Za-z0-9]+)*$`)

func (e *emitter) dim(dim sym.Expr) string {
	p := Param{Kind: DimParam, Bytes: 4, Dim: dim, cType: e.indexType}
	if e.indexType != "int" {
		p.Bytes = 8
	}
	return e.param(p, func() string {
		if plainName.MatchString(dim.Name()) {
			return "dim_" + dim.Name()
		}
		return e.fresh("dim")
	})
}

// fault returns the two arguments with which a kernel reports f.
func (e *emitter) fault(f *loop.Fault) string {
	status := e.param(Param{Kind: StatusParam, Bytes: 8, cType: "int*"}, func() string { return "status" })
	return status + ", " + e.param(Param{Kind: FaultParam, Bytes: 4, Fault: f, cType: "int"}, e.numbered("fault"))
}
