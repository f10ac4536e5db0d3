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
	stores []*plan.Store
	writes []*value // one for each of stores
	// completes has those of writes that no later step adds to.
	completes []*value
	// lastToNeed has the nodes whose values can be dropped after this step.
	lastToNeed []*graph.Node
}

// planSteps matches the launches of a variant with the graph's nodes.
func (s *search) planSteps(variant *plan.Variant, values []int64) ([]*step, error) {
	type place struct{ buffer, node uint32 }
	var steps []*step
	placed, lastWriter := map[place]*value{}, map[*value]*step{}
	for i, launch := range variant.Launches() {
		if launch.Skipped(values) {
			continue
		}
		at := &step{number: i, launch: launch, kernel: s.Manifest.Kernels[launch.Kernel], stores: launch.Stores}
		for _, store := range at.stores {
			to := place{store.Buffer, store.GraphNode}
			if placed[to] == nil {
				buffer := variant.Buffers[store.Buffer]
				if placed[to] = s.newValue(store, buffer.Name, values[buffer.Bytes]); placed[to] == nil {
					return nil, fmt.Errorf("launch %d stores a tensor that the package's graph does not have", at.number)
				}
			}
			at.writes, lastWriter[placed[to]] = append(at.writes, placed[to]), at
		}
		steps = append(steps, at)
	}
	if len(steps) > 0 && !slices.ContainsFunc(variant.Launches(), func(l *plan.Launch) bool { return len(l.Stores) > 0 }) {
		return nil, errors.New("the package does not record what its launches store; build it again")
	}
	for _, at := range steps {
		at.completes = slices.DeleteFunc(slices.Clone(at.writes), func(v *value) bool { return lastWriter[v] != at })
	}
	s.findLastNeeds(steps)
	return steps, nil
}

// newValue returns nil if the store does not fit its node.
func (s *search) newValue(store *plan.Store, name string, bytes int64) *value {
	n := s.Nodes[store.GraphNode]
	if n == nil || (len(store.Order) != 0 && len(store.Order) != n.Rank()) {
		return nil
	}
	v := &value{node: n, name: name, dtype: tensor.DType(store.Dtype), shape: sym.EvalAll(n.Shape, s.dims)}
	if size, err := tensor.ByteSize(v.dtype, v.shape); err != nil || size != bytes {
		return nil
	}
	if input, ok := s.inputOf(n); ok {
		v.name = input // and not that of the node for which it is copied
	}
	for _, axis := range store.Order {
		v.order = append(v.order, int(axis))
	}
	return v
}

// findLastNeeds bounds the memory of a search by that of the values that are alive together.
func (s *search) findLastNeeds(steps []*step) {
	lastNeed := map[*graph.Node]*step{}
	isKnown := func(n *graph.Node) bool { return lastNeed[n] != nil }
	for _, at := range steps {
		for _, n := range graph.Cone(at.nodes(), isKnown) {
			if isKnown(n) {
				lastNeed[n] = at
			}
		}
		for _, v := range at.completes {
			lastNeed[v.node] = at
		}
	}
	for _, n := range graph.Cone(s.outputs(), isKnown) {
		delete(lastNeed, n)
	}
	for n, at := range lastNeed {
		at.lastToNeed = append(at.lastToNeed, n)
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

func (s *search) outputs() (nodes []*graph.Node) {
	for _, port := range s.Graph.Outputs {
		nodes = append(nodes, port.Node)
	}
	return nodes
}

// inputOf returns the name of the input that n is, or is a copy of.
func (s *search) inputOf(n *graph.Node) (string, bool) {
	if graph.IsMap(n, graph.Cast) && n.Args[0].DType == n.DType {
		n = n.Args[0].Base()
	}
	for _, port := range s.Graph.Inputs {
		if port.Node == n {
			return port.Name, true
		}
	}
	return "", false
}
