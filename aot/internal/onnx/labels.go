package onnx

// This file lets what a model does outrank what its inputs' labels say.

import (
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// doubtful returns, by "INPUT:AXIS", the formulas that the file gives to axes which reveal nothing.
// Exporters write those by hand, and "past + 1" is often the label of a mask for past + new tokens.
func (s *sizing) doubtful(axes []openAxis) map[string]sym.Expr {
	isPlain := func(size sym.Expr) bool {
		op, _, _ := size.Decompose()
		return op == sym.OpDim
	}
	isRevealedElsewhere := func(v sym.Expr) bool {
		return slices.ContainsFunc(axes, func(a openAxis) bool { return a.size == v })
	}
	labels := map[string]sym.Expr{}
	for _, a := range axes {
		vars := a.size.Vars()
		if len(vars) > 0 && !isPlain(a.size) && !s.isGiven(a.label) && !slices.ContainsFunc(vars, func(v sym.Expr) bool { return !isRevealedElsewhere(v) }) {
			labels[a.key] = a.size
		}
	}
	return labels
}

// correctLabels imports the model without the doubtful labels. If one of them would refuse a run
// that the model allows, its axis gets the size that the model demands, or else a range of its own.
func (s *sizing) correctLabels(labelled trial) trial {
	if s.options.Shapes != nil || len(labelled.labels) == 0 || (labelled.err == nil && len(labelled.conditions()) == 0) {
		return labelled
	}
	free := *s
	free.unlabelled, free.isStrict = labelled.labels, true
	if t := free.widest(); t.err == nil {
		s.unlabelled = map[string]sym.Expr{}
		for _, key := range slices.Sorted(maps.Keys(labelled.labels)) {
			if t.contradicts(key, labelled.labels[key]) {
				s.unlabelled[key] = labelled.labels[key]
				s.defineIfDemanded(t, key)
			}
		}
	}
	return s.widest()
}

// contradicts reports whether the model allows a run that it would refuse if the axis had the label's size.
func (t trial) contradicts(key string, label sym.Expr) bool {
	axis, conditions := placeholder(key).Subst(t.sizes), t.conditions()
	return slices.ContainsFunc(conditions, func(slack sym.Expr) bool {
		if !slack.Uses(axis) {
			return false
		}
		fails := slack.Subst(sym.Substitution{axis: label.Subst(t.sizes)}).Scale(-1).Offset(-1)
		_, found := sym.Solve(append(slices.Clone(conditions), fails))
		return found
	})
}

// unify gives a formula to each open dimension that the others decide, such as the batch of a
// second input whose axes have no names.
func (s *sizing) unify(t trial) trial {
	defined := false
	for _, d := range slices.Backward(t.open) {
		defined = s.defineIfDemanded(t, d.Name) || defined
	}
	if defined {
		return s.try()
	}
	return t
}

// defineIfDemanded gives the dimension a formula if two of the trial's conditions make it equal one.
func (s *sizing) defineIfDemanded(t trial, name string) bool {
	dim := placeholder(name)
	conditions := sym.SubstAll(overPlaceholders(t.conditions()), s.definitions())
	for _, slack := range conditions {
		size := dim.Sub(slack)
		if !size.Uses(dim) && len(size.Vars()) > 0 && slices.Contains(conditions, slack.Scale(-1)) {
			s.define(name, size)
			return true
		}
	}
	return false
}

// overPlaceholders returns expressions in a form that outlasts their dimensions' ranges.
func overPlaceholders(exprs []sym.Expr) []sym.Expr {
	placeholders := sym.Substitution{}
	for _, e := range exprs {
		for _, v := range e.Vars() {
			placeholders[v] = placeholder(v.Name())
		}
	}
	return sym.SubstAll(exprs, placeholders)
}
