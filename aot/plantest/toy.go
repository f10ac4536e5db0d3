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
	ToyChunk      = 4 // the most tokens of one prefill
	ToyRows       = 4 // the most rows of a batch
	// ToyPoison is an id that the model never gives. It is a fault to append it, or to pass the context.
	ToyPoison = 100
)

// Toy returns a package that generates tokens: each is a hash of all before it, and of the sampling
// settings unless the temperature is 0. Its defaults are greedy, with no stop token and no limit.
// It has a sample of prefill, and then one of decode.
func Toy() *Plan {
	p := New("toy")
	p.Manifest.Generation = &plan.Generation{Decode: 1, Vocabulary: ToyVocabulary, Context: ToyContext, TopP: 1, RepetitionPenalty: 1}
	for _, name := range []string{"toy_prefill", "toy_decode"} {
		p.Kernel(name, strings.Replace(toySource(name+".cu"), `#include "toy.cuh"`, toySource("toy.cuh"), 1))
	}
	failure := []any{Status{}, p.Fault("toy", "Toy", "node toy: a token is poison or past the context")}
	stateAndOutputs := func(rows any) []any {
		return []any{
			p.State("header", tensor.Int64, rows, 2), p.State("history", tensor.Int64, rows, ToyContext),
			p.Output("logits", tensor.Float32, rows, ToyVocabulary), p.Output("next", tensor.Int64, rows, 1),
		}
	}
	prompt := []int64{3, 1, 4}
	tokens := ToyTokens(prompt, 2, 0)

	p.NewEntry("prefill")
	count := p.Dim("tokens", 1, 2, ToyChunk)
	inputs := []any{
		p.Input("ids", tensor.Int64, 1, count), count, p.Input("temperature", tensor.Float32, 1), p.Input("top_k", tensor.Int64, 1),
		p.Input("top_p", tensor.Float32, 1), p.Input("repetition_penalty", tensor.Float32, 1), p.Input("seed", tensor.Int64, 1),
	}
	p.Entry.Inputs[plan.InputIDs].ValueLimit = p.Size(ToyPoison).Index
	p.Launch(Launch{Kernel: "toy_prefill", Args: slices.Concat(inputs, stateAndOutputs(1), failure)})
	p.Sample(ToyPrefill(prompt...), map[string]*tensor.Tensor{"next": row(tokens[0])})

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
