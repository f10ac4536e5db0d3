package plantest

import (
	"fmt"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Launch is one call of a kernel. Sizes that Grid, Block and Cluster leave out are 1.
type Launch struct {
	Kernel         string
	Grid           []any
	Block, Cluster []uint32
	// SharedBytes is the size of the dynamic shared memory, or nil.
	SharedBytes  any
	Programmatic bool
	// Each of Args is a Buffer, TensorMap, Status, Trip, Int32, Expr (of 64 bits), int32, int64, float32 or float64.
	Args []any
}

// Status passes the address of the status word.
type Status struct{}

// Trip passes, in 32 bits, the trip's number of an enclosing loop. Trip(0) is the outermost's.
type Trip uint32

// Int32 passes an expression in 32 bits.
type Int32 Expr

// A TensorMap passes a TMA descriptor. Its fields are those of plan.TensorMap; Offset may be nil.
type TensorMap struct {
	Buffer                         Buffer
	Offset                         any
	DType                          tensor.DType
	Dims, Strides                  []any
	Box                            []uint32
	SwizzleBytes, L2PromotionBytes uint32
}

// Kernel adds the source of a file that defines one extern "C" kernel of that name. It may include
// aotpack's headers, such as "aotpack/prelude.cuh".
func (p *Plan) Kernel(name, source string) {
	p.sources[name] = source
	p.Manifest.Kernels = append(p.Manifest.Kernels, &plan.Kernel{Name: name, SourcePath: "kernels/" + name + ".cu"})
}

// Launch adds a launch, which computes a node that has the kernel's name.
func (p *Plan) Launch(l Launch) *plan.Launch {
	m := p.Manifest
	index := slices.IndexFunc(m.Kernels, func(k *plan.Kernel) bool { return k.Name == l.Kernel })
	if index < 0 {
		panic("plantest: there is no kernel " + l.Kernel)
	}
	m.Nodes = append(m.Nodes, &plan.Node{Name: l.Kernel, OpType: "Test"})
	launch := &plan.Launch{
		Kernel: uint32(index), Grid: p.indices(slices.Concat(l.Grid, []any{1, 1, 1})[:3]), Block: box(l.Block),
		SharedBytes: p.optional(l.SharedBytes), Programmatic: l.Programmatic, Nodes: []uint32{uint32(len(m.Nodes) - 1)},
	}
	if l.Cluster != nil {
		launch.Cluster = box(l.Cluster)
	}
	var sizes []uint32
	for _, value := range l.Args {
		arg, size := p.arg(value)
		launch.Args, sizes = append(launch.Args, arg), append(sizes, size)
	}
	m.Kernels[index].ParamSizes = sizes
	*p.steps = append(*p.steps, launch.Step())
	return launch
}

func box(sizes []uint32) []uint32 { return slices.Concat(sizes, []uint32{1, 1, 1})[:3] }

func (p *Plan) optional(size any) uint32 {
	if size == nil {
		size = 0
	}
	return p.Size(size).Index
}

func (p *Plan) arg(value any) (arg *plan.Arg, size uint32) {
	switch value := value.(type) {
	case Buffer:
		return &plan.Arg{Value: &plan.Arg_Buffer{Buffer: uint32(value)}}, 8
	case Status:
		return &plan.Arg{Value: &plan.Arg_Status{Status: true}}, 8
	case Trip:
		return &plan.Arg{Value: &plan.Arg_Trip{Trip: uint32(value)}}, 4
	case Expr, int64:
		return &plan.Arg{Value: &plan.Arg_Integer{Integer: p.Size(value).Index}}, 8
	case Int32:
		return &plan.Arg{Value: &plan.Arg_Integer{Integer: value.Index}}, 4
	case int32:
		return p.arg(Int32(p.Size(int64(value))))
	case float32:
		return &plan.Arg{Value: &plan.Arg_Bits{Bits: uint64(math.Float32bits(value))}}, 4
	case float64:
		return &plan.Arg{Value: &plan.Arg_Bits{Bits: math.Float64bits(value)}}, 8
	case TensorMap:
		return &plan.Arg{Value: &plan.Arg_TensorMap{TensorMap: &plan.TensorMap{
			Buffer: uint32(value.Buffer), Offset: p.optional(value.Offset), Dtype: uint32(value.DType),
			Dims: p.indices(value.Dims), Strides: p.indices(value.Strides), Box: value.Box,
			SwizzleBytes: value.SwizzleBytes, L2PromotionBytes: value.L2PromotionBytes,
		}}}, 128
	}
	panic(fmt.Sprintf("plantest: a %T is not an argument", value))
}
