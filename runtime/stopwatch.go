package runtime

import (
	"cmp"
	"context"
	"time"

	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A stopwatch times one captured run with the device's events.
type stopwatch struct {
	thread    driver.Thread
	stream    driver.Stream
	runner    *runner
	held      resources
	args      arguments
	run       *capturedRun // nil if the entry measures sizes
	scheduled *schedule
	oneRun    time.Duration // an estimate, from the warm-up

	// Runs work on a copy of the caller's state.
	original []DeviceTensor
	state    stateMemory

	events []driver.Event
	marks  int // how many of the events this round has recorded
}

func (w *stopwatch) prepare(args arguments) (err error) {
	w.state.init(&w.held, w.runner.model.manifest)
	if err := w.state.reserve(w.thread, args.states); err != nil {
		return err
	}
	w.original, w.args = args.states, args
	w.args.states = w.state.tensors
	if len(args.entry.Measured) == 0 {
		w.run, err = w.runner.runFor(w.thread, w.args)
	}
	return err
}

func (w *stopwatch) queueRun(ctx context.Context) error {
	if w.run == nil {
		return w.runner.enqueue(ctx, w.thread, w.stream, w.args)
	}
	return w.runner.replay(ctx, w.thread, w.stream, w.run)
}

// schedule is the runner's, but makes that of a run without measures only once.
func (w *stopwatch) schedule(t driver.Thread, args arguments) (s *schedule, err error) {
	if w.run == nil || w.scheduled == nil {
		w.scheduled, err = w.runner.schedule(t, args)
	}
	return w.scheduled, err
}

func (w *stopwatch) restore() error { return w.state.copyFrom(w.thread, w.original, w.stream) }

// mark records the round's next event.
func (w *stopwatch) mark() error {
	if w.marks == len(w.events) {
		more, err := w.held.events(w.thread, 1, true)
		if err != nil {
			return err
		}
		w.events = append(w.events, more...)
	}
	w.marks++
	return w.thread.Record(w.events[w.marks-1], w.stream)
}

// runsIn returns how many runs keep the device busy for at least d.
func (w *stopwatch) runsIn(d time.Duration) int {
	return int(min(1+(d-1)/max(w.oneRun, 1), maxBatchRuns))
}

// batch returns how many runs to time together. The copy that a state needs between them must not
// be timed, and hides the latency of starting one.
func (w *stopwatch) batch() int {
	if len(w.original) > 0 {
		return 1
	}
	return w.runsIn(batchTime)
}

// timeRuns returns the mean time of so many back-to-back runs.
func (w *stopwatch) timeRuns(ctx context.Context, runs int) (time.Duration, error) {
	w.marks = 0
	err := cmp.Or(w.restore(), w.mark())
	for i := 0; i < runs && err == nil; i++ {
		err = w.queueRun(ctx)
	}
	if err := cmp.Or(err, w.mark(), w.thread.Synchronize(w.stream)); err != nil {
		return 0, err
	}
	elapsed, err := w.thread.Elapsed(w.events[0], w.events[1])
	return elapsed / time.Duration(runs), err
}

// timeLaunches returns the launches that a run makes, and the time of each in each round.
func (w *stopwatch) timeLaunches(ctx context.Context, duration time.Duration) (launches []*launch, times [][]time.Duration, err error) {
	err = repeatFor(ctx, duration, func() error {
		made, starts, err := w.queueRound(ctx)
		if err = cmp.Or(err, w.thread.Synchronize(w.stream)); err != nil {
			return err
		}
		for i, l := range made {
			if i == len(launches) {
				launches, times = append(launches, l), append(times, nil)
			}
			if launches[i].planned != l.planned {
				break // A predicate went another way than in the first round.
			}
			elapsed, failure := w.thread.Elapsed(w.events[starts[i]], w.events[starts[i]+1])
			times[i], err = append(times[i], elapsed), cmp.Or(err, failure)
		}
		return err
	})
	return launches, times, err
}

// queueRound makes a run's launches between marks, and returns each with the mark before it.
func (w *stopwatch) queueRound(ctx context.Context) (made []*launch, starts []int, err error) {
	// A small kernel ends sooner than the host can queue the next. Whole runs go ahead of each round,
	// so that the device is still busy while the round is queued, and never waits for the host.
	const timeToQueue = 20 * time.Microsecond // a launch and an event, generously
	lead := timeToQueue
	if w.run != nil { // A measure would end the lead.
		s, err := w.schedule(w.thread, w.args)
		if err != nil {
			return nil, nil, err
		}
		for _, segment := range s.segments {
			lead += time.Duration(len(segment.launches)) * timeToQueue
		}
	}
	for i := 0; i < w.runsIn(lead) && err == nil; i++ {
		err = cmp.Or(w.restore(), w.queueRun(ctx))
	}
	if err = cmp.Or(err, w.restore()); err != nil {
		return nil, nil, err
	}
	w.marks = 0
	err = w.runner.stepwise(ctx, w.thread, w.args, w.schedule, func(_ *schedule, segment *segment) error {
		err := w.mark()
		for _, l := range segment.launches {
			made, starts = append(made, l), append(starts, w.marks-1)
			err = cmp.Or(err, l.alone(w.thread, w.stream), w.mark())
		}
		return err
	})
	return made, starts, err
}
