package dataset

import (
	"cmp"
	"fmt"
	"iter"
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

// ReadFeatures returns the features in a file: its only tensor, or the one called input_features or
// features. They may be of any float type, and may lack the shape's leading 1.
func ReadFeatures(path string, shape []int64) (*tensor.Tensor, error) {
	tensors, err := readTensors(path)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(tensors))
	t := cmp.Or(tensors["input_features"], tensors[plan.FeaturesName])
	if len(names) == 1 {
		t = tensors[names[0]]
	}
	switch {
	case t == nil:
		return nil, fmt.Errorf("%s has no tensor called input_features or features, only %q", path, names)
	case !t.DType.IsFloat() || !slices.Equal(t.Shape, shape) && !slices.Equal(t.Shape, shape[1:]):
		return nil, fmt.Errorf("%s holds %v, and this package's prompt is features: floats of the shape %v", path, t, shape)
	}
	features := tensor.New(tensor.Float32, shape...)
	for i := range t.Len() {
		features.SetFloat(i, t.Float(i))
	}
	return features, nil
}

// JoinPrompts puts the ids of an earlier data set before those of the next, where prefill cannot
// continue a sequence. On a fresh state, next then gives what it would have given after earlier.
func JoinPrompts(m *plan.Manifest, earlier, next map[string]*tensor.Tensor) {
	if !m.PrefillsOnce() || m.Generation.Encodes {
		return
	}
	isRow := func(t *tensor.Tensor) bool {
		return t != nil && t.DType == tensor.Int64 && slices.Equal(t.Shape, []int64{1, int64(t.Len())})
	}
	if a, b := earlier["ids"], next["ids"]; isRow(a) && isRow(b) { // Any other is refused when it is bound.
		next["ids"] = &tensor.Tensor{DType: tensor.Int64, Shape: []int64{1, a.Shape[1] + b.Shape[1]}, Data: slices.Concat(a.Data, b.Data)}
	}
}

// TypicalDepth returns the length of the sequences at which decode is timed, unless the user chooses.
func TypicalDepth(g *plan.Generation) int { return int(min(g.Context/2, 1024)) }

// TypicalPrompt returns a prompt for one run of prefill at its typical shape, to time with.
func TypicalPrompt(m *plan.Manifest) plan.Prompt {
	prefill := m.Entries[m.Generation.Prefill]
	if m.FeatureShape() != nil {
		return plan.Prompt{Features: prefill.RandomInputs(nil, Seed)[plan.FeaturesName]}
	}
	return countingPrompt(m.Generation, int(prefill.Dims[0].Typical))
}

// PromptToDepth returns a prompt, and the steps of decode after it, that give a sequence so many tokens.
func PromptToDepth(m *plan.Manifest, depth int) (prompt plan.Prompt, steps int) {
	if m.Generation.Encodes {
		return TypicalPrompt(m), depth - 1
	}
	return countingPrompt(m.Generation, depth), 0
}

func countingPrompt(g *plan.Generation, tokens int) plan.Prompt {
	ids := make([]int64, tokens)
	for i := range ids {
		ids[i] = int64(i) % g.Vocabulary
	}
	return plan.Prompt{IDs: ids}
}

// Sampling is what prefill takes beside the prompt.
type Sampling struct {
	Temperature, TopP, RepetitionPenalty float64
	TopK, Seed                           int64
}

// Greedy takes the likeliest token.
var Greedy = Sampling{TopP: 1, RepetitionPenalty: 1}

// SequenceRuns yields the entry and the inputs of each run that reads a prompt, chunk by chunk, and
// then appends so many random tokens.
func SequenceRuns(m *plan.Manifest, prompt plan.Prompt, steps int, s Sampling) iter.Seq2[*plan.Entry, map[string]*tensor.Tensor] {
	prefill, decode := m.Entries[m.Generation.Prefill], m.Entries[m.Generation.Decode]
	return func(yield func(*plan.Entry, map[string]*tensor.Tensor) bool) {
		for _, chunk := range m.Chunks(prompt) {
			if !yield(prefill, s.inputs(prefill, chunk)) {
				return
			}
		}
		for step := range steps {
			if !yield(decode, decode.RandomInputs([]int64{1}, Seed+uint64(step))) {
				return
			}
		}
	}
}

func (s Sampling) inputs(prefill *plan.Entry, chunk *tensor.Tensor) map[string]*tensor.Tensor {
	inputs := map[string]*tensor.Tensor{prefill.Inputs[plan.InputIDs].Name: chunk}
	add := func(place int) *tensor.Tensor {
		port := prefill.Inputs[place]
		inputs[port.Name] = tensor.New(port.Type(), 1)
		return inputs[port.Name]
	}
	add(plan.InputTemperature).SetFloat(0, s.Temperature)
	add(plan.InputTopK).SetInt(0, s.TopK)
	add(plan.InputTopP).SetFloat(0, s.TopP)
	add(plan.InputRepetitionPenalty).SetFloat(0, s.RepetitionPenalty)
	add(plan.InputSeed).SetInt(0, s.Seed)
	return inputs
}
