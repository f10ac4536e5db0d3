package cuda

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/attention"
	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// The tuner looks so far down a cost model's ranking, and at so many twins of the best.
const (
	maxCandidates = 16
	maxTwins      = 3
)

func first[T any](n int, items []T) []T { return slices.Clip(items[:min(len(items), n)]) }

// choose returns the first of a template's configs for a shape, unless tuning found a better one.
func choose[Config fmt.Stringer](e *emitter, template, shape string, configs []Config) Config {
	var names []string
	for _, config := range configs {
		names = append(names, config.String())
	}
	var index int
	index, e.Tuned = e.policy.Choose(policy.Decision{Kernel: template, Shape: shape, Architecture: e.arch.String()}, names)
	return configs[index]
}

// chooseGEMM returns a config and, for outputs that TMA cannot store, its like that stores from
// registers. Twins are offered whatever the outputs, since products that differ only in those share a decision.
func (e *emitter) chooseGEMM(p gemm.Problem, minLanes int) (chosen, fromRegisters gemm.Config) {
	e.focus(&p.Batch, &p.M, &p.N, &p.K)
	ranked := first(maxCandidates, slices.DeleteFunc(gemm.Candidates(p, e.arch), func(c gemm.Config) bool { return c.Lanes < minLanes }))
	var twins []gemm.Config
	originals := map[gemm.Config]gemm.Config{}
	if e.policy.Enabled(policy.TMA) {
		for _, c := range first(2, slices.DeleteFunc(slices.Clone(ranked), func(c gemm.Config) bool { return c.Twins() == nil })) {
			for _, twin := range c.Twins() {
				twins, originals[twin] = append(twins, twin), c
			}
		}
	}
	twins = first(maxTwins, twins)
	if len(twins) > 0 && originals[twins[0]] == ranked[0] && twins[0].BeatsOriginal(p) {
		ranked, twins = slices.Concat(twins[:1], ranked), twins[1:]
	}
	chosen = choose(e, "aotpack::gemm", gemmShape(p, minLanes), append(ranked, twins...))
	return chosen, cmp.Or(originals[chosen], chosen)
}

// gemmShape names a product in tuning files.
func gemmShape(p gemm.Problem, minLanes int) string {
	operand := func(o gemm.Operand) string {
		text := "rows"
		if o.KMajor {
			text = "k"
		}
		for _, trait := range []struct {
			holds bool
			name  string
		}{{o.Aligned, "aligned"}, {o.Affine, "affine"}, {o.Constant, "weight"}} {
			if trait.holds {
				text += "," + trait.name
			}
		}
		return text
	}
	dtype := p.DType.String()
	if p.TF32 {
		dtype += ",tf32"
	}
	shape := fmt.Sprintf("%s batch=%d m=%d n=%d k=%d a=%s b=%s lanes=%d epilogue=%d", dtype,
		p.Batch.Typical(), p.M.Typical(), p.N.Typical(), p.K.Typical(), operand(p.A), operand(p.B), p.MaxLanes, p.EpilogueCost)
	if minLanes > 1 {
		shape += " paired"
	}
	return shape
}

func (e *emitter) chooseAttention(p attention.Problem) attention.Config {
	e.focus(&p.Batch, &p.Heads, &p.Queries, &p.Keys)
	shape := fmt.Sprintf("%v batch=%d heads=%d queries=%d keys=%d sizes=%d,%d affine=%t causal=%t scores=%d,%d lanes=%d", p.DType,
		p.Batch.Typical(), p.Heads.Typical(), p.Queries.Typical(), p.Keys.Typical(), p.HeadSize, p.ValueSize,
		p.Affine, p.Causal, p.ScoreLanes, p.ScoreCost, p.MaxLanes)
	config := choose(e, "aotpack::attention", shape, first(maxCandidates, attention.Candidates(p, e.arch)))
	e.explainf("attention", "%v on %v, for %s", config, e.arch, shape)
	return config
}

// focus restates sizes for the range of shapes that the kernel is meant for.
func (e *emitter) focus(sizes ...*sym.Expr) {
	for _, size := range sizes {
		*size = size.Subst(e.policy.Focus)
	}
}
