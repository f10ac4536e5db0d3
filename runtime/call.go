package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A Call runs one entry of a model, in a session and on a state. Its methods are the session's, which
// stand for those of Call("", nil).
type Call struct {
	session *Session
	name    string
	state   *State
}

// Call chooses an entry by name, or the first if that is empty, and the state that it runs on, which
// may be nil if the package has none. A wrong choice is reported by the run.
func (s *Session) Call(entry string, state *State) Call { return Call{s, entry, state} }

// Run is like Session.Run.
func (c Call) Run(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	var outputs map[string]*tensor.Tensor
	s := c.session
	err := c.onHostTensors(ctx, inputs, func(t driver.Thread, args arguments) (err error) {
		if err := s.runner.enqueue(ctx, t, s.stream, args); err != nil {
			return err
		}
		outputs, err = s.collect(t, args)
		return err
	})
	if err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunDevice is like Session.RunDevice.
func (c Call) RunDevice(ctx context.Context, inputs, outputs map[string]DeviceTensor) error {
	return c.andWait(ctx, func(t driver.Thread, entry *plan.Entry) error {
		return c.enqueueNamed(ctx, t, c.session.stream, entry, inputs, outputs)
	})
}

// Enqueue is like Session.Enqueue. It also blocks when the state takes its shapes.
func (c Call) Enqueue(stream Stream, inputs, outputs map[string]DeviceTensor) error {
	return c.do(func(t driver.Thread, entry *plan.Entry) error {
		stream := driver.Stream(stream)
		if capturing, err := t.IsCapturing(stream); capturing || err != nil {
			return cmp.Or(err, ErrCapturing)
		}
		id, err := t.Identify(stream)
		if err != nil {
			return err
		}
		if err := c.each(func(user *child) error { return user.orderAfterPending(t, stream, id) }); err != nil {
			return err
		}
		if err := c.enqueueNamed(context.Background(), t, stream, entry, inputs, outputs); err != nil {
			return err
		}
		if err := c.each(func(user *child) error { return user.markPending(t, stream, id) }); err != nil {
			return cmp.Or(err, t.Synchronize(stream)) // or nothing would keep the run's memory alive
		}
		return nil
	})
}

// each calls f for the session and then the state, whose memory a run uses.
func (c Call) each(f func(*child) error) error {
	if err := f(&c.session.child); err != nil || c.state == nil {
		return err
	}
	return f(&c.state.child)
}

// do calls f once it has the state and the session to itself.
func (c Call) do(f func(driver.Thread, *plan.Entry) error) error {
	if c.state != nil {
		c.state.mu.Lock()
		defer c.state.mu.Unlock()
	}
	return c.session.do(func(t driver.Thread) error {
		entry, err := findEntry(c.session.model.manifest, c.name)
		switch {
		case err != nil:
			return err
		case c.state == nil && len(entry.States) > 0:
			return invalidInput(fmt.Errorf("entry %q has state: make one with Model.NewState, and run through Session.Call", entry.Name))
		case c.state != nil && c.state.model != c.session.model:
			return invalidInput(errors.New("the state belongs to another model"))
		case c.state != nil && c.state.closed:
			return ErrClosed
		}
		return f(t, entry)
	})
}

// andWait lets queue put work on the session's stream. Even if queue fails, the stream is left idle
// and the status word clear.
func (c Call) andWait(ctx context.Context, queue func(driver.Thread, *plan.Entry) error) error {
	return c.do(func(t driver.Thread, entry *plan.Entry) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.each(func(user *child) error { return user.awaitPending(t) }); err != nil {
			return err
		}
		return cmp.Or(queue(t, entry), t.Synchronize(c.session.stream), c.session.runner.takeFault())
	})
}

// onHostTensors is like andWait, and first queues the upload of the inputs.
func (c Call) onHostTensors(ctx context.Context, inputs map[string]*tensor.Tensor, queue func(driver.Thread, arguments) error) error {
	return c.andWait(ctx, func(t driver.Thread, entry *plan.Entry) error {
		args, err := c.session.stage(t, entry, inputs)
		if err != nil {
			return err
		}
		if args.states, err = c.state.tensorsFor(t, args); err != nil {
			return err
		}
		return queue(t, args)
	})
}

func (c Call) enqueueNamed(ctx context.Context, t driver.Thread, stream driver.Stream, entry *plan.Entry, inputs, outputs map[string]DeviceTensor) error {
	args, err := arrange(entry, plan.WithSeed(entry, inputs, c.session.defaultSeed), outputs)
	if err != nil {
		return invalidInput(err)
	}
	if err := checkFixedInputs(t, stream, entry, inputs); err != nil {
		return err
	}
	if args.states, err = c.state.tensorsFor(t, args); err != nil {
		return err
	}
	needs := entry.Needs()
	if needs != nil && outputs == nil {
		return nilArgument("the map of outputs")
	}
	err = c.session.runner.enqueue(ctx, t, stream, args)
	for i, port := range entry.Outputs {
		if needs.Of(port.Shape...) > 0 {
			outputs[port.Name] = args.outputs[i]
		}
	}
	return err
}
