package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A Step is a launch that has ended.
type Step struct {
	Kernel string
	// Err is a *FaultError, or the driver's error if the kernel could not start or did not end.
	Err error
	// Read copies a buffer from the device, until the step's visit returns. Buffers are numbered as
	// in the manifest's variant, which `aotpack inspect --plan` prints.
	Read func(buffer int) ([]byte, error)
	// Measured has the sizes that depend on data, as far as the run has learnt them.
	Measured []int64
}

// Trace runs the model one launch at a time, for debugging. After each it calls visit, which must
// not use the session or close its model, and goes on if that returns true and the launch did not fail.
func (s *Session) Trace(ctx context.Context, inputs map[string]*tensor.Tensor, visit func(Step) bool) error {
	return s.Call("", nil).Trace(ctx, inputs, visit)
}

var errTraceEnded = errors.New("the trace has ended")

// Trace is like Session.Trace. It changes the state as a run does, and visit must not use the state.
func (c Call) Trace(ctx context.Context, inputs map[string]*tensor.Tensor, visit func(Step) bool) error {
	if visit == nil {
		return nilArgument("visit")
	}
	var failed, ended bool
	defer func() { ended = true }()
	s := c.session
	err := c.onHostTensors(ctx, inputs, func(t driver.Thread, args arguments) error {
		var latest *schedule
		read := func(buffer int) ([]byte, error) {
			if ended {
				return nil, invalidInput(errors.New("a step cannot be read once its trace has ended"))
			}
			return s.readBuffer(t, latest, buffer)
		}
		err := s.runner.stepwise(ctx, t, args, s.runner.schedule, func(schedule *schedule, segment *segment) error {
			latest = schedule
			for _, l := range segment.launches {
				if err := ctx.Err(); err != nil {
					return err
				}
				err := cmp.Or(l.alone(t, s.stream), t.Synchronize(s.stream), s.runner.takeFault())
				if failed = err != nil; !visit(Step{l.Name, err, read, slices.Clone(schedule.measured)}) || failed {
					return errTraceEnded
				}
			}
			return nil
		})
		if errors.Is(err, errTraceEnded) {
			return nil
		}
		return err
	})
	if failed {
		return nil // A driver may repeat the error that visit was given on every later call.
	}
	return err
}

func (s *Session) readBuffer(t driver.Thread, schedule *schedule, buffer int) ([]byte, error) {
	if buffer < 0 || buffer >= len(schedule.buffers) {
		return nil, invalidInput(fmt.Errorf("there is no buffer %d", buffer))
	}
	touches := func(stage plan.Stage) bool { return slices.Contains(stage.Buffers(), uint32(buffer)) }
	if stages := schedule.variant.Stages(); len(stages) > 1 && !slices.ContainsFunc(stages[:schedule.index+1], touches) {
		return nil, invalidInput(fmt.Errorf("buffer %d has no memory yet", buffer))
	}
	data := make([]byte, schedule.values[schedule.variant.Buffers[buffer].Bytes])
	return data, cmp.Or(t.Download(data, schedule.buffers[buffer], s.stream), t.Synchronize(s.stream))
}
