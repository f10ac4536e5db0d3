package runtime

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A Timing is the device's time for one run. Each figure is the mean of a batch of runs.
type Timing struct {
	Median, Min, Max time.Duration
	// Runs counts the runs that were timed.
	Runs int
}

// A LaunchTiming is the device's time for one launch.
type LaunchTiming struct {
	Kernel string
	// Nodes names the ONNX nodes that it computes.
	Nodes []string
	// Flops and Bytes are the compiler's counts of its arithmetic and its memory traffic.
	Flops, Bytes int64
	Median       time.Duration
}

const (
	// A batch of runs lasts long enough to hide the latency of starting it.
	batchTime    = 5 * time.Millisecond
	maxBatchRuns = 1000
)

// Benchmark uploads the inputs once, and then times back-to-back runs for about the given duration.
// It warms up for a further fifth of that, and times at least one run.
func (s *Session) Benchmark(ctx context.Context, inputs map[string]*tensor.Tensor, duration time.Duration) (Timing, error) {
	return s.Call("", nil).Benchmark(ctx, inputs, duration)
}

// Benchmark is like Session.Benchmark. Each run starts from a copy of the state, which is made anew
// outside the timing, so the state stays as it was and the device needs room for a second.
func (c Call) Benchmark(ctx context.Context, inputs map[string]*tensor.Tensor, duration time.Duration) (Timing, error) {
	var means []time.Duration
	var batch int
	err := c.measure(ctx, inputs, duration/5, func(w *stopwatch) error {
		batch = w.batch()
		return repeatFor(ctx, duration, func() error {
			mean, err := w.timeRuns(ctx, batch)
			means = append(means, mean)
			return err
		})
	})
	if err != nil {
		return Timing{}, err
	}
	return Timing{median(means), slices.Min(means), slices.Max(means), batch * len(means)}, nil
}

// Profile is like Benchmark, but times each launch that a run makes. Launches keep their order, and so their
// caches' contents, but an event separates each from the next. That adds a little to each and stops
// them from overlapping, so their sum exceeds Benchmark's time.
func (s *Session) Profile(ctx context.Context, inputs map[string]*tensor.Tensor, duration time.Duration) ([]LaunchTiming, error) {
	return s.Call("", nil).Profile(ctx, inputs, duration)
}

// Profile is like Session.Profile, and treats the state as Benchmark does.
func (c Call) Profile(ctx context.Context, inputs map[string]*tensor.Tensor, duration time.Duration) ([]LaunchTiming, error) {
	var timings []LaunchTiming
	err := c.measure(ctx, inputs, duration/5, func(w *stopwatch) error {
		launches, times, err := w.timeLaunches(ctx, duration)
		for i, l := range launches {
			timings = append(timings, LaunchTiming{
				Kernel: l.Name, Nodes: w.runner.model.manifest.NodeNames(l.planned),
				Flops: l.values[l.planned.Flops], Bytes: l.values[l.planned.BytesMoved], Median: median(times[i]),
			})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return timings, nil
}

// measure calls f with a stopwatch that has been warmed up on the inputs.
func (c Call) measure(ctx context.Context, inputs map[string]*tensor.Tensor, warmUp time.Duration, f func(*stopwatch) error) error {
	s := c.session
	return c.onHostTensors(ctx, inputs, func(t driver.Thread, args arguments) (err error) {
		w := &stopwatch{thread: t, stream: s.stream, runner: s.runner, oneRun: batchTime}
		defer func() { err = cmp.Or(err, t.Synchronize(s.stream), w.held.release(t)) }()
		if err := w.prepare(args); err != nil {
			return err
		}
		err = repeatFor(ctx, warmUp, func() (err error) {
			w.oneRun, err = w.timeRuns(ctx, w.batch())
			return cmp.Or(err, s.runner.takeFault())
		})
		if err != nil {
			return err
		}
		return f(w)
	})
}

// repeatFor calls f once, and then again until the duration has passed.
func repeatFor(ctx context.Context, duration time.Duration, f func() error) error {
	for start := time.Now(); ; {
		if err := cmp.Or(f(), ctx.Err()); err != nil || time.Since(start) >= duration {
			return err
		}
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
