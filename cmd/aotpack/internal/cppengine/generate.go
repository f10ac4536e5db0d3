package cppengine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

var errNoGeneration = errors.New("the package does not generate tokens; build it with --generate")

// Generated is what followed a prompt.
type Generated struct {
	// IDs are the new tokens, with the stop token if there was one.
	IDs            []int64
	Finish         runtime.Finish
	DecodeCaptures int
	// Prefill is the wall time up to the first token, and Token that of the whole loop for each later one.
	Prefill, Token time.Duration
}

// Generate continues a prompt in a batch of one row. The options may be nil.
func (e *Engine) Generate(ctx context.Context, prompt []int64, options *runtime.GenerateOptions) (Generated, error) {
	// A prompt may be longer than a command line.
	ids, err := tensor.Of(prompt, int64(len(prompt)))
	if err != nil {
		return Generated{}, err
	}
	return e.generate(ctx, "ids", ids, options)
}

// GenerateFromFeatures is Generate for a package whose prompt is features.
func (e *Engine) GenerateFromFeatures(ctx context.Context, features *tensor.Tensor, options *runtime.GenerateOptions) (Generated, error) {
	return e.generate(ctx, plan.FeaturesName, features, options)
}

func (e *Engine) generate(ctx context.Context, name string, prompt *tensor.Tensor, options *runtime.GenerateOptions) (Generated, error) {
	if e.manifest.Generation == nil {
		return Generated{}, errNoGeneration
	}
	r, err := e.callOn(ctx, Call{Inputs: map[string]*tensor.Tensor{name: prompt}}, append(flagsFor(options), "generate")...)
	return Generated{r.IDs, r.Finish, r.DecodeCaptures, r.PrefillTime.duration(), r.TokenTime.duration()}, err
}

// A GenerationTiming has wall times: of the prefill of one prompt, and of one step for all rows.
type GenerationTiming struct {
	Depth           int
	Prefill, Decode runtime.Timing
	DecodeCaptures  int
}

// BenchmarkGeneration brings so many rows to a depth of tokens, decodes up to 128 tokens from
// there, and repeats that for about the duration. A depth of 0 means half the context, and at most
// 1,024. The options, which may be nil, give the sampling.
func (e *Engine) BenchmarkGeneration(ctx context.Context, depth, rows int, options *runtime.GenerateOptions, duration time.Duration) (GenerationTiming, error) {
	if e.manifest.Generation == nil {
		return GenerationTiming{}, errNoGeneration
	}
	args := append(flagsFor(options), "time", "--batch", strconv.Itoa(rows), "--seconds", fmt.Sprint(duration.Seconds()))
	if depth != 0 {
		args = append(args, "--depth", strconv.Itoa(depth))
	}
	r, err := e.call(ctx, args...)
	return GenerationTiming{r.Depth, r.Prefill.timing(), r.Decode.timing(), r.DecodeCaptures}, err
}

func flagsFor(o *runtime.GenerateOptions) []string {
	if o == nil {
		return nil
	}
	flags := appendFlag(nil, "seed", &o.Seed)
	flags = appendFlag(flags, "max-tokens", o.MaxTokens)
	flags = appendFlag(flags, "temperature", o.Temperature)
	flags = appendFlag(flags, "top-k", o.TopK)
	flags = appendFlag(flags, "top-p", o.TopP)
	flags = appendFlag(flags, "repetition-penalty", o.RepetitionPenalty)
	if o.StopTokens != nil {
		flags = append(flags, "--stop-tokens="+strings.ReplaceAll(strings.Trim(fmt.Sprint(o.StopTokens), "[]"), " ", ","))
	}
	return flags
}

func appendFlag[T any](flags []string, name string, value *T) []string {
	if value == nil {
		return flags
	}
	return append(flags, fmt.Sprintf("--%s=%v", name, *value))
}
