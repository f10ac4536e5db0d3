package kernel

import (
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// Indices returns the expressions that k computes with, whose ranges decide the width of its indices.
func (k *Kernel) Indices() []sym.Expr {
	var all indices
	for _, p := range k.Parts {
		p.Body.addIndices(&all)
		if len(k.Parts) > 1 {
			all.add(p.Blocks, k.Blocks())
		}
	}
	return all
}

type indices []sym.Expr

func (x *indices) add(exprs ...sym.Expr) { *x = append(*x, exprs...) }

func (x *indices) addLoops(vars ...sym.Expr) { x.add(loop.Extents(vars)...) }

func (x *indices) addMask(m loop.Mask) {
	for _, slack := range m.Slacks() {
		x.add(Sides(slack))
	}
}

// addValues does not look at or beyond values for which given, if set, is true.
func (x *indices) addValues(roots []*loop.Value, given func(*loop.Value) bool) {
	for _, v := range loop.Reachable(roots, given) {
		if v.Op != loop.Result && v.Op != loop.Reduce {
			x.add(v.Index)
			x.addMask(v.Mask)
		}
	}
}

func (x *indices) addStores(stores []loop.Store) {
	x.addValues(loop.Stored(stores), nil)
	for _, s := range stores {
		if x.addMask(s.Mask); s.Buffer != nil {
			x.add(s.Index)
		}
	}
}

func (x *indices) addCoordinates(m *TensorMap) {
	for _, d := range m.Dims {
		x.add(d.Value())
	}
}

// Sides restates the condition slack >= 0 as above >= below, with nothing subtracted on either side.
func Sides(slack sym.Expr) (above, below sym.Expr) {
	for op, a, b := slack.Decompose(); op == sym.OpSub; op, a, b = slack.Decompose() {
		slack, below = a, below.Add(b)
	}
	return slack, below
}

// Largest returns a value that x never exceeds.
func Largest(x sym.Expr) int64 {
	_, hi := x.Bounds()
	return hi
}
