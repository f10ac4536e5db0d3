package compile

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/lower"
	"github.com/aotpack/aotpack/aot/internal/memplan"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// A draft is a variant in the making: a target, and what runs on it.
type draft struct {
	target.Target
	*lowered
	entry    int
	regime   *regime // nil for the typical sizes, and all that no regime takes
	launches []launch
}

type lowered struct {
	program *loop.Program
	arena   memplan.Arena
}

// newDrafts returns those of each entry in turn. They have no launches yet.
func newDrafts(g *graph.Graph, s Settings) (all []*draft, err error) {
	for i, name := range g.EntryNames() {
		own := s
		if len(g.Entries) > 1 {
			own.Policy = withDumpSuffix(s.Policy, "-of-"+name)
		}
		drafts, err := draftsOfEntry(g.Entry(i), own)
		if err != nil {
			return nil, err
		}
		for _, d := range drafts {
			d.entry, all = i, append(all, d)
		}
	}
	return all, nil
}

func withDumpSuffix(p policy.Policy, suffix string) policy.Policy {
	if dump := p.Dump; dump != nil {
		p.Dump = func(name, text string) { dump(name+suffix, text) }
	}
	return p
}

// draftsOfEntry returns those of each architecture, its regimes first.
func draftsOfEntry(g *graph.Graph, s Settings) (drafts []*draft, err error) {
	programs := map[target.Lowering]*lowered{}
	// The oldest come last, so that it is their program whose dumps get longer names.
	for _, arch := range slices.Backward(s.Archs) {
		t := target.For(arch)
		used := lower.Used(g, t.Lowering(), s.Policy)
		if programs[used] == nil {
			p := s.Policy
			if len(programs) > 0 {
				p.Explainf(policy.Lower, "what follows is for %v, whose kernels differ", t)
				p = withDumpSuffix(p, "-for-"+t.String())
			}
			program, err := passes.Lower(g, t.Lowering(), p)
			if err != nil {
				return nil, err
			}
			programs[used] = &lowered{program, memplan.Plan(program, p)}
		}
		var own []*draft
		// A rough cost model is not worth the build time.
		if t.Costs.Fitted && s.Policy.Enabled(policy.ShapeRanges) {
			for _, r := range findRegimes(g, programs[used].program) {
				own = append(own, &draft{Target: t, lowered: programs[used], regime: r})
			}
		}
		drafts = slices.Concat(own, []*draft{{Target: t, lowered: programs[used]}}, drafts)
	}
	return drafts, nil
}
