package dataset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// ReadPrompt returns the token ids in a file: its only tensor, or the one called input_ids or ids.
// If a tokenizer's attention_mask lies beside them, the padding that it marks is left out.
func ReadPrompt(path string) (ids []int64, err error) {
	tensors, err := readTensors(path)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(tensors))
	t, mask := cmp.Or(tensors["input_ids"], tensors["ids"]), tensors["attention_mask"]
	if len(names) == 1 && mask == nil {
		t = tensors[names[0]]
	}
	switch {
	case t == nil:
		return nil, fmt.Errorf("%s has no tensor called input_ids or ids, only %q", path, names)
	case !t.DType.IsSigned() && !t.DType.IsUnsigned(), len(t.Shape) > 0 && t.Shape[len(t.Shape)-1] != int64(t.Len()):
		return nil, fmt.Errorf("%s holds %v, and a prompt is one row of integers", path, t)
	case mask != nil && mask.Len() != t.Len():
		return nil, fmt.Errorf("%s has an attention_mask of %v for ids of %v", path, mask, t)
	}
	for i := range t.Len() {
		if mask == nil || mask.Float(i) != 0 {
			ids = append(ids, t.Int(i))
		}
	}
	return ids, nil
}

// TypicalDepth returns the length of the sequences at which decode is timed, unless the user chooses.
func TypicalDepth(g *plan.Generation) int { return int(min(g.Context/2, 1024)) }

// CountingPrompt returns a prompt of so many tokens, to time with.
func CountingPrompt(g *plan.Generation, tokens int) []int64 {
	ids := make([]int64, tokens)
	for i := range ids {
		ids[i] = int64(i) % g.Vocabulary
	}
	return ids
}

// Sampling is what prefill takes beside the ids.
type Sampling struct {
	Temperature, TopP, RepetitionPenalty float64
	TopK, Seed                           int64
}

// Greedy takes the likeliest token.
var Greedy = Sampling{TopP: 1, RepetitionPenalty: 1}

// Prefills returns the inputs of the runs of prefill that read a prompt, chunk by chunk.
func Prefills(m *plan.Manifest, prompt []int64, s Sampling) (runs []map[string]*tensor.Tensor) {
	prefill := m.Entries[m.Generation.Prefill]
	for chunk := range slices.Chunk(prompt, int(prefill.Dims[0].Max)) {
		inputs := prefill.RandomInputs([]int64{int64(len(chunk))}, Seed)
		at := func(place int) *tensor.Tensor { return inputs[prefill.Inputs[place].Name] }
		for i, id := range chunk {
			at(plan.InputIDs).SetInt(i, id)
		}
		at(plan.InputTemperature).SetFloat(0, s.Temperature)
		at(plan.InputTopK).SetInt(0, s.TopK)
		at(plan.InputTopP).SetFloat(0, s.TopP)
		at(plan.InputRepetitionPenalty).SetFloat(0, s.RepetitionPenalty)
		at(plan.InputSeed).SetInt(0, s.Seed)
		runs = append(runs, inputs)
	}
	return runs
}
