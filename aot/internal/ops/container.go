package ops

// Sequences and optionals exist only while a model is imported: they are ways to hold tensors.

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A container is the Op of a value that is no tensor. It passes between operators as a node does,
// but no graph has it.
type container struct {
	graph.Op
	contents any // a *sequence, a *maybe or a *growing
}

func contain(contents any) *graph.Node { return &graph.Node{Op: container{contents: contents}} }

// opened returns the contents of a container that holds a T, and otherwise nil.
func opened[T sequence | maybe | growing](n *graph.Node) *T {
	box, _ := n.Op.(container)
	contents, _ := box.contents.(*T)
	return contents
}

// NeedTensor refuses a sequence or an optional, and passes on anything else, even nil.
func NeedTensor(n *graph.Node) *graph.Node {
	switch {
	case n == nil || !graph.Is[container](n):
	case opened[growing](n) != nil:
		graph.Failf("a value that grows from trip to trip can only be appended to, unless its loop has a fixed count of at most %d", MaxUnrolled)
	case opened[maybe](n) != nil:
		graph.Failf("it needs a tensor, not an optional that may be empty")
	default:
		graph.Failf("it needs a tensor, not a sequence; ConcatFromSequence makes one of it")
	}
	return n
}

// A maybe is an optional that may be empty. One that never is, is just its element.
type maybe struct {
	present *graph.Node // a bool
	element *graph.Node // nil if it is always empty
}

// A growing is a tensor or a sequence that a loop carries, and only appends to.
type growing struct {
	carried int
	axis    int // of a tensor; -1 for a sequence
	pieces  []*graph.Node
}

// A sequence is a list of items, or else the rows of a stack, whose number may depend on dimensions.
type sequence struct {
	items []*graph.Node

	count sym.Expr
	stack func() *graph.Node
	// piece, if set, makes one item, which need not have the others' shape.
	piece func(position sym.Expr) *graph.Node
}

func listOf(items ...*graph.Node) *graph.Node {
	return contain(&sequence{items: items, count: sym.Const(int64(len(items)))})
}

func rowsOf(stack *graph.Node) *graph.Node {
	return contain(&sequence{count: stack.Shape[0], stack: func() *graph.Node { return stack }})
}

func needSequence(n *graph.Node) *sequence {
	s := opened[sequence](n)
	if s == nil {
		NeedTensor(n)
		graph.Failf("it needs a sequence, not a tensor")
	}
	return s
}

// stacked returns the items along a new first axis. They must have one shape.
func (c *call) stacked(s *sequence) *graph.Node {
	if s.stack != nil {
		return s.stack()
	}
	if len(s.items) == 0 {
		graph.Failf("the sequence is empty")
	}
	return c.Concat(0, lists.Each(s.items, func(item *graph.Node) *graph.Node { return c.insert(item, 0) })...)
}

// item returns the one at a position that is in range.
func (c *call) item(s *sequence, position sym.Expr) *graph.Node {
	if i, ok := position.Const(); ok && s.stack == nil {
		return s.items[i]
	} else if s.piece != nil {
		return s.piece(position)
	}
	return c.drop(c.Slice(c.stacked(s), 0, position, sym.One, 1), 0)
}

// listed returns the items one by one.
func (c *call) listed(s *sequence) []*graph.Node {
	count, ok := s.count.Const()
	if !ok || count > MaxList {
		graph.Failf("the sequence must have a fixed length of at most %d, not %v", MaxList, s.count)
	}
	return lists.Each(graph.Axes(0, int(count)), func(i int) *graph.Node { return c.item(s, sym.Const(int64(i))) })
}

// joinStack returns the concatenation of a stack's rows along one of their axes.
func (c *call) joinStack(stack *graph.Node, axis int) *graph.Node {
	row := stack.Shape[1:]
	return c.Reshape(c.moveFirstTo(stack, axis), graph.With(row, axis, row[axis].Mul(stack.Shape[0])))
}

func (c *call) moveFirstTo(x *graph.Node, axis int) *graph.Node {
	return c.Transpose(x, slices.Insert(graph.Axes(1, x.Rank()), axis, 0))
}

func (c *call) truth(holds bool) *graph.Node {
	return c.Number(tensor.Bool, map[bool]float64{true: 1}[holds])
}

// decided returns the value of an integer or a bool of one element, unless that depends on data.
func (c *call) decided(n *graph.Node) (sym.Expr, bool) {
	return c.formula(c.Reshape(NeedTensor(n), nil))
}
