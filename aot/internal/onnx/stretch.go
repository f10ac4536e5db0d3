package onnx

// This file decides which sizes broadcast when they are 1 in a run. That costs a kernel its vector
// loads and may cost a fusion, so it is done only where some run that the model allows needs it.

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// stretches looks for a run in which size is 1 and other is not.
func (im *importer) stretches(size, other sym.Expr) bool {
	if lo, hi := size.Bounds(); lo > 1 || hi < 1 || !im.isOfInputs(size) || !im.isOfInputs(other) {
		return false
	}
	pair := [2]sym.Expr{size, other}
	found, asked := im.stretched[pair]
	if !asked {
		wanted := []sym.Expr{size.Offset(-1), sym.One.Sub(size), other.Offset(-1).Abs().Offset(-1)}
		if _, found = sym.Solve(wanted); found {
			_, found = sym.Solve(slices.Concat(wanted, im.conditions(), sym.SubstAll(im.sizing.facts, im.sizes)))
		}
		im.stretched[pair] = found
	}
	return found
}

func (im *importer) hasStretched() bool {
	for _, found := range im.stretched {
		if found {
			return true
		}
	}
	return false
}

// stretchLess imports the model again, knowing from the start what its later nodes demand.
func (s *sizing) stretchLess(t trial) trial {
	s.facts = overPlaceholders(t.conditions())
	if !t.hasStretched() {
		return t
	}
	return s.try()
}
