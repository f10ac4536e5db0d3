package narrowing

import (
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// maxGain is how far cancellation may magnify a rounding before it nears the tolerance of its type.
const maxGain = 16

// Digits returns the tensors whose last digits matter: all that leads to an angle, an index or the
// removal of a large offset, where a small relative error changes the result altogether.
func (a *Analysis) Digits() Needs {
	needs, quantized := Needs{}, a.quantized()
	for _, n := range slices.Backward(a.nodes) {
		cause := needs[n]
		isStep := isAnyMap(n, graph.Floor, graph.Ceil, graph.Round, graph.Rem, graph.Bitcast) || isIntegerCast(n)
		if cause == nil && (IsPeriodic(n) || (isStep && quantized[n] == nil) || a.IsCentring(n)) {
			cause = n
		}
		passBack(needs, n, cause)
	}
	maps.Copy(needs, a.offsetsThatCancel())
	for n, cause := range quantized {
		if needs[n] == nil && isWide(n) {
			needs[n] = cause
		}
	}
	return needs
}

// passBack hands a need on to n's arguments. It ends where the model itself has another type.
func passBack(needs Needs, n, cause *graph.Node) {
	for _, arg := range n.Args {
		if cause != nil && isWide(arg) {
			needs[arg] = cause
		}
	}
}

// IsPeriodic reports whether n's argument is an angle.
func IsPeriodic(n *graph.Node) bool { return isAnyMap(n, graph.Sin, graph.Cos, graph.Tan) }

func isIntegerCast(n *graph.Node) bool {
	return graph.IsMap(n, graph.Cast) && !n.DType.IsFloat() && n.DType != tensor.Bool
}

// quantized finds casts to 8-bit integers and the arithmetic back to the nearest products. A step of
// theirs is coarser than any rounding, so the products themselves may be narrow.
func (a *Analysis) quantized() Needs {
	found := Needs{}
	for _, n := range slices.Backward(a.nodes) {
		if isIntegerCast(n) && n.DType.Size() == 1 {
			found[n] = n
		} else if n.IsContraction() {
			delete(found, n)
		}
		passBack(found, n, found[n])
	}
	return found
}

// IsCentring reports whether n subtracts a constant that is far larger than what should be left, as
// a batch norm does with a mean far above its spread. The factor that follows tells that spread.
func (a *Analysis) IsCentring(n *graph.Node) bool {
	if !graph.IsMap(n, graph.Sub) || !n.DType.IsFloat() || !a.isVector(n.Args[1]) {
		return false
	}
	b, offset := graph.NewBuilder(new(graph.Graph)), a.constantOf(n.Args[1])
	for _, user := range a.users[n] {
		factor := user.Args[len(user.Args)-1]
		if factor == n {
			factor = user.Args[0]
		}
		if !isAnyMap(user, graph.Mul, graph.Div) || !a.isVector(factor) {
			continue
		}
		flat := func(n *graph.Node) *graph.Node {
			if graph.Is[graph.Splat](n) {
				return b.Number(tensor.Float32, n.Op.(graph.Splat).Value.Float())
			}
			return b.Cast(b.Reshape(n, graph.Shape{n.Size()}), tensor.Float32)
		}
		x, y := flat(offset), flat(a.constantOf(factor))
		if x.Size() != y.Size() {
			y = b.Number(tensor.Float32, measure(y).rms)
		}
		return measure(b.Map(user.Op.(graph.Map).Fn, x, y)).rms > maxGain
	}
	return measure(offset).rms > maxGain
}

// isVector reports whether n shows a constant that varies along at most one axis.
func (a *Analysis) isVector(n *graph.Node) bool {
	c := a.constantOf(n)
	return c != nil && (graph.Is[graph.Splat](c) || c.Rank() == 0 || slices.Contains(c.Shape, c.Size()))
}

// offsetsThatCancel finds what lies between the addition of a large constant and a subtraction,
// such as of a mean, that may take it away again.
func (a *Analysis) offsetsThatCancel() Needs {
	carries := map[*graph.Node]bool{}
	for _, n := range a.nodes {
		isLinear := !graph.Is[graph.Map](n) || isAnyMap(n, graph.Add, graph.Mul, graph.Cast, graph.Neg, graph.Max, graph.Select)
		carries[n] = isWide(n) && isLinear && slices.ContainsFunc(n.Args, func(arg *graph.Node) bool {
			return carries[arg] || (graph.IsMap(n, graph.Add) && a.isVector(arg) && a.spreadOf(arg).quartile > maxGain)
		})
	}
	needs := Needs{}
	for _, n := range slices.Backward(a.nodes) {
		cause := needs[n]
		if graph.IsMap(n, graph.Sub) {
			cause = n
		}
		for _, arg := range n.Args {
			if cause != nil && carries[arg] {
				needs[arg] = cause
			}
		}
	}
	return needs
}
