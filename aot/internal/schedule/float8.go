package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/tensor"
)

// withFloat8 notes whether n has that type. It drops a cast that is only stored,
// since storing rounds alike: the compiler cannot see that, and conversions are slow.
func (s *scheduler) withFloat8(n *loop.Nest) *loop.Nest {
	if !slices.ContainsFunc(n.Values(), func(v *loop.Value) bool { return v.DType == tensor.Float8E4M3 }) {
		return n
	}
	s.kernel.Float8 = true
	direct := *n
	direct.Stores = slices.Clone(n.Stores)
	for i, store := range n.Stores {
		if v := store.Value; store.Buffer != nil && store.Buffer.DType == tensor.Float8E4M3 && v.Is(graph.Cast) && kernel.ValueType(v.Operands()[0].DType) == "float" {
			direct.Stores[i].Value = v.Operands()[0]
		}
	}
	return &direct
}
