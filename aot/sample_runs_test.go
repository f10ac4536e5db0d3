package aot

import (
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/plantest"
)

func TestGeneratedSamplesPrefillARowOnceWhereTheyMust(t *testing.T) {
	const prefill, decode = 0, 1
	whole := plantest.Toy()
	whole.Manifest.Generation.Context = plantest.ToyChunk
	for name, c := range map[string]struct {
		plan    *plantest.Plan
		dims    []int64
		entries []int
	}{
		"chunks":             {plantest.Toy(), []int64{2}, []int{prefill, prefill, decode}},
		"the whole context":  {whole, []int64{1}, []int{prefill, decode, decode}},
		"room for one token": {whole, []int64{plantest.ToyChunk - 1}, []int{prefill, decode}},
		"no room":            {whole, []int64{plantest.ToyChunk}, []int{prefill}},
		"encoded ids":        {plantest.ToyTranslator(), []int64{plantest.ToyPrompt}, []int{prefill, decode, decode}},
		"features":           {plantest.ToyListener(), nil, []int{prefill, decode, decode}},
	} {
		if got := lists.Each(sampleRuns(c.plan.Manifest, c.dims)[0], func(s sample) int { return s.entry }); !slices.Equal(got, c.entries) {
			t.Errorf("%s: the samples run the entries %v, and not %v", name, got, c.entries)
		}
	}
}
