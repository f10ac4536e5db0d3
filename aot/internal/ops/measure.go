package ops

// This file turns values into sizes: by a formula where there is one, and otherwise by a measure.

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	// MaxMeasured bounds a size that depends on data, so that it can be a side of a matrix product.
	MaxMeasured = math.MaxInt32
	// typicalMeasured is the guess at one that nothing in the model bounds.
	typicalMeasured = 256
)

// unbounded is the range of a size that could be anything.
var unbounded = sym.Range{Typical: typicalMeasured, Max: MaxMeasured}

// upTo is the range of a size that is at most the given one, and typically about as large.
func upTo(size sym.Expr) sym.Range {
	_, most := size.Bounds()
	most = min(max(most, 0), MaxMeasured)
	return sym.Range{Typical: min(max(size.Typical(), 1), most), Max: most}
}

// formula returns the value of an integer of rank 0, if the dimensions decide it.
func (c *call) formula(value *graph.Node) (sym.Expr, bool) {
	values, ok := c.symbolic.list(value, 1)
	if !ok {
		return sym.Expr{}, false
	}
	return values[0].truncate(), true
}

// measure returns the size that an int64 of rank 0 gives. A run in which it leaves the range fails.
func (c *call) measure(value *graph.Node, sizes sym.Range) sym.Expr {
	if size, ok := c.formula(value); ok {
		return size
	}
	if size, ok := c.Graph.SizeOf(value); ok {
		return size
	}
	name := c.measureName()
	if c.Ranges != nil {
		sizes = c.Ranges(name, sizes)
	}
	inside := c.Map(graph.And, c.Map(graph.LessEqual, c.integer(sizes.Min), value), c.Map(graph.LessEqual, value, c.integer(sizes.Max)))
	c.Assert(inside, fmt.Sprintf("the data gives the dimension %s a size outside its range of %d to %d", name, sizes.Min, sizes.Max))
	return c.Measure(value, sym.Dim(name, sizes))
}

// measureName returns a new name such as "nonzero_2".
func (c *call) measureName() string {
	taken := lists.Each(c.Graph.Dims, func(d graph.Dim) string { return d.Var.Name() })
	for _, n := range c.Graph.Effects {
		if op, ok := n.Op.(graph.Measure); ok {
			taken = append(taken, op.Size.Name())
		}
	}
	for i := 1; ; i++ {
		if name := strings.ToLower(c.Operator) + "_" + strconv.Itoa(i); !slices.Contains(taken, name) {
			return name
		}
	}
}

// IsMeasuredName reports whether a size that depends on data could have the name.
func IsMeasuredName(name string) bool {
	stem, number, _ := strings.Cut(name, "_")
	_, err := strconv.Atoi(number)
	return err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(operators)), func(operator string) bool { return strings.ToLower(operator) == stem })
}

func (c *call) integer(v int64) *graph.Node { return c.Splat(graph.Int(tensor.Int64, v), nil) }

// isKnown reports whether building can tell the elements of each of the inputs that is given.
func (c *call) isKnown(inputs ...int) bool {
	return !slices.ContainsFunc(inputs, func(i int) bool {
		if c.optional(i) == nil || c.in(i).IsConstant() {
			return false
		}
		_, ok := c.symbolic.list(c.in(i), MaxList)
		return !ok
	})
}

// integers takes the short list in input i apart, into int64s of rank 0.
func (c *call) integers(i int) []*graph.Node {
	list := needIndices(c.in(i))
	length, ok := list.Size().Const()
	if !ok || length > MaxList {
		graph.Failf("%s has shape %v, but its length must be known at build time", c.describe(i), list.Shape)
	}
	p := picker{c, map[pickedElement]*graph.Node{}}
	return lists.Each(graph.Axes(0, int(length)), func(k int) *graph.Node {
		return p.measured(c.Cast(p.pick(list, int64(k)), tensor.Int64))
	})
}

// A picker follows one element of a list back through the arithmetic that made the list. So an
// element keeps its formula beside one that depends on data, and each value is measured only once.
type picker struct {
	*call
	picked map[pickedElement]*graph.Node
}

type pickedElement struct {
	list     *graph.Node
	position int64
}

func (p picker) pick(list *graph.Node, position int64) *graph.Node {
	key := pickedElement{list, position}
	if p.picked[key] == nil {
		p.picked[key] = p.measured(p.follow(list, sym.Unravel(sym.Const(position), list.Shape)))
	}
	return p.picked[key]
}

func (p picker) follow(list *graph.Node, index []sym.Expr) *graph.Node {
	at := func(n *graph.Node, index []sym.Expr) *graph.Node {
		if position, ok := sym.Linear(index, n.Shape).Const(); ok {
			return p.pick(n, position)
		}
		return p.View(n, nil, graph.View{Index: index})
	}
	switch op := list.Op.(type) {
	case graph.View:
		if op.Mask == nil {
			return at(list.Args[0], sym.SubstAll(op.Index, graph.At(list.Shape, index)))
		}
	case graph.Concat:
		if part, inside := partAt(list, op, index); part != nil {
			return at(part, inside)
		}
	case graph.Map:
		if !slices.ContainsFunc(graph.Types(list.Args), tensor.DType.IsFloat) {
			return p.Node(op, list.DType, nil, lists.Each(list.Args, func(arg *graph.Node) *graph.Node { return at(arg, index) })...)
		}
	}
	return p.View(list, nil, graph.View{Index: index})
}

// measured returns the dimension that value has been measured as, or else value.
func (c *call) measured(value *graph.Node) *graph.Node {
	if size, ok := c.Graph.SizeOf(value); ok {
		return c.Iota(nil, size)
	}
	return value
}
