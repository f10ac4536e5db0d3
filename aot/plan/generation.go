package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
)

// The places of prefill's inputs. Decode has only the first, and prefill may have features there.
const (
	InputIDs = iota
	InputTemperature
	InputTopK
	InputTopP
	InputRepetitionPenalty
	InputSeed
)

// The places of prefill's and decode's outputs.
const (
	OutputLogits = iota
	OutputNext
)

// CheckSampling reports a setting that the sampling kernel cannot take.
func CheckSampling(temperature float32, topK int64, topP, repetitionPenalty float32) error {
	switch {
	case !(temperature >= 0 && temperature <= math.MaxFloat32):
		return fmt.Errorf("the temperature must be finite and not negative, not %v", temperature)
	case topK < 0:
		return fmt.Errorf("top-k must not be negative, but is %d", topK)
	case !(topP > 0 && topP <= 1):
		return fmt.Errorf("top-p must be above 0 and at most 1, not %v", topP)
	case !(repetitionPenalty > 0 && repetitionPenalty <= math.MaxFloat32):
		return fmt.Errorf("the repetition penalty must be finite and above 0, not %v", repetitionPenalty)
	}
	return nil
}

// CheckTokens reports the first id that lies outside the vocabulary.
func (g *Generation) CheckTokens(ids []int64) error {
	if i := slices.IndexFunc(ids, func(id int64) bool { return id < 0 || id >= g.Vocabulary }); i >= 0 {
		return fmt.Errorf("id %d is outside the vocabulary of %d", ids[i], g.Vocabulary)
	}
	return nil
}

// theDim stands in an expected shape for the entry's only dimension.
const theDim = -1

type expectedPort struct {
	name  string
	dtype tensor.DType
	shape []int64
}

func (c *checker) generation() {
	g, entries := c.m.Generation, c.m.Entries
	c.at("generation")
	if g == nil || !c.index("entry", g.Prefill, len(entries)) || !c.index("entry", g.Decode, len(entries)) {
		return
	}
	c.require(g.Vocabulary > 0 && g.Context > 0 && g.MaxTokens >= 0,
		"vocabulary %d, context %d or limit of tokens %d is out of range", g.Vocabulary, g.Context, g.MaxTokens)
	c.limit("stop tokens", len(g.StopTokens), maxStopTokens)
	for _, err := range []error{CheckSampling(g.Temperature, g.TopK, g.TopP, g.RepetitionPenalty), g.CheckTokens(g.StopTokens)} {
		c.require(err == nil, "%v", err)
	}
	c.require(!g.Encodes || g.Context > 1, "its context leaves no room after the first token")
	prefill, decode := entries[g.Prefill], entries[g.Decode]
	one, prompt := []int64{1}, expectedPort{"ids", tensor.Int64, []int64{1, theDim}}
	if shape := c.m.FeatureShape(); shape != nil {
		c.require(len(shape) > 0 && shape[0] == 1 && slices.Min(shape) > 0, "the shape of its features must be constant, and start with 1")
		prompt = expectedPort{FeaturesName, tensor.Float32, shape}
	}
	if c.err != nil {
		return
	}
	c.generatingEntry(prefill, g.Vocabulary, 1, []expectedPort{
		prompt, {"temperature", tensor.Float32, one}, {"top_k", tensor.Int64, one},
		{"top_p", tensor.Float32, one}, {"repetition_penalty", tensor.Float32, one}, {"seed", tensor.Int64, one},
	})
	if c.generatingEntry(decode, g.Vocabulary, theDim, []expectedPort{{"ids", tensor.Int64, []int64{theDim, 1}}}); c.err != nil {
		return
	}
	c.require(decode.Outputs[OutputNext].AliasesInput != nil, "output \"next\" must alias input \"ids\"")
	c.require(len(decode.States) > 0, "it has no state")
	for i, state := range prefill.States {
		c.at("generation, state %q", state.Name)
		shape, bytes := prefill.pattern(state), int64(state.Type().Size())
		if !c.require(len(shape) > 0 && shape[0] == 1 && slices.Min(shape) > 0, "its shape in prefill must be constant, and start with 1") {
			return
		}
		for _, size := range shape {
			bytes *= size
		}
		c.require(bytes%Alignment == 0, "a row's %d bytes are not a multiple of %d", bytes, Alignment)
		shape[0] = theDim
		c.require(slices.Equal(decode.pattern(decode.States[i]), shape), "its shape in decode must be a row of prefill's for each sequence")
	}
}

func (c *checker) generatingEntry(e *Entry, vocabulary, rows int64, inputs []expectedPort) {
	c.at("generation, entry %q", e.Name)
	if slices.Contains(inputs[InputIDs].shape, theDim) {
		c.require(len(e.Dims) == 1 && e.Dims[0].Min == 1 && e.Dims[0].Scale == 1 && e.Dims[0].Offset == 0, "it must have one dimension, which starts at 1")
	} else {
		c.require(len(e.Dims) == 0, "it takes features, and so must have no dimension")
	}
	matches := func(p *Port, want expectedPort) bool {
		return p.Name == want.name && p.Type() == want.dtype && slices.Equal(e.pattern(p), want.shape)
	}
	outputs := []expectedPort{{"logits", tensor.Float32, []int64{rows, vocabulary}}, {"next", tensor.Int64, []int64{rows, 1}}}
	c.require(slices.EqualFunc(e.Inputs, inputs, matches), "its inputs must be %v, where -1 is its dimension", inputs)
	c.require(slices.EqualFunc(e.Outputs, outputs, matches), "its outputs must be %v, where -1 is its dimension", outputs)
}

func (p expectedPort) String() string { return fmt.Sprintf("%s %v%v", p.name, p.dtype, p.shape) }

// pattern returns a port's shape with theDim for a dimension, and 0 for what is neither that nor a size.
func (e *Entry) pattern(p *Port) []int64 {
	shape := make([]int64, len(p.Shape))
	for axis, size := range p.Shape {
		switch x := e.Exprs[size]; x.Op {
		case Expr_CONST:
			shape[axis] = max(x.Value, 0)
		case Expr_DIM:
			shape[axis] = theDim
		}
	}
	return shape
}
