package narrowing

import (
	"math"
	"slices"
	"sort"

	"github.com/aotpack/aotpack/aot/internal/graph"
)

// Below its normal range, float16 rounds to a fixed step. That is harmless where the error is later
// measured against something larger, such as a bias. So each tensor gets a yardstick: the least
// magnitude that matters in it, handed back from its readers.
type yardstick struct {
	length float64
	cause  *graph.Node
}

type yardsticks map[*graph.Node]yardstick

func (y yardsticks) shorten(n *graph.Node, length float64, cause *graph.Node) {
	if old, ok := y[n]; isWide(n) && !math.IsNaN(length) && (!ok || length < old.length) {
		y[n] = yardstick{length, cause}
	}
}

// handBack gives n's arguments the yardsticks that follow from n's own.
func (y yardsticks) handBack(n *graph.Node, of magnitudes) {
	length, cause := y[n].length, y[n].cause
	for _, arg := range n.Args {
		switch {
		case graph.IsMap(n, graph.Mul) && n.Args[0] == n.Args[1]:
			y.shorten(arg, math.Sqrt(length), cause)
		case graph.IsMap(n, graph.Sqrt):
			y.shorten(arg, length*length, cause)
		case isProduct(n) || graph.Is[graph.Reduce](n) || isAnyMap(n, graph.Mul, graph.Div, graph.Rsqrt, graph.Pow):
			y.shorten(arg, length*of[arg].typical/of[n].typical, cause)
		case passesErrorsOn(n):
			y.shorten(arg, length, cause)
		}
	}
}

// passesErrorsOn reports whether an absolute error in an argument of n is about as large in n.
func passesErrorsOn(n *graph.Node) bool {
	switch n.Op.(type) {
	case graph.View, graph.Concat, graph.Gather, graph.Scatter, graph.Scan:
		return true
	}
	return isLinearNearZero(n) || isAnyMap(n, graph.Add, graph.Sub, graph.Neg, graph.Abs, graph.Min, graph.Max, graph.Select, graph.Cast)
}

func (y yardsticks) belowHalf() Needs {
	needs := Needs{}
	for n, stick := range y {
		if stick.length < smallestHalf && !graph.Is[graph.Splat](n) {
			needs[n] = stick.cause
		}
	}
	return needs
}

// tooSmall finds the tensors that are small as a whole, and that nothing larger joins before they count.
func (a *Analysis) tooSmall(of magnitudes) Needs {
	y := yardsticks{}
	for _, port := range a.graph.Outputs {
		y.shorten(port.Node, of[port.Node].typical, port.Node)
	}
	for _, n := range slices.Backward(a.nodes) {
		if stick, ok := y[n]; ok && of[n].typical == 0 {
			delete(y, n) // Zeros are exact.
			continue
		} else if ok {
			y[n] = yardstick{max(stick.length, of[n].typical), stick.cause}
			y.handBack(n, of)
		}
		for _, arg := range n.Args {
			if isAnyMap(n, graph.Exp, graph.Sigmoid, graph.Cos, graph.Cosh) {
				y.shorten(arg, 1, n)
			} else if !isWide(n) || graph.IsMap(n, graph.Log) {
				y.shorten(arg, of[arg].typical, n)
			}
		}
	}
	return y.belowHalf()
}

// nearSingularities finds the tensors in which a single small element matters, since it may reach
// a logarithm, a division or a test for zero with nothing added to it.
func (a *Analysis) nearSingularities() Needs {
	of, y := a.magnitudes(nil), yardsticks{}
	for _, n := range slices.Backward(a.nodes) {
		if stick, ok := y[n]; ok {
			if isProduct(n) || isAnyMap(n, graph.Add, graph.Sub, graph.Max) {
				y[n] = yardstick{max(stick.length, of[n].floor), stick.cause}
			}
			// A sum of tensors that cannot vanish is small only where it cancels.
			_, _, hasSplat := splatAmong(n)
			if isSum := isProduct(n) || (isAnyMap(n, graph.Add, graph.Sub) && !hasSplat); !isSum || of[n].floor < smallestHalf {
				y.handBack(n, of)
			}
		}
		if arg, length := a.singularity(n); arg != nil {
			y.shorten(arg, length, n)
		}
	}
	return y.belowHalf()
}

// singularity returns the argument of n whose small values matter, if any, and down to which size.
func (a *Analysis) singularity(n *graph.Node) (arg *graph.Node, length float64) {
	value, other, hasSplat := splatAmong(n)
	switch {
	case isAnyMap(n, graph.Log, graph.Rsqrt), graph.IsMap(n, graph.Cast) && !n.DType.IsFloat() && !isIntegerCast(n):
		return n.Args[0], 0
	case graph.IsMap(n, graph.Div):
		return n.Args[1], 0
	case graph.IsMap(n, graph.Pow) && !(hasSplat && value >= 1):
		return n.Args[0], 0
	case graph.IsMap(n, graph.Log1p):
		return n.Args[0], 1
	case isAnyMap(n, graph.Equal, graph.Less, graph.LessEqual) && hasSplat:
		// An activation that chooses between x and a function of it is continuous there.
		if slices.ContainsFunc(a.users[n], func(user *graph.Node) bool {
			return !graph.IsMap(user, graph.Select) || !slices.Contains(user.Args, other)
		}) {
			return other, math.Abs(value)
		}
	}
	return nil, 0
}

// The least size that an input is imagined to have is 2 to the power of minus this.
const maxHalvings = 60

// Exposed returns the tensors that are small whenever the inputs are, with nothing larger to join them.
func (a *Analysis) Exposed() Needs {
	given := map[*graph.Node]float64{}
	for _, port := range a.graph.Inputs {
		if isWide(port.Node) && !port.State {
			given[port.Node] = math.Ldexp(1, -maxHalvings)
		}
	}
	return a.tooSmall(a.magnitudes(given))
}

// LeastInput returns the size of input below which an operand of one of products underflows, and
// the first such product. That is nil if no size is too small.
func (a *Analysis) LeastInput(input *graph.Node, products []*graph.Node) (least float64, product *graph.Node) {
	harmed := func(halvings int) int {
		small := a.tooSmall(a.magnitudes(map[*graph.Node]float64{input: math.Ldexp(1, -halvings)}))
		return slices.IndexFunc(products, func(p *graph.Node) bool {
			return slices.ContainsFunc(p.Args, func(arg *graph.Node) bool { return small[arg] != nil })
		})
	}
	if harmed(maxHalvings) < 0 {
		return 0, nil
	}
	halvings := sort.Search(maxHalvings, func(h int) bool { return harmed(h) >= 0 })
	return math.Ldexp(1, 1-halvings), products[harmed(halvings)]
}
