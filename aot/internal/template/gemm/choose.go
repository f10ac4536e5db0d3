package gemm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/template"
)

// maxTwins is how many of the best configs' Twins, which store by TMA, the tuner looks at.
const maxTwins = 3

// choose returns a config and, for outputs that TMA cannot store, its like that stores from
// registers. Twins are offered whatever the outputs, since products that differ only in those share a decision.
func choose(c *template.Context, p Problem) (chosen, fromRegisters Config) {
	c.Focus(&p.Batch, &p.M, &p.N, &p.K)
	on := c.Target
	on.TMA = on.TMA && c.Policy.Enabled(policy.TMA)
	all := Candidates(p, on)
	ranked := template.First(template.MaxCandidates, all)
	var twins []Config
	originals := map[Config]Config{}
	if c.Policy.Enabled(policy.TMA) && p.Group <= 2 && p.Run == 0 { // A twin's epilogue gets pairs of columns.
		for _, config := range all {
			for _, twin := range twinsOf(config) {
				twins, originals[twin] = append(twins, twin), config
			}
		}
	}
	all, twins = slices.Concat(all, twins), template.First(maxTwins, twins)
	if len(twins) > 0 && originals[twins[0]] == ranked[0] && layoutOf(twins[0]).BeatsOriginal(layoutOf(ranked[0]), p) {
		ranked, twins = slices.Concat(twins[:1], ranked), twins[1:]
	}
	chosen = template.Choose(c, "aotpack::gemm", shape(p), append(ranked, twins...), all)
	return chosen, cmp.Or(originals[chosen], chosen)
}

// shape names a product in tuning files.
func shape(p Problem) string {
	operand := func(o template.Layout) string {
		text := "rows"
		if o.KMajor {
			text = "k"
		}
		for _, trait := range []struct {
			holds bool
			name  string
		}{{o.Aligned, "aligned"}, {o.Affine, "affine"}, {o.Constant, "weight"}, {o.Computed, "computed"}} {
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
	name := fmt.Sprintf("%s batch=%d m=%d n=%d k=%d a=%s b=%s lanes=%d epilogue=%d", dtype,
		p.Batch.Typical(), p.M.Typical(), p.N.Typical(), p.K.Typical(), operand(p.A), operand(p.B), p.MaxLanes, p.EpilogueCost)
	if p.Prologue {
		name += " prologue"
	}
	if p.Run > 0 {
		name += fmt.Sprint(" run=", p.Run)
	}
	return name + map[int]string{2: " paired", 4: " quads"}[p.Group]
}
