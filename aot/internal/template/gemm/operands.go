package gemm

import (
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/template"
)

// operands are those of a contraction's nest. They pose its Problem, and give each hook that a config may ask for.
type operands struct {
	*template.Context
	nest *loop.Nest
	kind loop.Contraction
	col  sym.Expr // counts B's columns, of which a point of the nest may have several
	a, b template.Operand
	// packed is B once more, if it can be streamed.
	packed   loop.Streamed
	isPacked bool
}

func operandsOf(c *template.Context, n *loop.Nest) operands {
	o := operands{Context: c, nest: n, kind: n.Kind.(loop.Contraction), col: sym.Index("n", n.Axes[2].Extent().Scale(n.ResultsPerPoint()))}
	o.a, o.b = o.operand(n.Operands[0], n.Axes[1]), o.operand(n.Operands[1], o.col)
	o.packed, o.isPacked = loop.StreamedWeights(n)
	return o
}

func (o operands) operand(v *loop.Value, row sym.Expr) template.Operand {
	if v.Op == loop.Load && v.Buffer.DType == o.kind.Element {
		return template.NewOperand(v, row, o.nest.Inner, o.nest.Axes[0])
	}
	computed := template.NewComputedOperand(v, row, o.nest.Inner)
	computed.KMajor = computed.KMajor || o.kind.Element.Size() == 1 // as tensor cores need bytes
	return computed
}

func (o operands) problem() Problem {
	n, kind, group := o.nest, o.kind, o.nest.ResultsPerPoint()
	p := Problem{
		Batch: n.Axes[0].Extent(), M: n.Axes[1].Extent(), N: o.col.Extent(), K: n.Inner.Extent(),
		DType: kind.Element, TF32: kind.TF32, SplitFloats: !kind.TF32 && o.Policy.Enabled(policy.SplitFloats),
		MayInterleave: o.Policy.Enabled(policy.Interleave) && !o.b.FullRank(),
		Padded:        !kind.Terms.Always(), A: o.a.Layout, B: o.b.Layout, Prologue: kind.Prologue,
		MaxLanes: int(min(o.EpilogueLanes(n)*group, kernel.MaxLanes)), Group: int(group),
		EpilogueCost: template.Instructions(loop.Stored(n.Stores)...) / int(group),
	}
	if o.isPacked {
		p.Packing = packingOf(o.packed, n.Inner)
	}
	p.noteRowWork(n)
	return p
}

// rowHook returns the one that brings a whole row of A into shared memory.
func (o operands) rowHook(t tiles) kernel.Hook {
	if a := o.a; a.Aligned && a.KMajor && a.Value.Mask.Always() && len(a.Value.Args) == 0 {
		return &kernel.WrappedHook{Function: "copied_rows<Config>", Hooks: []kernel.Hook{t.hookOfA(o)}}
	}
	k := o.nest.Inner
	row := &loop.Buffer{Name: "row", DType: o.kind.Element, Size: k.Extent()}
	fill := &loop.Nest{Kind: loop.Reduction{}, Axes: o.nest.Axes[1:2], Inner: k, Stores: []loop.Store{{Buffer: row, Index: k, Value: o.a.Value, Fault: o.kind.Overflow}}}
	hook := o.Prologue(fill, int64(t.Threads), int64(t.tileM))
	hook.Params = []string{"batch", "m"}
	return hook
}

// packedHook returns the one that finds B's values, scales and zero points.
func (o operands) packedHook() kernel.Hook {
	w, hook := o.packed, &kernel.WrappedHook{Function: "packed"}
	for _, f := range []loop.Field{w.Value, w.Scale, w.Zero} {
		if f.Buffer != nil {
			hook.Hooks = append(hook.Hooks, &kernel.FieldHook{Params: []string{"batch", "k", "n"}, Field: f})
		} else if w.Zero.Buffer != nil {
			hook.Hooks = append(hook.Hooks, kernel.NamedHook("NoTable{}"))
		}
	}
	return hook
}

// termHook returns that of gemm_padding.cuh.
func (o operands) termHook() kernel.Hook {
	return &kernel.ValueHook{Params: []string{"batch", "m", "n", "k"}, Value: o.Pool.Term(o.a.Value, o.b.Value, o.kind.Terms)}
}
