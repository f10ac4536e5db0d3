package aot

// This file is about the dimensions that the user gave no range.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/state"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// announce says what sizes the package takes, and how to make it faster.
func (o Options) announce(open []onnx.OpenDim) {
	var ranges, flags []string
	for _, d := range open {
		if d.Min < d.Max {
			ranges = append(ranges, fmt.Sprintf("%q from %d to %d", d.Name, d.Min, d.Max))
			flags = append(flags, dimFlag(d))
		}
	}
	if ranges != nil {
		o.noticef("The package takes %s, while no tensor passes 2^31 elements.\n"+
			"It is faster if it knows the sizes that you use, as MIN:TYPICAL:MAX or as one size:\n  %s",
			strings.Join(ranges, ", "), strings.Join(flags, " "))
	}
}

var plainWord = regexp.MustCompile(`^[\w.:/=-]+$`)

// dimFlag returns a flag, quoted for a shell, with a narrower range that the model accepts.
func dimFlag(d onnx.OpenDim) string {
	value := fmt.Sprintf("%s=%d:%d:%d", d.Name, d.Min, d.Typical, min(d.Max, 4*max(d.Typical, 1)))
	if !plainWord.MatchString(value) {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return "--dim " + value
}

// mayLimit lets a guard bound a size that the host knows, if an open dimension or one that depends on
// data has a part in it.
func (o Options) mayLimit(g *graph.Graph, open []onnx.OpenDim) func(sym.Expr) bool {
	measures := g.Measures()
	isMeasured := func(v sym.Expr) bool {
		_, isRanged := o.Dims[v.Name()]
		return !isRanged && slices.ContainsFunc(measures, func(n *graph.Node) bool { return n.Op == graph.Measure{Size: v} })
	}
	isUnknown := func(v sym.Expr) bool {
		return !isMeasured(v) && !slices.ContainsFunc(g.Dims, func(d graph.Dim) bool { return d.Var == v })
	}
	return func(size sym.Expr) bool {
		return !slices.ContainsFunc(size.Vars(), isUnknown) &&
			(slices.ContainsFunc(size.Vars(), isMeasured) || slices.ContainsFunc(open, func(d onnx.OpenDim) bool { return mentions(size, d) }))
	}
}

func mentions(size sym.Expr, d onnx.OpenDim) bool {
	return slices.ContainsFunc(size.Vars(), func(v sym.Expr) bool { return v.Name() == d.Name })
}

// withDims returns options that name the ranges which an import chose.
func (o Options) withDims(open []onnx.OpenDim) Options {
	for _, d := range open {
		o.Dims = withEntry(o.Dims, d.Name, Dim(d.Dim), true)
	}
	return o
}

// declareState needs the user's range for each dimension of a state, whose memory is taken by its largest shape.
func declareState(g *graph.Graph, pairs map[string]string, open []onnx.OpenDim) error {
	var sizes []sym.Expr
	for _, in := range g.Inputs {
		for _, out := range g.Outputs {
			if pairs[in.Name] == out.Name {
				sizes = slices.Concat(sizes, in.Node.Shape, out.Node.Shape)
			}
		}
	}
	var flags []string
	for _, d := range open {
		if slices.ContainsFunc(sizes, func(size sym.Expr) bool { return mentions(size, d) }) {
			flags = append(flags, dimFlag(d))
		}
	}
	if flags != nil {
		return fmt.Errorf("--state: a state takes the memory of its largest shape, so its dimensions need a range, for example:\n  %s", strings.Join(flags, " "))
	}
	return state.Declare(g, pairs)
}
