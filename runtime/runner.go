package runtime

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A runner turns runs into graphs and replays them. It holds all that the graphs point to, but for
// the weights and a run's arguments. A session has one, and a batch two.
type runner struct {
	model   *Model
	stream  driver.Stream             // on which it captures
	drain   func(driver.Thread) error // waits for its runs
	arena   *region
	graphs  graphCache
	results []*region // by position, for the outputs whose shapes depend on data

	status, predicate, sizes []byte // pinned; kernels write the status in place
	statusAddress            uint64
}

// newRunner returns a runner that is freed with held, which must drain it first.
func (m *Model) newRunner(t driver.Thread, held *resources, stream driver.Stream, drain func(driver.Thread) error, capacity int) (*runner, error) {
	r := &runner{model: m, stream: stream, drain: drain, arena: held.region(), graphs: graphCache{capacity: capacity}}
	held.onRelease(r.graphs.clear)
	const statusBytes = 4
	var sizeBytes int
	for _, entry := range m.manifest.Entries {
		sizeBytes = max(sizeBytes, len(entry.Measured)*plan.MeasureBytes)
		for len(entry.Measured) > 0 && len(r.results) < len(entry.Outputs) {
			r.results = append(r.results, held.region())
		}
	}
	pinned, err := held.pinned(t, statusBytes+1+sizeBytes)
	if err != nil {
		return nil, err
	}
	clear(pinned)
	r.status, r.predicate, r.sizes = pinned[:statusBytes], pinned[statusBytes:][:1], pinned[statusBytes+1:]
	r.statusAddress, err = t.PinnedAddress(r.status)
	return r, err
}

// enqueue puts a run on a stream. It waits only to test a predicate, to measure or to grow the arena.
func (r *runner) enqueue(ctx context.Context, t driver.Thread, stream driver.Stream, args arguments) error {
	return r.inStages(ctx, t, stream, args, func(args arguments) ([]uint64, error) {
		run, err := r.runFor(t, args)
		if err != nil {
			return nil, err
		}
		return run.sizes, r.replay(ctx, t, stream, run)
	})
}

// stepwise takes a run through its segments without graphs, for queue to make their launches. It
// gets the schedule of each stage from scheduleOf.
func (r *runner) stepwise(ctx context.Context, t driver.Thread, args arguments, scheduleOf func(driver.Thread, arguments) (*schedule, error), queue func(*schedule, *segment) error) error {
	return r.inStages(ctx, t, r.stream, args, func(args arguments) ([]uint64, error) {
		s, err := scheduleOf(t, args)
		if err != nil {
			return nil, err
		}
		return s.sizes, r.follow(ctx, t, r.stream, s.flow, func(segment int) error { return queue(s, s.segments[segment]) })
	})
}

// replay leaves nothing queued if it fails.
func (r *runner) replay(ctx context.Context, t driver.Thread, stream driver.Stream, run *capturedRun) error {
	err := r.follow(ctx, t, stream, run.flow, func(segment int) error { return t.Replay(run.graphs[segment].handle, stream) })
	if err != nil {
		return cmp.Or(err, t.Synchronize(stream))
	}
	return nil
}

// follow calls queue for each segment that a run goes through, and tests predicates between them.
// A fault ends the run at the next test, since a predicate may then hold anything.
func (r *runner) follow(ctx context.Context, t driver.Thread, stream driver.Stream, flow []phase, queue func(segment int) error) error {
	_, err := flowWalker{queue, func(predicate uint64) (holds, goOn bool, err error) {
		err = cmp.Or(t.Download(r.predicate, predicate, stream), t.Synchronize(stream), ctx.Err())
		return r.predicate[0] != 0, err == nil && r.statusWord() == 0, err
	}}.walk(flow)
	return err
}

func (r *runner) statusWord() uint32 { return binary.LittleEndian.Uint32(r.status) }

// takeFault reads and clears the status word.
func (r *runner) takeFault() error {
	m, status := r.model.manifest, r.statusWord()
	if status == 0 {
		return nil
	}
	clear(r.status)
	if int(status) > len(m.Faults) {
		return fmt.Errorf("a kernel reported the unknown status %d", status)
	}
	fault := m.Faults[status-1]
	return &FaultError{m.Nodes[fault.Node].Name, m.Nodes[fault.Node].OpType, fault.Message}
}
