package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Constant wraps stored data. A scalar, or a single integer or bool, becomes a Splat and so is
// baked into kernels. A float with axes may be a trained bias, which must stay replaceable.
func (b *Builder) Constant(name string, data *tensor.Tensor) *Node {
	shape := sym.Consts(data.Shape...)
	if _, isNibble := ByteOf(data.DType); isNibble {
		return b.nibbles(name, data)
	}
	if data.Len() == 1 && (len(shape) == 0 || !data.DType.IsFloat()) {
		return b.Splat(Element(data, 0), shape)
	}
	return b.Node(Constant{name, data}, data.DType, shape)
}

// Splat fills shape with value.
func (b *Builder) Splat(value Scalar, shape Shape) *Node {
	return b.Node(Splat{value}, value.DType, shape)
}

// Number returns v as a tensor of rank 0.
func (b *Builder) Number(dtype tensor.DType, v float64) *Node { return b.Splat(Float(dtype, v), nil) }

// Iota evaluates value, an expression over Coords(shape) and dimensions, at every position.
func (b *Builder) Iota(shape Shape, value sym.Expr) *Node {
	if c, ok := value.Const(); ok {
		return b.Splat(Int(tensor.Int64, c), shape)
	}
	return b.Node(Iota{value}, tensor.Int64, shape)
}

// Map broadcasts args and applies fn, which is not Cast.
func (b *Builder) Map(fn Fn, args ...*Node) *Node {
	dtype := args[len(args)-1].DType
	if fn.IsPredicate() {
		dtype = tensor.Bool
	}
	args = b.broadcast(args)
	return b.Node(Map{fn}, dtype, args[0].Shape, args...)
}

func (b *Builder) broadcast(args []*Node) []*Node {
	shapes := make([]Shape, len(args))
	for i, arg := range args {
		shapes[i] = arg.Shape
	}
	shape, expanded := b.BroadcastShape(shapes...), make([]*Node, len(args))
	for i, arg := range args {
		expanded[i] = b.Expand(arg, shape)
	}
	return expanded
}

// Cast converts x to dtype.
func (b *Builder) Cast(x *Node, dtype tensor.DType) *Node {
	if x.DType == dtype {
		return x
	}
	return b.Node(Map{Cast}, dtype, x.Shape, x)
}

// Reduce folds axes of x with fn and leaves them with size 1.
func (b *Builder) Reduce(fn Fn, x *Node, axes ...int) *Node {
	axes = slices.Compact(slices.Sorted(slices.Values(axes)))
	axes = slices.DeleteFunc(axes, func(axis int) bool { return x.Shape[axis] == sym.One })
	if len(axes) == 0 {
		return x
	}
	return b.Node(Reduce{fn, axes}, x.DType, reducedShape(x.Shape, axes), x)
}

func reducedShape(shape Shape, axes []int) Shape {
	shape = slices.Clone(shape)
	for _, axis := range axes {
		shape[axis] = sym.One
	}
	return shape
}

// Scan returns the inclusive running sum along axis.
func (b *Builder) Scan(x *Node, axis int) *Node {
	if x.Shape[axis] == sym.One {
		return x
	}
	return b.Node(Scan{axis}, x.DType, x.Shape, x)
}

// Concat joins parts along axis. Their other axes must be equal, which may become a guard.
func (b *Builder) Concat(axis int, parts ...*Node) *Node {
	first := parts[0]
	var kept []*Node
	var total sym.Expr
	for _, part := range parts {
		if part.Rank() != first.Rank() {
			Failf("cannot join shapes %v and %v", first.Shape, part.Shape)
		}
		if length := part.Shape[axis]; !length.IsZero() {
			kept, total = append(kept, b.Conform(part, With(first.Shape, axis, length))), total.Add(length)
		}
	}
	switch len(kept) {
	case 0:
		return first
	case 1:
		return kept[0]
	}
	return b.Node(Concat{axis}, first.DType, With(first.Shape, axis, total), kept...)
}

// Conform returns x with its sizes written as in shape, which must be equal to them.
func (b *Builder) Conform(x *Node, shape Shape) *Node {
	if x.Rank() != len(shape) {
		Failf("shape %v must be %v", x.Shape, shape)
	}
	for axis, size := range x.Shape {
		b.RequireEqual(size, shape[axis], "%v must equal %v, since shape %v must be %v", size, shape[axis], x.Shape, shape)
	}
	return b.Reindex(x, shape, func(i []sym.Expr) []sym.Expr { return i })
}

// Gather reads data at coords, one for each axis, broadcast together. An Iota coordinate that is
// provably in range costs nothing.
func (b *Builder) Gather(data *Node, coords ...*Node) *Node {
	if len(coords) == 0 {
		return data
	}
	coords = b.broadcast(coords)
	return b.Node(Gather{}, data.DType, coords[0].Shape, append([]*Node{data}, coords...)...)
}

// Scatter combines updates into a copy of data at coords, which are broadcast to updates' shape.
func (b *Builder) Scatter(fn Fn, data, updates *Node, coords ...*Node) *Node {
	args := []*Node{data, updates}
	for _, coord := range coords {
		args = append(args, b.Expand(coord, updates.Shape))
	}
	return b.Node(Scatter{Fn: fn}, data.DType, data.Shape, args...)
}

// Sort returns the positions of the first count elements along axis, in sorted order.
func (b *Builder) Sort(x *Node, axis int, count sym.Expr, descending bool) *Node {
	b.Require(x.Shape[axis].Sub(count), "cannot take %v of %v elements", count, x.Shape[axis])
	return b.Node(Sort{axis, descending}, tensor.Int64, With(x.Shape, axis, count), x)
}

// MatMul multiplies tensors of rank 2 or more, broadcasting their batch axes.
func (b *Builder) MatMul(x, y *Node) *Node {
	if x.Rank() < 2 || y.Rank() < 2 {
		Failf("cannot multiply shapes %v and %v", x.Shape, y.Shape)
	}
	xBatch, m, k := x.Shape[:x.Rank()-2], x.Shape[x.Rank()-2], x.Shape[x.Rank()-1]
	yBatch, yk, n := y.Shape[:y.Rank()-2], y.Shape[y.Rank()-2], y.Shape[y.Rank()-1]
	b.RequireEqual(k, yk, "%v must equal %v to multiply %v by %v", k, yk, x.Shape, y.Shape)
	batch := b.BroadcastShape(xBatch, yBatch)
	matrices := func(rows, cols sym.Expr) Shape { return append(slices.Clone(batch), rows, cols) }
	// Keys that all heads share keep their batch, so that the product stays part of an attention.
	isSharedByHeads := len(yBatch) > 1 && !y.IsConstant() && sym.Product(batch...) != sym.One
	if sym.Product(yBatch...) == sym.One && !isSharedByHeads {
		// One right-hand matrix: the batch is just more rows.
		rows := sym.Product(batch...).Mul(m)
		product := b.Node(MatMul{}, x.DType, Shape{rows, n}, b.Reshape(x, Shape{rows, k}), b.Reshape(y, Shape{k, n}))
		return b.Reshape(product, matrices(m, n))
	}
	return b.Node(MatMul{}, x.DType, matrices(m, n), b.Expand(x, matrices(m, k)), b.Expand(y, matrices(k, n)))
}

// Conv convolves x with weights into the given spatial shape.
func (b *Builder) Conv(x, weights *Node, conv Conv, spatial Shape) *Node {
	if x.Rank() < 3 || weights.Rank() != x.Rank() {
		Failf("cannot convolve shape %v with weights %v", x.Shape, weights.Shape)
	}
	x = b.Conform(x, With(x.Shape, 1, weights.Shape[1].Scale(conv.Groups)))
	return b.Node(conv, x.DType, append(Shape{x.Shape[0], weights.Shape[0]}, spatial...), x, weights)
}

// Assert makes the run fail with message unless all of condition is true.
func (b *Builder) Assert(condition *Node, message string) {
	if n := b.Node(Assert{message}, tensor.Bool, nil, condition); !slices.Contains(b.Graph.Effects, n) {
		b.Graph.Effects = append(b.Graph.Effects, n)
	}
}
