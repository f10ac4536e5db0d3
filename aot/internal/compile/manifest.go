package compile

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/graphfile"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/plan"
)

// A manifest is a plan.Manifest in the making, with the index of each thing in its tables.
type manifest struct {
	*plan.Manifest
	policy  policy.Policy
	files   map[string][]byte
	entries []*entry
	faults  map[loop.Fault]int
	kernels map[*source]uint32

	graphNodes map[*graph.Node]uint32
}

// An entry is a plan.Entry in the making.
type entry struct {
	*manifest
	*plan.Entry
	dims  []sym.Expr
	exprs map[sym.Expr]uint32
	// limits has the slacks of the guards that kernels have asked for.
	limits []sym.Expr
}

func newManifest(g *graph.Graph, program *loop.Program, s Settings) *manifest {
	m := &manifest{
		Manifest: &plan.Manifest{Name: s.Name}, policy: s.Policy, files: map[string][]byte{},
		faults: map[loop.Fault]int{}, kernels: map[*source]uint32{}, graphNodes: graphfile.Numbers(g),
	}
	for _, source := range program.Sources {
		m.Nodes = append(m.Nodes, &plan.Node{Name: source.Name, OpType: source.OpType})
	}
	for i, name := range g.EntryNames() {
		m.addEntry(name, g.Entry(i))
	}
	return m
}

func (m *manifest) addEntry(name string, g *graph.Graph) {
	e := &entry{manifest: m, Entry: &plan.Entry{Name: name}, exprs: map[sym.Expr]uint32{}}
	m.entries, m.Entries = append(m.entries, e), append(m.Entries, e.Entry)
	e.expr(sym.Expr{}) // what a field that is left unset means
	for _, d := range g.Dims {
		sizes := d.Var.Range()
		e.dims = append(e.dims, d.Var)
		e.Dims = append(e.Dims, &plan.Dim{
			Name: d.Var.Name(), Min: sizes.Min, Typical: sizes.Typical, Max: sizes.Max,
			Input: uint32(d.Input), Axis: uint32(d.Axis), Scale: d.Scale, Offset: d.Offset,
		})
	}
	e.addMeasured(g)
	for _, guard := range g.Guards {
		e.Guards = append(e.Guards, &plan.Guard{Slack: e.expr(guard.Slack), Message: guard.Message})
	}
	e.addPorts(g)
}

var planOps = map[sym.Op]plan.Expr_Op{
	sym.OpAdd: plan.Expr_ADD, sym.OpSub: plan.Expr_SUB, sym.OpMul: plan.Expr_MUL, sym.OpDiv: plan.Expr_DIV,
	sym.OpMod: plan.Expr_MOD, sym.OpMin: plan.Expr_MIN, sym.OpMax: plan.Expr_MAX,
}

func (e *entry) expr(x sym.Expr) uint32 {
	if index, ok := e.exprs[x]; ok {
		return index
	}
	step := &plan.Expr{}
	switch op, a, b := x.Decompose(); {
	case op == sym.OpConst:
		step.Value, _ = x.Const()
	case x == target.Multiprocessors:
		step.Op = plan.Expr_SM_COUNT
	case op == sym.OpDim:
		step.Op, step.Value = plan.Expr_DIM, int64(slices.Index(e.dims, x))
	default:
		step.Op, step.A, step.B = planOps[op], e.expr(a), e.expr(b)
	}
	e.exprs[x], e.Exprs = uint32(len(e.Exprs)), append(e.Exprs, step)
	return e.exprs[x]
}

func (e *entry) exprList(xs ...sym.Expr) []uint32 {
	indices := make([]uint32, len(xs))
	for i, x := range xs {
		indices[i] = e.expr(x)
	}
	return indices
}

// node returns the index among the manifest's nodes of one of a program's sources. Each program
// adds sources of its own after the graph's.
func (m *manifest) node(program *loop.Program, origin int) uint32 {
	source := program.Sources[origin]
	isSame := func(n *plan.Node) bool { return n.Name == source.Name && n.OpType == source.OpType }
	if origin < len(m.Nodes) && isSame(m.Nodes[origin]) {
		return uint32(origin)
	}
	if !slices.ContainsFunc(m.Nodes, isSame) {
		m.Nodes = append(m.Nodes, &plan.Node{Name: source.Name, OpType: source.OpType})
	}
	return uint32(slices.IndexFunc(m.Nodes, isSame))
}

// faultCode returns the status word that reports a program's fault.
func (m *manifest) faultCode(program *loop.Program, f loop.Fault) int {
	if f.Origin = int(m.node(program, f.Origin)); m.faults[f] == 0 {
		m.Faults = append(m.Faults, &plan.Fault{Kind: f.Kind, Node: uint32(f.Origin), Message: f.Message})
		m.faults[f] = len(m.Faults)
	}
	return m.faults[f]
}
