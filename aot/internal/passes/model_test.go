package passes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	f16 = tensor.Float16
	f32 = tensor.Float32
)

var inHalves = policy.Policy{Precision: "fp16"}

// A model is a graph built by hand, with values for its inputs.
type model struct {
	*graph.Builder
	t      *testing.T
	random *rand.Rand
	inputs map[string]*tensor.Tensor
}

func newModel(t *testing.T) *model {
	b := graph.NewBuilder(&graph.Graph{Sources: []graph.Source{{Name: "node", OpType: "Test"}}})
	b.Origins = []int{0}
	return &model{b, t, rand.New(rand.NewPCG(1, 2)), map[string]*tensor.Tensor{}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// values are between -1 and 1, or else 0, 1 or 2.
func (m *model) values(dtype tensor.DType, shape []int64) *tensor.Tensor {
	t := tensor.New(dtype, shape...)
	for i := range t.Len() {
		if dtype.IsFloat() {
			t.SetFloat(i, 2*m.random.Float64()-1)
		} else {
			t.SetFloat(i, float64(m.random.IntN(3)))
		}
	}
	return t
}

func (m *model) input(dtype tensor.DType, shape ...int64) *graph.Node {
	name, n := fmt.Sprint("x", len(m.inputs)), m.Node(graph.Input{Index: len(m.inputs)}, dtype, sym.Consts(shape...))
	m.Graph.Inputs, m.inputs[name] = append(m.Graph.Inputs, graph.Port{Name: name, Node: n}), m.values(dtype, shape)
	return n
}

func (m *model) weight(shape ...int64) *graph.Node { return m.Constant("w", m.values(f32, shape)) }

func (m *model) output(nodes ...*graph.Node) {
	for _, n := range nodes {
		m.Graph.Outputs = append(m.Graph.Outputs, graph.Port{Name: fmt.Sprint("y", len(m.Graph.Outputs)), Node: n})
	}
}

func (m *model) conv(x, weights *graph.Node) *graph.Node {
	length := x.Shape[2].Sub(weights.Shape[2]).Offset(1)
	return m.Conv(x, weights, graph.Conv{Strides: []int64{1}, Dilations: []int64{1}, Pads: sym.Consts(0), Groups: 1}, graph.Shape{length})
}

// apply runs passes, and returns the first output.
func (m *model) apply(p policy.Policy, passes ...func(*graph.Graph, policy.Policy)) *graph.Node {
	m.t.Helper()
	for _, pass := range passes {
		pass(m.Graph, p)
		must(m.t, m.Graph.Check())
	}
	return m.Graph.Outputs[0].Node
}

// rewrite is apply, and also checks that the outputs keep their values.
func (m *model) rewrite(p policy.Policy, passes ...func(*graph.Graph, policy.Policy)) *graph.Node {
	m.t.Helper()
	before, err := eval.Run(m.t.Context(), m.Graph, nil, m.inputs)
	must(m.t, err)
	first := m.apply(p, passes...)
	after, err := eval.Run(m.t.Context(), m.Graph, nil, m.inputs)
	must(m.t, err)
	for name, want := range before {
		difference, err := tensor.Compare(after[name], want, 1e-5)
		must(m.t, err)
		m.expect(difference.OK, fmt.Sprintf("the same %s, not %v", name, difference))
	}
	return first
}

func (m *model) lower(t target.Lowering, p policy.Policy) *loop.Program {
	m.t.Helper()
	must(m.t, Run(m.Graph, p))
	program, err := Lower(m.Graph, t, p)
	must(m.t, err)
	return program
}

func (m *model) expect(holds bool, what string) {
	m.t.Helper()
	if !holds {
		m.t.Fatalf("want %s in:\n%v", what, m.Graph)
	}
}

func nodesOf[T graph.Op](m *model) []*graph.Node {
	return slices.DeleteFunc(m.Graph.Nodes(), func(n *graph.Node) bool { return !graph.Is[T](n) })
}
