package plantest

import (
	"embed"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

//go:embed toy
var toySources embed.FS

// The toy language model's sizes.
const (
	ToyVocabulary = 101
	ToyContext    = 24
	ToyChunk      = 4  // the most tokens of one prefill
	ToyPrompt     = 30 // the most tokens of a prompt that is encoded
	ToyRows       = 4  // the most rows of a batch
	// ToyPoison is an id that the model never gives. It is a fault to append it, or to pass the context.
	ToyPoison = 100
)

// Toy returns a package that generates tokens: each is a hash of all before it, and of the sampling
// settings unless the temperature is 0. Its defaults are greedy, with no stop token and no limit.
// It has a sample of prefill, and then one of decode.
func Toy() *Plan {
	prompt := []int64{3, 1, 4}
	return toy("toy_prefill", "", ToyPrefill(prompt...), ToyTokens(prompt, 2, 0), toyIDs(ToyChunk))
}

// ToyTranslator returns a Toy whose prompt goes to an encoder. A sequence starts with the prompt's
// ToyDigest, and it is a fault to prefill a row that is not free.
func ToyTranslator() *Plan {
	prompt := []int64{3, 1, 4}
	p := toy("toy_encode", "using Element = long long;\n", ToyPrefill(prompt...), ToyTokens(ToyDigest(prompt...), 2, 0), toyIDs(ToyPrompt))
	p.Manifest.Generation.Encodes = true
	return p
}

// ToyListener returns a ToyTranslator whose prompt is ToyFeatures.
func ToyListener() *Plan {
	prompt, inputs := [...]int64{3, 1, 4, 1, 5, 9}, ToyPrefill()
	delete(inputs, "ids")
	inputs[plan.FeaturesName] = ToyFeatures(prompt)
	p := toy("toy_encode", "using Element = float;\n", inputs, ToyTokens(ToyDigest(prompt[:]...), 2, 0), func(p *Plan) []any {
		return []any{p.Input(plan.FeaturesName, tensor.Float32, 1, 2, 3), p.Size(len(prompt))}
	})
	p.Manifest.Generation.Encodes = true
	return p
}

// toyIDs declares a prompt of up to so many ids.
func toyIDs(most int64) func(*Plan) []any {
	return func(p *Plan) []any {
		count := p.Dim("tokens", 1, 2, most)
		ids := p.Input("ids", tensor.Int64, 1, count)
		p.Entry.Inputs[plan.InputIDs].ValueLimit = p.Size(ToyPoison).Index
		return []any{ids, count}
	}
}

// toy takes prefill's kernel with a prelude to its source, a sample of it with the two tokens that
// follow, and what declares the prompt and its number of elements.
func toy(kernel, prelude string, sample map[string]*tensor.Tensor, tokens []int64, prompt func(*Plan) []any) *Plan {
	p := New("toy")
	p.Manifest.Generation = &plan.Generation{Decode: 1, Vocabulary: ToyVocabulary, Context: ToyContext, TopP: 1, RepetitionPenalty: 1}
	for _, name := range []string{kernel, "toy_decode"} {
		p.Kernel(name, strings.Replace(toySource(name+".cu"), `#include "toy.cuh"`, prelude+toySource("toy.cuh"), 1))
	}
	failure := []any{Status{}, p.Fault("toy", "Toy", "node toy: a token is poison or past the context")}
	stateAndOutputs := func(rows any) []any {
		return []any{
			p.State("header", tensor.Int64, rows, 2), p.State("history", tensor.Int64, rows, ToyContext),
			p.Output("logits", tensor.Float32, rows, ToyVocabulary), p.Output("next", tensor.Int64, rows, 1),
		}
	}

	p.NewEntry("prefill")
	inputs := append(prompt(p), p.Input("temperature", tensor.Float32, 1), p.Input("top_k", tensor.Int64, 1),
		p.Input("top_p", tensor.Float32, 1), p.Input("repetition_penalty", tensor.Float32, 1), p.Input("seed", tensor.Int64, 1))
	p.Launch(Launch{Kernel: kernel, Args: slices.Concat(inputs, stateAndOutputs(1), failure)})
	p.Sample(sample, map[string]*tensor.Tensor{"next": row(tokens[0])})

	p.NewEntry("decode")
	batch := p.Dim("batch", 1, 1, ToyRows)
	inputs = []any{p.Input("ids", tensor.Int64, batch, 1)}
	p.Entry.Inputs[plan.InputIDs].ValueLimit = p.Size(ToyPoison).Index
	p.Launch(Launch{Kernel: "toy_decode", Grid: []any{batch}, Args: slices.Concat(inputs, stateAndOutputs(batch), failure)})
	p.Entry.Outputs[plan.OutputNext].AliasesInput = new(uint32(plan.InputIDs))
	p.Sample(map[string]*tensor.Tensor{"ids": row(tokens[0])}, map[string]*tensor.Tensor{"next": row(tokens[1])})
	return p
}

func toySource(name string) string {
	source, _ := toySources.ReadFile("toy/" + name) // Reading an embedded file cannot fail.
	return string(source)
}

// ToyNoise returns what sampling settings add to the toy's hash.
func ToyNoise(temperature float32, topK int64, topP, repetitionPenalty float32, seed int64) int64 {
	if temperature == 0 {
		return 0
	}
	return seed + 2*int64(temperature*16) + 3*topK + 5*int64(topP*16) + 7*int64(repetitionPenalty*16)
}

// ToyTokens returns the next count tokens that the toy gives for a prompt.
func ToyTokens(prompt []int64, count int, noise int64) []int64 {
	history := slices.Clone(prompt)
	for range count {
		sum := (7 + noise) * int64(len(history))
		for i, id := range history {
			sum += int64(i+1) * id
		}
		history = append(history, int64(uint64(sum)%ToyPoison))
	}
	return history[len(prompt):]
}

// ToyDigest returns what a sequence starts with if its prompt, of ids or of features, is encoded.
func ToyDigest(prompt ...int64) []int64 {
	var sum int64
	for i, element := range prompt {
		sum += int64(i+1) * element
	}
	return []int64{int64(uint64(sum) % ToyPoison)}
}

// ToyFeatures returns a prompt for ToyListener.
func ToyFeatures(elements [6]int64) *tensor.Tensor {
	features := tensor.New(tensor.Float32, 1, 2, 3)
	for i, element := range elements {
		features.SetFloat(i, float64(element))
	}
	return features
}

// ToyPrefill returns the inputs of a greedy prefill.
func ToyPrefill(ids ...int64) map[string]*tensor.Tensor {
	one := tensor.New(tensor.Float32, 1)
	one.SetFloat(0, 1)
	return map[string]*tensor.Tensor{
		"ids": row(ids...), "temperature": tensor.New(tensor.Float32, 1), "top_k": tensor.New(tensor.Int64, 1),
		"top_p": one, "repetition_penalty": one, "seed": tensor.New(tensor.Int64, 1),
	}
}

func row(ids ...int64) *tensor.Tensor {
	t, _ := tensor.Of(ids, 1, int64(len(ids))) // The shape fits.
	return t
}
