package main

import (
	"context"
	"time"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/cmd/aotpack/internal/cppengine"
	"github.com/aotpack/aotpack/runtime"
)

type cppEngine struct {
	*cppengine.Engine
	pkg *runtime.Package
}

func (e cppEngine) Validate(ctx context.Context, samples ...runtime.Sample) (*runtime.Report, error) {
	return e.Engine.Validate(ctx, e.pkg, samples...)
}

func (e cppEngine) Run(ctx context.Context, calls ...call) (tensors, error) {
	outputs, err := e.RunEach(ctx, calls...)
	if err != nil {
		return nil, err
	}
	return outputs[len(outputs)-1], nil
}

func (e cppEngine) Benchmark(ctx context.Context, duration time.Duration, calls ...call) (runtime.Timing, error) {
	if len(calls) > 1 {
		return runtime.Timing{}, usagef("the C++ engine times only a state's first run; name one data set, or use --engine go")
	}
	return e.BenchmarkCall(ctx, calls[0], duration)
}

// Generate hears of the tokens only once the runner has ended.
func (e cppEngine) Generate(ctx context.Context, prompt plan.Prompt, options *runtime.GenerateOptions, each func(int64)) (g cppengine.Generated, err error) {
	if prompt.Features != nil {
		g, err = e.GenerateFromFeatures(ctx, prompt.Features, options)
	} else {
		g, err = e.Engine.Generate(ctx, prompt.IDs, options)
	}
	for _, id := range g.IDs {
		each(id)
	}
	return g, err
}

func (e cppEngine) BenchmarkGeneration(ctx context.Context, duration time.Duration, w workload) (cppengine.GenerationTiming, error) {
	return e.Engine.BenchmarkGeneration(ctx, w.depth, w.rows, w.options, duration)
}
