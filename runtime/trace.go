package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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
}

// Trace runs the model one launch at a time, for debugging. After each it calls visit, which must
// not use the session or close its model, and goes on if that returns true and the launch did not fail.
func (s *Session) Trace(ctx context.Context, inputs map[string]*tensor.Tensor, visit func(Step) bool) error {
	if visit == nil {
		return nilArgument("visit")
	}
	var failed, ended bool
	defer func() { ended = true }()
	err := s.runAndWait(ctx, func(t driver.Thread) error {
		args, err := s.stage(t, inputs)
		if err != nil {
			return err
		}
		schedule, err := s.schedule(t, args)
		if err != nil {
			return err
		}
		read := func(buffer int) ([]byte, error) {
			if ended {
				return nil, invalidInput(errors.New("a step cannot be read once its trace has ended"))
			}
			return s.readBuffer(t, schedule, buffer)
		}
		for _, launch := range schedule.launches {
			if err := ctx.Err(); err != nil {
				return err
			}
			launch.Programmatic = false
			err := cmp.Or(t.Launch(&launch, s.stream), t.Synchronize(s.stream), s.takeFault())
			if failed = err != nil; !visit(Step{launch.Name, err, read}) || failed {
				break
			}
		}
		return nil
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
	data := make([]byte, schedule.values[schedule.variant.Buffers[buffer].Bytes])
	return data, cmp.Or(t.Download(data, schedule.buffers[buffer], s.stream), t.Synchronize(s.stream))
}
