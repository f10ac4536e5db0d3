package ops

import (
	"math"
	"math/bits"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A numeral writes a number as so many digits of one base, from the lowest.
type numeral struct{ base, digits int64 }

func bitsOf(word tensor.DType) numeral { return numeral{2, 8 * int64(word.Size())} }

// codeGroups returns how Pack and Unpack write a group of codes: as those codes, and as bits.
func (c *call) codeGroups() (codes, binary numeral) {
	if c.has("bits") == (c.has("radix") || c.has("group_size")) {
		graph.Failf("it takes either bits, or radix and group_size")
	}
	if c.has("bits") {
		codes = numeral{1 << min(c.count("bits"), 9), 1}
	} else {
		codes = numeral{c.count("radix"), c.count("group_size")}
	}
	if codes.base < 2 || codes.base > 256 {
		graph.Failf("a code must have from 2 to 256 values")
	}
	values := int64(1)
	for range codes.digits {
		if values > math.MaxInt64/codes.base {
			graph.Failf("a group of %d codes must fit an int64", codes.digits)
		}
		values *= codes.base
	}
	return codes, numeral{2, int64(bits.Len64(uint64(values - 1)))}
}

func needWords(dtype tensor.DType) tensor.DType {
	if dtype != tensor.Uint8 && dtype != tensor.Uint32 {
		graph.Failf("packed words must be uint8 or uint32, not %v", dtype)
	}
	return dtype
}

func pack(c *call) *graph.Node {
	x, word := needIndices(c.in(0)), needWords(c.dtype("output_type", tensor.Uint8))
	axis := c.axis(x, -1)
	codes, binary := c.codeGroups()
	groups := c.fromDigits(c.Cast(x, tensor.Uint64), axis, codes)
	return c.Cast(c.fromDigits(c.toDigits(groups, axis, binary), axis, bitsOf(word)), word)
}

func unpack(c *call) *graph.Node {
	x, count := c.in(0), c.checked(graph.Shape{c.scalar(1)})[0]
	axis, word := c.axis(x, -1), bitsOf(needWords(x.DType))
	codes, binary := c.codeGroups()
	x = c.Conform(x, graph.With(x.Shape, axis, count.CeilDiv(codes.digits).Scale(binary.digits).CeilDiv(word.digits)))
	groups := c.fromDigits(c.toDigits(c.Cast(x, tensor.Uint64), axis, word), axis, binary)
	return c.Cast(c.Slice(c.toDigits(groups, axis, codes), axis, sym.Expr{}, count, 1), tensor.Uint8)
}

// fromDigits makes a number of each run of digits along axis. The last may be short.
func (c *call) fromDigits(x *graph.Node, axis int, n numeral) *graph.Node {
	shape := slices.Insert(graph.With(x.Shape, axis, x.Shape[axis].CeilDiv(n.digits)), axis+1, sym.Const(n.digits))
	digits := c.Padded(x, shape, graph.Int(x.DType, 0), func(i []sym.Expr) []sym.Expr {
		return slices.Replace(i, axis, axis+2, i[axis].Scale(n.digits).Add(i[axis+1]))
	})
	return c.drop(c.sum(c.mul(digits, c.places(shape, axis+1, n)), axis+1), axis+1)
}

// toDigits replaces each number by its digits, along axis.
func (c *call) toDigits(x *graph.Node, axis int, n numeral) *graph.Node {
	numbers := c.insert(x, axis+1)
	places := c.places(graph.With(numbers.Shape, axis+1, sym.Const(n.digits)), axis+1, n)
	digits := c.Map(graph.Rem, c.div(numbers, places), c.word(uint64(n.base)))
	return c.Reshape(digits, graph.With(x.Shape, axis, x.Shape[axis].Scale(n.digits)))
}

func (c *call) places(shape graph.Shape, axis int, n numeral) *graph.Node {
	return c.Map(graph.Pow, c.word(uint64(n.base)), c.Cast(c.positions(shape, axis), tensor.Uint64))
}
