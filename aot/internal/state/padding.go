package state

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// mask returns n, which old became, with fill for its padding.
func (m *mover) mask(old, n *graph.Node, fill graph.Scalar) *graph.Node {
	if known, ok := m.paddingOf(old); ok && known == fill {
		return n
	}
	// Later readers take it too, so that a softmax masks its scores once and stays a softmax.
	masked := m.filled(old.Shape, n, fill)
	if masked != n {
		m.masked[old], m.padding[old] = masked, fill
	}
	return masked
}

// filled returns n with fill wherever it lies beyond its true shape.
func (m *mover) filled(shape graph.Shape, n *graph.Node, fill graph.Scalar) *graph.Node {
	var slacks []sym.Expr
	for axis, i := range graph.Coords(n.Shape) {
		if size := shape[axis]; size.Uses(m.Dim) {
			slacks = append(slacks, m.now(size).Sub(i).Offset(-1))
		}
	}
	if slacks == nil {
		return n
	}
	return m.Map(graph.Select, m.holds(n.Shape, slacks...), n, m.Splat(fill, nil))
}

func (m *mover) paddingOf(old *graph.Node) (graph.Scalar, bool) {
	value, ok := m.padding[old]
	if splat, isSplat := old.Op.(graph.Splat); isSplat && !ok {
		return splat.Value, true
	}
	return value, ok
}

// notePadding follows zeros from a buffer, and the minus infinity of a softmax's scores to its weights.
func (m *mover) notePadding(old *graph.Node) {
	if !m.varies(old.Shape) {
		return
	}
	has := func(i int, want float64) bool {
		value, ok := m.paddingOf(old.Args[i])
		return ok && value.Float() == want
	}
	isZero, isHidden := false, false
	switch op := old.Op.(type) {
	case graph.Input:
		isZero = true
	case graph.View:
		if m.keepsPadding(old, op) {
			isZero, isHidden = has(0, 0), has(0, math.Inf(-1))
		}
	case graph.Map:
		switch op.Fn {
		case graph.Cast:
			isZero, isHidden = has(0, 0), has(0, math.Inf(-1)) && old.DType.IsFloat()
		case graph.Sub:
			isHidden = has(0, math.Inf(-1)) && m.isPerRow(old.Args[1])
		case graph.Exp:
			isZero = has(0, math.Inf(-1))
		case graph.Mul, graph.Div:
			isZero = has(0, 0) && m.isPerRow(old.Args[1]) && old.DType.IsFloat()
		case graph.Select:
			isZero = has(1, 0) && has(2, 0)
		}
	}
	if isZero {
		m.padding[old] = graph.Int(old.DType, 0)
	} else if isHidden {
		m.padding[old] = graph.Float(old.DType, math.Inf(-1))
	}
}

// isPerRow reports whether n's padding repeats a value that its true elements have. If that is not
// finite it spoils the whole row, whatever the padding is; but an empty row has nothing to spoil.
func (m *mover) isPerRow(n *graph.Node) bool {
	view, isView := n.Op.(graph.View)
	for axis, i := range graph.Coords(n.Shape) {
		repeats := graph.Is[graph.Splat](n) ||
			(isView && !slices.ContainsFunc(slices.Concat(view.Index, view.Mask), func(e sym.Expr) bool { return e.Uses(i) }))
		if size := n.Shape[axis]; size.Uses(m.Dim) && (!repeats || !sym.LessEqual(sym.One, m.now(size))) {
			return false
		}
	}
	return true
}

// keepsPadding reports whether a view's padding shows only its argument's.
func (m *mover) keepsPadding(old *graph.Node, view graph.View) bool {
	for axis, i := range graph.Coords(old.Shape) {
		if size := old.Shape[axis]; size.Uses(m.Dim) {
			if k := slices.Index(view.Index, i); k < 0 || old.Args[0].Shape[k] != size {
				return false
			}
		}
	}
	return view.Mask == nil
}
