package runtime_test

import (
	"math"
	"testing"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

func TestNilAndImpossibleArgumentsAreRefused(t *testing.T) {
	ctx, pkg := t.Context(), lookup{}.open(t)
	model := load(t, pkg)
	session, buffer := must(model.NewSession()), must(model.NewBuffer(tensor.Int64, 1))
	pool := must(pkg.NewPool(ctx, &runtime.PoolOptions{Devices: []string{device}, SessionsPerDevice: 1}))
	defer pool.Close()
	var kept runtime.Step
	noError(t, session.Trace(ctx, inputs(1), func(step runtime.Step) bool { kept = step; return false }))
	negative := tensor.New(tensor.Int64, -1)

	for name, err := range map[string]error{
		"OpenFS":            errorOf(runtime.OpenFS(nil, ".")),
		"WriteArchive":      pkg.WriteArchive(ctx, nil),
		"NewPool":           errorOf(pkg.NewPool(ctx, &runtime.PoolOptions{Devices: []string{device}, SessionsPerDevice: math.MaxInt})),
		"OutputShapes":      errorOf(pkg.OutputShapes(map[string][]int64{"indices": {-1}})),
		"RandomInputs":      errorOf(pkg.RandomInputs(map[string]int64{"n": -1})),
		"Model.SwapWeights": model.SwapWeights(ctx, nil),
		"Pool.SwapWeights":  pool.SwapWeights(ctx, new(runtime.Package)),
		"NewBuffer":         errorOf(model.NewBuffer(tensor.Int64, -1)),
		"InitTMADescriptor": model.Init1DTMADescriptor(nil, 256, tensor.Float32, 64, 16),
		"Validate":          errorOf(model.Validate(ctx, runtime.Sample{})),
		"Upload":            buffer.Upload(negative),
		"Run, nil":          errorOf(session.Run(ctx, tensors{"indices": nil})),
		"Run, negative":     errorOf(pool.Run(ctx, tensors{"indices": negative})),
		"RunDevice":         session.RunDevice(ctx, deviceTensors{"indices": {}}, deviceTensors{"y": {}}),
		"Enqueue":           session.Enqueue(0, nil, nil),
		"Benchmark":         errorOf(session.Benchmark(ctx, nil, -1)),
		"Profile":           errorOf(session.Profile(ctx, nil, -1)),
		"Trace":             session.Trace(ctx, inputs(1), nil),
		"Step.Read":         errorOf(kept.Read(0)),
	} {
		t.Run(name, func(t *testing.T) { wantError(t, err, runtime.ErrInvalidInput) })
	}
	lookup{}.check(t, session, 1, 2)
}
