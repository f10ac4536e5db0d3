package lower

import (
	"strconv"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A body builds the scalars of one nest.
type body struct {
	*lowerer
	origins []int
	values  map[element]*loop.Value

	// In an attention's nest, the product of Q and K is not loaded: the template hands over score.
	product *graph.Node
	score   *loop.Value
}

type element struct {
	node  *graph.Node
	index string
	mask  loop.Mask
}

func (l *lowerer) newBody(origins []int) *body {
	return &body{lowerer: l, origins: origins, values: map[element]*loop.Value{}}
}

// read returns n[index]. Where mask does not hold, index may be out of range: the result is then
// arbitrary, but nothing is loaded and no fault is raised.
func (b *body) read(n *graph.Node, index []sym.Expr, mask loop.Mask) *loop.Value {
	if n == b.product {
		return b.score
	}
	if buffer := b.buffers[n]; buffer != nil {
		if graph.Is[graph.Weight](n) {
			b.origins = graph.MergeOrigins(b.origins, n.Origins)
		}
		return b.Pool.Load(buffer, n.DType, n.Address(index), mask)
	}
	key := element{node: n, mask: mask}
	for _, i := range index {
		key.index += strconv.FormatUint(i.ID(), 36) + ","
	}
	if b.values[key] == nil {
		b.values[key] = b.compute(n, index, mask)
	}
	return b.values[key]
}

func (b *body) compute(n *graph.Node, index []sym.Expr, mask loop.Mask) *loop.Value {
	switch op := n.Op.(type) {
	case graph.Splat:
		return b.Pool.Const(op.Value)
	case graph.Trip:
		return b.Pool.Index(b.trips[op])
	case graph.Assert:
		return b.Pool.Const(graph.Int(tensor.Bool, 1))
	}
	// A constant that is no weight is a formula. All that need it share it, and it names only the first.
	if !n.IsConstant() {
		b.origins = graph.MergeOrigins(b.origins, n.Origins)
	}
	switch op := n.Op.(type) {
	case graph.Iota:
		return b.Pool.Index(op.Value.Subst(graph.At(n.Shape, index)))
	case graph.View:
		at := graph.At(n.Shape, index)
		return b.readOr(b.Pool.Const(op.Fill), n.Args[0], sym.SubstAll(op.Index, at), mask, sym.SubstAll(op.Mask, at))
	case graph.Bounded:
		return b.Pool.Bounded(b.read(n.Args[0], index, mask), op.Most)
	case graph.Concat:
		return b.concat(n, op.Axis, index, mask)
	case graph.Gather:
		return b.gather(n, index, mask)
	}
	operands := make([]*loop.Value, len(n.Args))
	for i, arg := range n.Args {
		operands[i] = b.read(arg, index, mask)
	}
	fn := n.Op.(graph.Map).Fn
	if fn == graph.Cast && n.Args[0].DType == n.DType {
		return operands[0]
	}
	if n.DividesIntegers() {
		operands[1] = b.Pool.Divisor(operands[1], mask, b.fault(plan.Fault_ASSERTION, n, graph.DivisionByZero))
	}
	return b.Pool.Apply(fn, n.DType, operands...)
}

// readOr returns n[index] where no slack is negative, and otherwise elsewhere.
func (b *body) readOr(otherwise *loop.Value, n *graph.Node, index []sym.Expr, mask loop.Mask, slacks []sym.Expr) *loop.Value {
	inside := loop.Mask{}.And(slacks...)
	if inside.Never() {
		return otherwise
	}
	v := b.read(n, index, mask.And(slacks...))
	// A load, even through views, has the mask and is 0 outside it.
	if inside.Always() || ((b.buffers[n] != nil || v.Op == loop.Load) && otherwise.Op == loop.Const && otherwise.Const.Bits == 0) {
		return v
	}
	return b.Pool.Apply(graph.Select, n.DType, b.Pool.Holds(inside), v, otherwise)
}

func (b *body) concat(n *graph.Node, axis int, index []sym.Expr, mask loop.Mask) *loop.Value {
	var result *loop.Value
	i := index[axis]
	for _, part := range n.Args {
		local, slacks := graph.With(index, axis, i), []sym.Expr{i, part.Shape[axis].Sub(i).Offset(-1)}
		if result == nil {
			result = b.read(part, local, mask.And(slacks...))
		} else {
			v := b.read(part, local, mask.And(slacks...))
			result = b.Pool.Apply(graph.Select, n.DType, b.Pool.Holds(loop.Mask{}.And(i)), v, result)
		}
		i = i.Sub(part.Shape[axis])
	}
	return result
}

func (b *body) gather(n *graph.Node, index []sym.Expr, mask loop.Mask) *loop.Value {
	data := n.Args[0]
	at, checks, mask := b.coordinates(n, n.Args[1:], index, mask)
	v := b.read(data, at, mask)
	for _, check := range checks {
		if !v.Uses(check.Var) {
			// The data is the same all along this axis. Depend on the check, or it would be lost.
			never := b.Pool.Apply(graph.Less, tensor.Bool, check, b.Pool.Index(sym.Expr{}))
			v = b.Pool.Apply(graph.Select, v.DType, never, v, v)
		}
	}
	return v
}

// coordinates reads the coordinates at which the gather or scatter n reaches its first argument.
// A bad one raises a fault and becomes 0, so the mask that is returned excludes an empty axis.
func (b *body) coordinates(n *graph.Node, coords []*graph.Node, index []sym.Expr, mask loop.Mask) (at []sym.Expr, checks []*loop.Value, inside loop.Mask) {
	inside = mask
	for axis, coord := range coords {
		limit := n.Args[0].Shape[axis]
		fault := b.fault(plan.Fault_INDEX, n, "an index is out of range for axis %d, of size %v", axis, limit)
		i, check := b.Pool.Coordinate(b.read(coord, index, mask), limit, mask, fault)
		if at = append(at, i); check != nil {
			checks, inside = append(checks, check), inside.And(limit.Offset(-1))
		}
	}
	return at, checks, inside
}
