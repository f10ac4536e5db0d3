package locate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A step is a launch that is not skipped at the sample's shape.
type step struct {
	number int // among the variant's launches, as in the generated C++
	launch *plan.Launch
	kernel *plan.Kernel
	writes []*value // one for each of launch.Stores
	// completes has those of writes that no later step adds to.
	completes []*value
	// lastToNeed has the nodes whose values can be dropped after this step.
	lastToNeed []*graph.Node
}

// planSteps matches the launches of a variant with the graph's nodes.
func (p *Package) planSteps(variant *plan.Variant, values []int64, dims sym.Env) ([]*step, error) {
	type place struct{ buffer, node uint32 }
	var steps []*step
	placed, lastWriter := map[place]*value{}, map[*value]*step{}
	for i, launch := range variant.Launches() {
		if launch.Skipped(values) {
			continue
		}
		s := &step{number: i, launch: launch, kernel: p.Manifest.Kernels[launch.Kernel]}
		for _, store := range launch.Stores {
			at := place{store.Buffer, store.GraphNode}
			if placed[at] == nil {
				buffer := variant.Buffers[store.Buffer]
				if placed[at] = p.newValue(store, buffer.Name, values[buffer.Bytes], dims); placed[at] == nil {
					return nil, fmt.Errorf("launch %d stores a tensor that the package's graph does not have", s.number)
				}
			}
			s.writes, lastWriter[placed[at]] = append(s.writes, placed[at]), s
		}
		steps = append(steps, s)
	}
	if len(steps) > 0 && !slices.ContainsFunc(variant.Launches(), func(l *plan.Launch) bool { return len(l.Stores) > 0 }) {
		return nil, errors.New("the package does not record what its launches store; build it again")
	}
	for _, s := range steps {
		s.completes = slices.DeleteFunc(slices.Clone(s.writes), func(v *value) bool { return lastWriter[v] != s })
	}
	p.findLastNeeds(steps)
	return steps, nil
}

// newValue returns nil if the store does not fit its node.
func (p *Package) newValue(store *plan.Store, name string, bytes int64, dims sym.Env) *value {
	n := p.Nodes[store.GraphNode]
	if n == nil || (len(store.Order) != 0 && len(store.Order) != n.Rank()) {
		return nil
	}
	v := &value{node: n, name: name, dtype: tensor.DType(store.Dtype), shape: sym.EvalAll(n.Shape, dims)}
	if size, err := tensor.ByteSize(v.dtype, v.shape); err != nil || size != bytes {
		return nil
	}
	if input, ok := p.inputOf(n); ok {
		v.name = input // and not that of the node for which it is copied
	}
	for _, axis := range store.Order {
		v.order = append(v.order, int(axis))
	}
	return v
}

// findLastNeeds bounds the memory of a search by that of the values that are alive together.
func (p *Package) findLastNeeds(steps []*step) {
	lastNeed := map[*graph.Node]*step{}
	isKnown := func(n *graph.Node) bool { return lastNeed[n] != nil }
	for _, s := range steps {
		for _, n := range graph.Cone(s.nodes(), isKnown) {
			if isKnown(n) {
				lastNeed[n] = s
			}
		}
		for _, v := range s.completes {
			lastNeed[v.node] = s
		}
	}
	for _, n := range graph.Cone(p.outputs(), isKnown) {
		delete(lastNeed, n)
	}
	for n, s := range lastNeed {
		s.lastToNeed = append(s.lastToNeed, n)
	}
}

// nodes returns what the evaluator is asked for at this step.
func (s *step) nodes() (nodes []*graph.Node) {
	for _, v := range s.completes {
		if !graph.Is[graph.Result](v.node) {
			nodes = append(nodes, v.node)
		}
	}
	return nodes
}

func (p *Package) outputs() (nodes []*graph.Node) {
	for _, port := range p.Graph.Outputs {
		nodes = append(nodes, port.Node)
	}
	return nodes
}

// inputOf returns the name of the input that n is, or is a copy of.
func (p *Package) inputOf(n *graph.Node) (string, bool) {
	if graph.IsMap(n, graph.Cast) && n.Args[0].DType == n.DType {
		n = n.Args[0].Base()
	}
	for _, port := range p.Graph.Inputs {
		if port.Node == n {
			return port.Name, true
		}
	}
	return "", false
}
