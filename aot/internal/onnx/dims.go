package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// An openAxis is an axis of an input whose size the file does not fix.
type openAxis struct {
	input, axis int
	key         string   // "INPUT:AXIS"
	label       string   // its text in the file, or the key
	size        sym.Expr // over placeholders
}

// placeholder stands for a dimension until its range is known.
func placeholder(name string) sym.Expr {
	return sym.Dim(name, sym.Range{Max: ops.MaxElements})
}

func axisKey(input *onnxpb.Value, axis int) string {
	return fmt.Sprintf("%s:%d", input.GetName(), axis)
}

// openAxes reads each open axis as a formula. Where a range or a formula is given for the axis or for its
// whole text, or a run could not tell the formula's variables, it is a dimension of its own.
// Inputs whose shapes are given have no open axes.
func (s *sizing) openAxes(inputs []*onnxpb.Value, given map[string]graph.Shape, definitions sym.Substitution) []openAxis {
	var axes []openAxis
	readable := map[sym.Expr]bool{}
	for i, input := range inputs {
		if shape, ok := given[input.GetName()]; ok {
			for _, v := range slices.Concat(lists.Each(shape, sym.Expr.Vars)...) {
				readable[placeholder(v.Name())] = true
			}
			continue
		}
		for axis, dim := range onnxpb.AxesOf(input) {
			if _, fixed := onnxpb.FixedSize(dim); fixed {
				continue
			}
			a := openAxis{input: i, axis: axis, key: axisKey(input, axis), label: ops.NeedText(dim.GetDimParam())}
			_, unlabelled := s.unlabelled[a.key]
			unnamed := unlabelled || s.isGiven(a.key) || a.label == "" || a.label == "?"
			if unnamed {
				a.label = a.key
			}
			a.size = placeholder(a.label)
			if !s.isGiven(a.label) && !unnamed {
				if formula, ok := parseDim(a.label); ok {
					a.size = formula
				}
			}
			a.size = a.size.Subst(definitions)
			if dim, ok := a.solve(); ok {
				readable[dim.Var] = true
			}
			axes = append(axes, a)
		}
	}
	for i, a := range axes {
		if slices.ContainsFunc(a.size.Vars(), func(v sym.Expr) bool { return !readable[v] }) {
			if _, defined := definitions[placeholder(a.label)]; defined {
				graph.Failf("--dim %s=%v: a run cannot tell all of these dimensions from its inputs' shapes", a.label, a.size)
			}
			axes[i].size = placeholder(a.label)
		}
	}
	return axes
}

// solve says how to read a dimension from the axis, if its size is scale·dimension + offset.
func (a openAxis) solve() (graph.Dim, bool) {
	vars := a.size.Vars()
	if len(vars) != 1 {
		return graph.Dim{}, false
	}
	stride, linear := a.size.Stride(vars[0])
	scale, _ := stride.Const()
	return graph.Dim{Var: vars[0], Input: a.input, Axis: a.axis, Scale: scale, Offset: a.size.Eval(sym.Env{vars[0]: 0})}, linear && scale > 0
}

// givenDims returns the dimensions that the given shapes reveal, and what the placeholder of each
// of their variables stands for.
func givenDims(inputs []*onnxpb.Value, given map[string]graph.Shape) (dims []graph.Dim, sizes sym.Substitution) {
	sizes = sym.Substitution{}
	for i, input := range inputs {
		for axis, size := range given[input.GetName()] {
			for _, v := range size.Vars() {
				sizes[placeholder(v.Name())] = v
			}
			dim, ok := openAxis{input: i, axis: axis, size: size}.solve()
			if ok && !slices.ContainsFunc(dims, func(d graph.Dim) bool { return d.Var == dim.Var }) {
				dims = append(dims, dim)
			}
		}
	}
	return dims, sizes
}

// inputShapes returns the inputs' shapes and the dimensions that vary in them.
func (im *importer) inputShapes(inputs []*onnxpb.Value) (shapes []graph.Shape, dims []graph.Dim) {
	s := im.sizing
	given := s.options.Shapes
	axes := s.openAxes(inputs, given, s.definitions())
	dims, sizes := givenDims(inputs, given)
	var revealed []graph.Dim
	for _, a := range axes {
		dim, ok := a.solve()
		if _, done := sizes[dim.Var]; !ok || done || slices.ContainsFunc(revealed, func(d graph.Dim) bool { return d.Var == dim.Var }) {
			continue
		}
		revealed = append(revealed, dim)
		if name := dim.Var.Name(); !s.isGiven(name) {
			im.open = append(im.open, im.guessRange(name, inputs[a.input], a.axis))
		}
	}
	shareRoom(im.open)
	ranges := maps.Clone(s.ranges)
	for _, d := range im.open {
		ranges[d.Name] = d.Dim
	}
	for _, dim := range revealed {
		name := dim.Var.Name()
		switch r := ranges[name]; {
		case r.Min < 0 || r.Min > r.Max || r.Max > ops.MaxElements:
			graph.Failf("--dim %s: %d:%d is not a range within 0:2^44", name, r.Min, r.Max)
		case r.Min == r.Max:
			sizes[dim.Var] = sym.Const(r.Min)
		default:
			sizes[dim.Var] = sym.Dim(name, sym.Range{Min: r.Min, Typical: min(max(r.Typical, r.Min), r.Max), Max: r.Max})
			dim.Var = sizes[dim.Var]
			dims = append(dims, dim)
		}
	}

	im.labels, im.sizes = s.doubtful(axes), maps.Clone(sizes)
	for name, formula := range s.formulas {
		im.sizes[placeholder(name)] = formula.Subst(sizes)
	}

	for _, input := range inputs {
		shape, ok := given[input.GetName()]
		if !ok {
			shape = lists.Each(onnxpb.AxesOf(input), func(dim *onnxpb.Dimension) sym.Expr { return sym.Const(dim.GetDimValue()) })
		}
		shapes = append(shapes, shape)
	}
	for _, a := range axes {
		shapes[a.input][a.axis] = a.size.Subst(sizes)
	}
	return shapes, dims
}

// checkNames refuses a range or a formula of the user's that would have no effect. It returns the
// names of the inputs' dimensions.
func (s *sizing) checkNames(inputs []*onnxpb.Value) (known []string) {
	for _, a := range s.openAxes(inputs, nil, nil) {
		known = append(known, lists.Each(a.size.Vars(), sym.Expr.Name)...)
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(s.options.Dims)), slices.Sorted(maps.Keys(s.options.Formulas))) {
		switch {
		case ops.IsMeasuredName(name) && s.options.Formulas[name] == "": // Only the whole import can tell.
		case known == nil:
			graph.Failf("--dim %s: the model's inputs have fixed shapes; export it with dynamic shapes, or drop the flag", name)
		case !slices.Contains(known, name):
			graph.Failf("--dim %s: the model has no such dimension; it has %s", name, strings.Join(known, ", "))
		}
		for _, v := range s.formulas[name].Vars() {
			if !slices.Contains(known, v.Name()) {
				graph.Failf("--dim %s=%s: the model has no dimension %q; it has %s", name, s.options.Formulas[name], v.Name(), strings.Join(known, ", "))
			}
		}
	}
	return known
}
