package narrowing

import (
	"encoding/binary"
	"math"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// The ends of float16's normal range.
const (
	smallestHalf = 0x1p-14
	largestHalf  = 65504
)

// A spread describes the magnitudes of a constant's finite elements.
type spread struct {
	peak, rms float64
	// quartile is a power of two that three quarters of the elements reach, or 0.
	quartile float64
	// weakest is the least peak among the constants that were joined into this one, zeros aside.
	weakest float64
}

// Underflows reports whether float16 has no normal number for any element of a constant, or of one
// of those that were joined into it.
func Underflows(constant *graph.Node) bool { return measure(constant).underflows() }

// FitsHalf reports whether float16 holds a constant with no loss but rounding.
func FitsHalf(constant *graph.Node) bool {
	s := measure(constant)
	return s.peak <= largestHalf && !s.underflows()
}

func (s spread) underflows() bool { return s.weakest > 0 && s.weakest < smallestHalf }

// Source returns the constant that n shows, behind all views and conversions among floats.
func Source(n *graph.Node) *graph.Node {
	for n = n.Base(); graph.IsMap(n, graph.Cast) && n.DType.IsFloat() && n.Args[0].DType.IsFloat() && n.DType != tensor.Float8E4M3; {
		n = n.Args[0].Base()
	}
	return n
}

// constantOf returns the constant that n shows, or nil if n depends on an input.
func (a *Analysis) constantOf(n *graph.Node) *graph.Node {
	if weight, ok := n.Base().Op.(graph.Weight); ok {
		n = a.graph.Slots[weight.Slot].Recipe
	}
	if n = Source(n); n.IsConstant() {
		return n
	}
	return nil
}

func (a *Analysis) spreadOf(n *graph.Node) spread {
	constant := a.constantOf(n)
	if _, ok := a.spreads[constant]; !ok {
		a.spreads[constant] = measure(constant)
	}
	return a.spreads[constant]
}

func measure(constant *graph.Node) spread {
	switch constant = Source(constant); op := constant.Op.(type) {
	case graph.Splat:
		v := math.Abs(op.Value.Float())
		if !(v <= math.MaxFloat64) {
			return spread{}
		}
		return spread{v, v, v, v}
	case graph.Concat:
		// Merged products are taken apart again, so the weakest part speaks for all.
		var joined spread
		for _, part := range constant.Args {
			s := measure(part)
			if s.peak > 0 && (joined.peak == 0 || s.weakest < joined.weakest) {
				joined.rms, joined.quartile, joined.weakest = s.rms, s.quartile, s.weakest
			}
			joined.peak = max(joined.peak, s.peak)
		}
		return joined
	}
	if graph.Is[graph.Map](constant) { // A computed value is not rounded to its own type first.
		constant = graph.NewBuilder(new(graph.Graph)).Cast(constant, graph.Arithmetic(constant.DType))
	}
	data, err := eval.Constant(constant)
	if err != nil {
		graph.Failf("%v", err)
	}
	return measureData(data)
}

func measureData(data *tensor.Tensor) spread {
	const sign, infinity, fractionBits = 1 << 31, 0xff << 23, 23
	var byExponent [0xff]int
	var peak uint32
	var squares float64
	count := 0
	for i := range data.Len() {
		var bits uint32
		if data.DType == tensor.Float32 {
			bits = binary.LittleEndian.Uint32(data.Data[4*i:])
		} else {
			bits = math.Float32bits(float32(data.Float(i)))
		}
		// Without their signs, floats are ordered as their bits are.
		if bits &^= sign; bits < infinity {
			v := float64(math.Float32frombits(bits))
			peak, squares, count = max(peak, bits), squares+v*v, count+1
			byExponent[bits>>fractionBits]++
		}
	}
	s := spread{peak: float64(math.Float32frombits(peak)), rms: math.Sqrt(squares / float64(max(count, 1)))}
	s.weakest = s.peak
	below := 0
	for exponent, n := range byExponent {
		if below += n; 4*below > count {
			s.quartile = float64(math.Float32frombits(uint32(exponent) << fractionBits))
			break
		}
	}
	return s
}
