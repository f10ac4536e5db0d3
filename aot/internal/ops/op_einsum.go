package ops

import (
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A label names an axis in an equation: a letter, or a negative number that counts back through
// the axes that "..." stands for.
type label int

// A labelled tensor has one axis for each of its labels, which differ.
type labelled struct {
	node   *graph.Node
	labels []label
}

// einsum contracts its operands from left to right, each pair by one batched product.
func einsum(c *call) *graph.Node {
	terms, output := parseEquation(c.text("equation", ""), c.all())
	sizes := map[label]sym.Expr{}
	for i, term := range terms {
		for axis, l := range term {
			if size, ok := sizes[l]; !ok || size == sym.One {
				sizes[l] = c.in(i).Shape[axis]
			}
		}
	}
	CheckShape(lists.Each(output, func(l label) sym.Expr { return sizes[l] }))
	result := c.label(c.in(0), terms[0], sizes)
	for i := 1; i < len(terms); i++ {
		result = c.contract(result, c.label(c.in(i), terms[i], sizes), slices.Concat(output, slices.Concat(terms[i+1:]...)))
	}
	return c.arrange(c.sumExcept(result, output), output)
}

func parseEquation(equation string, operands []*graph.Node) (terms [][]label, output []label) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	unnamed := 0
	for i, text := range needLength("the equation", strings.Split(left, ","), len(operands)) {
		span := max(operands[i].Rank()-len(strings.Replace(text, "...", "", 1)), 0)
		terms, unnamed = append(terms, parseTerm(text, span)), max(unnamed, span)
		if len(terms[i]) != operands[i].Rank() {
			graph.Failf("%q does not fit shape %v", text, operands[i].Shape)
		}
	}
	all := slices.Sorted(slices.Values(slices.Concat(terms...)))
	if !explicit {
		for i, l := range all {
			if first, last := i == 0 || all[i-1] != l, i == len(all)-1 || all[i+1] != l; first && (last || l < 0) {
				output = append(output, l)
			}
		}
		return terms, output
	}
	output = parseTerm(right, unnamed)
	if len(distinct(output)) != len(output) || len(common(output, all)) != len(output) {
		graph.Failf("the result %q repeats a letter, or has one that no operand has", right)
	}
	return terms, output
}

// parseTerm reads letters and at most one "...", which stands for span axes.
func parseTerm(text string, span int) (labels []label) {
	for _, letter := range strings.Replace(text, "...", " ", 1) {
		switch {
		case letter == ' ':
			labels = append(labels, lists.Each(graph.Axes(-span, 0), func(back int) label { return label(back) })...)
		case letter >= 'a' && letter <= 'z', letter >= 'A' && letter <= 'Z':
			labels = append(labels, label(letter))
		default:
			graph.Failf("%q is not a term of an equation", text)
		}
	}
	return labels
}

// label takes the diagonal where a label repeats, and drops the axes that only broadcast.
func (c *call) label(x *graph.Node, term []label, sizes map[label]sym.Expr) labelled {
	var labels []label
	for axis, l := range term {
		if size := x.Shape[axis]; size != sym.One || sizes[l] == sym.One {
			c.RequireEqual(size, sizes[l], "%v must equal %v, since the equation gives them one name", size, sizes[l])
			labels = append(labels, l)
		}
	}
	labels = distinct(labels)
	return labelled{c.Reindex(x, lists.Each(labels, func(l label) sym.Expr { return sizes[l] }), func(i []sym.Expr) []sym.Expr {
		index := make([]sym.Expr, len(term))
		for axis, l := range term {
			if x.Shape[axis] != sym.One {
				index[axis] = i[slices.Index(labels, l)]
			}
		}
		return index
	}), labels}
}

func (c *call) sumExcept(x labelled, kept []label) labelled {
	summed := x.axes(without(x.labels, kept))
	return labelled{c.drop(c.sum(x.node, summed...), summed...), common(x.labels, kept)}
}

// contract multiplies x by y and sums over the labels that are not needed later.
func (c *call) contract(x, y labelled, needed []label) labelled {
	x, y = c.sumExcept(x, slices.Concat(needed, y.labels)), c.sumExcept(y, slices.Concat(needed, x.labels))
	shared := common(x.labels, y.labels)
	batch, inner := common(shared, needed), without(shared, needed)
	rows, columns := without(x.labels, shared), without(y.labels, shared)
	shape := slices.Concat(x.sizes(batch), x.sizes(rows), y.sizes(columns))
	CheckShape(shape)
	matrices := func(t labelled, first, second []label) *graph.Node {
		return c.Reshape(c.arrange(t, slices.Concat(batch, first, second)),
			append(t.sizes(batch), sym.Product(t.sizes(first)...), sym.Product(t.sizes(second)...)))
	}
	multiply := c.MatMul
	if len(inner) == 0 {
		multiply = c.mul
	}
	return labelled{c.Reshape(multiply(matrices(x, rows, inner), matrices(y, inner, columns)), shape), slices.Concat(batch, rows, columns)}
}

func (c *call) arrange(x labelled, order []label) *graph.Node {
	return c.Transpose(x.node, x.axes(order))
}

func (x labelled) axes(labels []label) []int {
	return lists.Each(labels, func(l label) int { return slices.Index(x.labels, l) })
}

func (x labelled) sizes(labels []label) graph.Shape { return pick(x.node.Shape, x.axes(labels)) }

func common(a, b []label) []label { return without(a, without(a, b)) }

func without(a, b []label) []label {
	return slices.DeleteFunc(slices.Clone(a), func(l label) bool { return slices.Contains(b, l) })
}

func distinct(labels []label) (result []label) {
	for _, l := range labels {
		if !slices.Contains(result, l) {
			result = append(result, l)
		}
	}
	return result
}
