package compile

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/cuda"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/graphfile"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// A manifest is a plan.Manifest in the making, with the index of each thing in its tables.
type manifest struct {
	*plan.Manifest
	*plan.Entry
	policy  policy.Policy
	files   map[string][]byte
	dims    []sym.Expr
	exprs   map[sym.Expr]uint32
	faults  map[loop.Fault]int
	kernels map[*source]uint32

	graphNodes map[*graph.Node]uint32
}

func newManifest(g *graph.Graph, program *loop.Program, s Settings) *manifest {
	m := &manifest{
		Manifest: &plan.Manifest{Name: s.Name}, Entry: &plan.Entry{Name: "main"}, policy: s.Policy, files: map[string][]byte{},
		exprs: map[sym.Expr]uint32{}, faults: map[loop.Fault]int{}, kernels: map[*source]uint32{},
		graphNodes: graphfile.Numbers(g),
	}
	m.Entries = []*plan.Entry{m.Entry}
	m.expr(sym.Expr{}) // what a field that is left unset means
	for _, d := range g.Dims {
		sizes := d.Var.Range()
		m.dims = append(m.dims, d.Var)
		m.Dims = append(m.Dims, &plan.Dim{
			Name: d.Var.Name(), Min: sizes.Min, Typical: sizes.Typical, Max: sizes.Max,
			Input: uint32(d.Input), Axis: uint32(d.Axis), Scale: d.Scale, Offset: d.Offset,
		})
	}
	for _, guard := range g.Guards {
		m.Guards = append(m.Guards, &plan.Guard{Slack: m.expr(guard.Slack), Message: guard.Message})
	}
	for _, source := range program.Sources {
		m.Nodes = append(m.Nodes, &plan.Node{Name: source.Name, OpType: source.OpType})
	}
	m.addPorts(g)
	return m
}

var planOps = map[sym.Op]plan.Expr_Op{
	sym.OpAdd: plan.Expr_ADD, sym.OpSub: plan.Expr_SUB, sym.OpMul: plan.Expr_MUL, sym.OpDiv: plan.Expr_DIV,
	sym.OpMod: plan.Expr_MOD, sym.OpMin: plan.Expr_MIN, sym.OpMax: plan.Expr_MAX,
}

func (m *manifest) expr(x sym.Expr) uint32 {
	if index, ok := m.exprs[x]; ok {
		return index
	}
	step := &plan.Expr{}
	switch op, a, b := x.Decompose(); {
	case op == sym.OpConst:
		step.Value, _ = x.Const()
	case x == cuda.Multiprocessors:
		step.Op = plan.Expr_SM_COUNT
	case op == sym.OpDim:
		step.Op, step.Value = plan.Expr_DIM, int64(slices.Index(m.dims, x))
	default:
		step.Op, step.A, step.B = planOps[op], m.expr(a), m.expr(b)
	}
	m.exprs[x], m.Exprs = uint32(len(m.Exprs)), append(m.Exprs, step)
	return m.exprs[x]
}

func (m *manifest) exprList(xs ...sym.Expr) []uint32 {
	indices := make([]uint32, len(xs))
	for i, x := range xs {
		indices[i] = m.expr(x)
	}
	return indices
}

// faultCode returns the status word that reports f.
func (m *manifest) faultCode(f *loop.Fault) int {
	if m.faults[*f] == 0 {
		m.Faults = append(m.Faults, &plan.Fault{Kind: f.Kind, Node: uint32(f.Origin), Message: f.Message})
		m.faults[*f] = len(m.Faults)
	}
	return m.faults[*f]
}
