package passes

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A need says why a tensor stays in float32.
type need uint8

const (
	// Where it is stored, it is not worth narrowing; but a tensor core may take a narrowed copy.
	preferWide need = iota + 1
	// Its range or its last digits matter.
	mustBeWide
)

// choosePrecision sets the type in which each float tensor is stored. Afterwards a contraction's
// Operands say which type it multiplies.
func choosePrecision(g *graph.Graph, p policy.Policy) {
	nodes := g.Nodes()
	needs := map[*graph.Node]need{}
	mark := func(marked map[*graph.Node]bool, level need) {
		for n, ok := range marked {
			if ok {
				needs[n] = max(needs[n], level)
			}
		}
	}
	mark(statistics(nodes), preferWide)
	mark(scatteredInto(nodes), preferWide)
	mark(compared(nodes), preferWide)
	mark(unscaledProducts(nodes), preferWide)
	if narrow := p.Narrowed(tensor.Float32); narrow != tensor.Float32 {
		mark(smallOrExternal(g, nodes), preferWide)
		mark(givenToUserKernels(nodes), preferWide)
		mark(maskedByInput(nodes), preferWide)
		mark(outOfRange(g, nodes, narrow), mustBeWide)
		mark(sensitive(nodes), mustBeWide)
	}
	mark(keptByUser(g, nodes, p.KeepFP32), mustBeWide)

	for _, n := range nodes {
		if !n.DType.IsFloat() || n.DType == tensor.Float8E4M3 || graph.Is[graph.Input](n) || graph.Is[graph.Result](n) {
			continue
		}
		if n.Storage = p.Narrowed(n.DType); needs[n] != 0 && !graph.Is[graph.Weight](n) {
			n.Storage = graph.Arithmetic(n.DType)
		} else if needs[n] != 0 {
			n.Storage = n.DType
		}
		if weight, ok := n.Op.(graph.Weight); ok {
			slot := &g.Slots[weight.Slot]
			slot.Recipe = graph.NewBuilder(g).Cast(slot.Recipe, n.Storage)
		}
		if isFloat8MatMul(n) {
			n.Operands = tensor.Float8E4M3
		} else if n.IsContraction() {
			n.Operands = p.Narrowed(n.DType)
			if slices.ContainsFunc(append(n.Args[:2:2], n), func(m *graph.Node) bool { return needs[m] == mustBeWide }) {
				n.Operands = n.DType
			}
		}
	}
}

// statistics finds sums, their terms, and what is computed from sums alone, such as a variance.
// The terms may overflow where their mean does not, and the rest is small.
func statistics(nodes []*graph.Node) map[*graph.Node]bool {
	isSum := func(n *graph.Node) bool {
		reduce, ok := n.Op.(graph.Reduce)
		return ok && (reduce.Fn == graph.Add || reduce.Fn == graph.Mul)
	}
	derived, found, users := map[*graph.Node]bool{}, map[*graph.Node]bool{}, graph.Users(nodes)
	isCount := func(n *graph.Node) bool {
		return graph.Is[graph.Splat](n) || (graph.IsMap(n.Base(), graph.Cast) && graph.Is[graph.Iota](n.Base().Args[0]))
	}
	// A split sum reads its terms through a view.
	sumsAll := func(n *graph.Node) bool {
		return isSum(n) || (graph.Is[graph.View](n) && len(users[n]) > 0 && all(users[n], isSum))
	}
	for _, n := range nodes {
		derived[n] = isSum(n) || ((graph.Is[graph.Map](n) || graph.Is[graph.View](n)) &&
			all(n.Args, func(arg *graph.Node) bool { return derived[arg] || isCount(arg) }))
		found[n] = derived[n] || (graph.Is[graph.Map](n) && len(users[n]) > 0 && all(users[n], sumsAll))
	}
	return found
}

// unscaledProducts finds products of float8 that still lack one of their scales, and so are large.
func unscaledProducts(nodes []*graph.Node) map[*graph.Node]bool {
	found := map[*graph.Node]bool{}
	for _, n := range nodes {
		found[n] = isFloat8MatMul(n) || slices.ContainsFunc(n.Args, isFloat8MatMul)
	}
	return found
}

func isFloat8MatMul(n *graph.Node) bool {
	return graph.Is[graph.MatMul](n) && n.Args[0].DType == tensor.Float8E4M3
}

// scatteredInto finds what atomics update, which exist for whole words only.
func scatteredInto(nodes []*graph.Node) map[*graph.Node]bool {
	found := map[*graph.Node]bool{}
	for _, n := range nodes {
		scatter, ok := n.Op.(graph.Scatter)
		found[n] = ok && scatter.Fn != graph.Replace
	}
	return found
}

// compared finds tensors that are compared with each other, and those that they are picked from.
// If only one side were rounded, no element would equal its own maximum.
func compared(nodes []*graph.Node) map[*graph.Node]bool {
	found := map[*graph.Node]bool{}
	for _, n := range slices.Backward(nodes) {
		passesOn := false
		switch op := n.Op.(type) {
		case graph.Map:
			passesOn = op.Fn.IsPredicate() && op.Fn != graph.IsNaN && !slices.ContainsFunc(n.Args, graph.Is[graph.Splat])
		case graph.View, graph.Concat, graph.Gather, graph.Reduce:
			passesOn = found[n]
		}
		for _, arg := range n.Args {
			found[arg] = found[arg] || passesOn
		}
	}
	return found
}

// smallOrExternal finds vectors of weights, arithmetic on positions, and outputs.
func smallOrExternal(g *graph.Graph, nodes []*graph.Node) map[*graph.Node]bool {
	found := map[*graph.Node]bool{}
	for _, n := range nodes {
		switch n.Op.(type) {
		case graph.Weight:
			found[n] = !n.DType.IsFloat() || slices.Contains(n.Shape, n.Size()) || n.Size() == sym.One
		case graph.Input:
			found[n] = !n.DType.IsFloat()
		default:
			found[n] = all(n.Args, func(arg *graph.Node) bool { return found[arg] })
		}
	}
	for _, port := range g.Outputs {
		if port.Node.DType.Size() > 2 {
			found[port.Node], found[port.Node.Base()] = true, true
		}
	}
	return found
}

// outOfRange finds the constants that narrow cannot hold and what is computed from them, up to a
// function that bounds its result: a mask of -1e12 is harmless once it has been through softmax.
func outOfRange(g *graph.Graph, nodes []*graph.Node, narrow tensor.DType) map[*graph.Node]bool {
	largest, smallest := 65504.0, 0x1p-14
	if narrow == tensor.BFloat16 {
		largest, smallest = 0x1.fep127, 0
	}
	huge := func(v float64) bool { return math.Abs(v) > largest && !math.IsInf(v, 0) }
	found := map[*graph.Node]bool{}
	for _, n := range nodes {
		if n.DType != tensor.Float32 {
			continue
		}
		args := n.Args
		switch op := n.Op.(type) {
		case graph.Splat:
			found[n] = huge(op.Value.Float())
		case graph.View:
			found[n] = huge(op.Fill.Float())
		case graph.Weight:
			peak := largestMagnitude(g.Slots[op.Slot].Recipe)
			found[n] = huge(peak) || (peak > 0 && peak < smallest && !slices.Contains(n.Shape, n.Size()))
		case graph.Map:
			switch op.Fn {
			case graph.Exp, graph.Tanh, graph.Sigmoid, graph.Erf, graph.Sin, graph.Cos:
				args = nil
			case graph.Min, graph.Max:
				args = slices.DeleteFunc(slices.Clone(args), func(arg *graph.Node) bool {
					bound, ok := splatValue(arg)
					return ok && (bound < 0) == (op.Fn == graph.Max)
				})
			}
		}
		found[n] = found[n] || slices.ContainsFunc(args, func(arg *graph.Node) bool { return found[arg] })
	}
	return found
}

// maskedByInput finds scores to which an input is added before their maximum is taken, and what
// reads them. That input is a mask, and may hold -1e12 as a constant one does.
func maskedByInput(nodes []*graph.Node) map[*graph.Node]bool {
	isInput := func(n *graph.Node) bool { return graph.Is[graph.Input](n.Base()) }
	isMaximum := func(n *graph.Node) bool {
		reduce, ok := n.Op.(graph.Reduce)
		return ok && reduce.Fn == graph.Max
	}
	found, users := map[*graph.Node]bool{}, graph.Users(nodes)
	for _, n := range nodes {
		if graph.IsMap(n, graph.Add) && slices.ContainsFunc(n.Args, isInput) && slices.ContainsFunc(users[n], isMaximum) {
			for _, m := range append([]*graph.Node{n}, users[n]...) {
				found[m] = true
			}
		}
	}
	return found
}

// largestMagnitude returns the largest finite magnitude of a float32 constant, or of the one that
// it is a view of.
func largestMagnitude(constant *graph.Node) float64 {
	data, err := eval.Constant(constant.Base())
	if err != nil {
		graph.Failf("%v", err)
	}
	// Without their signs, floats are ordered as their bits are.
	const sign, infinity = 1 << 31, 0xff << 23
	var peak uint32
	for bytes := data.Data; len(bytes) >= 4; bytes = bytes[4:] {
		if bits := binary.LittleEndian.Uint32(bytes) &^ sign; bits > peak && bits < infinity {
			peak = bits
		}
	}
	return float64(math.Float32frombits(peak))
}

// sensitive finds the arithmetic that leads to an index or an angle, where a small relative error
// changes the result altogether.
func sensitive(nodes []*graph.Node) map[*graph.Node]bool {
	found := map[*graph.Node]bool{}
	for _, n := range slices.Backward(nodes) {
		toInteger := graph.IsMap(n, graph.Cast) && !n.DType.IsFloat() && n.DType != tensor.Bool
		if n.IsContraction() {
			found[n] = false
		} else if found[n] || toInteger || graph.IsMap(n, graph.Sin) || graph.IsMap(n, graph.Cos) {
			for _, arg := range n.Args {
				found[arg] = true
			}
		}
	}
	return found
}

// keptByUser finds the results of the named ONNX nodes, wherever they are moved to.
func keptByUser(g *graph.Graph, nodes []*graph.Node, names []string) map[*graph.Node]bool {
	for _, name := range names {
		if !slices.ContainsFunc(g.Sources, func(s graph.Source) bool { return s.Name == name }) {
			graph.Failf("--keep-fp32: the model has no node named %q", name)
		}
	}
	found := map[*graph.Node]bool{}
	for _, n := range nodes {
		named := slices.ContainsFunc(n.Origins, func(origin int) bool { return slices.Contains(names, g.Sources[origin].Name) })
		moved := graph.Is[graph.View](n) || graph.Is[graph.Concat](n)
		found[n] = named || (moved && slices.ContainsFunc(n.Args, func(arg *graph.Node) bool { return found[arg] }))
		for _, arg := range n.Args {
			if named && (graph.Is[graph.View](n) || graph.Is[graph.Weight](arg.Base())) {
				found[arg.Base()] = true
			}
		}
	}
	return found
}

func all(nodes []*graph.Node, holds func(*graph.Node) bool) bool {
	return !slices.ContainsFunc(nodes, func(n *graph.Node) bool { return !holds(n) })
}
