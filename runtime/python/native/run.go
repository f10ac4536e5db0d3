//go:build cgo

package main

// #include "native.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// call takes the handle 0 for no state.
func (m *model) call(entry string, stateHandle handle) (_ runtime.Call, err error) {
	var state *runtime.State
	if stateHandle != 0 {
		state, err = lookUp[*runtime.State](stateHandle)
	} else if m.hasState {
		err = refuse("the model has state: make one with new_state(), and pass it as state")
	}
	return m.session.Call(entry, state), err
}

// aotpack_run runs an entry that does not wait, on the calling thread. If the stream is capturing it
// does nothing, and gives true.
//
//export aotpack_run
func aotpack_run(h, stateHandle handle, s *C.Signature, tensors **C.DLTensor, stream int64) *C.char {
	return with(h, func(m *model) (any, error) {
		call, err := m.call(C.GoString(s.entry), stateHandle)
		if err != nil {
			return nil, err
		}
		if stream == C.ON_HOST {
			_, err = runOnHost(context.Background(), call, s, tensors)
		} else if _, err = m.enqueue(call, s, tensors, stream); errors.Is(err, runtime.ErrCapturing) {
			return true, nil
		}
		return nil, err
	})
}

// aotpack_run_waiting starts a task that runs any entry. The outputs that the signature leaves out
// become results, and the task gives their description.
//
//export aotpack_run_waiting
func aotpack_run_waiting(taskHandle, resultsHandle, h, stateHandle handle, s *C.Signature, tensors **C.DLTensor, stream int64) *C.char {
	return with(h, func(m *model) (any, error) {
		call, err := m.call(C.GoString(s.entry), stateHandle)
		if err != nil {
			return nil, err
		}
		if stream == C.ON_HOST {
			startTask(taskHandle, func(ctx context.Context, _ func(any)) (any, error) {
				rest, err := runOnHost(ctx, call, s, tensors)
				return hostResults(rest).store(resultsHandle), err
			})
			return nil, nil
		}
		// A stream's handle may mean another stream on another thread, so this one queues the run.
		outputs, err := m.enqueue(call, s, tensors, stream)
		if errors.Is(err, runtime.ErrCapturing) {
			_, err = m.capture(call, s, tensors, stream, 0) // which says why it cannot
		}
		if err != nil {
			return nil, err
		}
		startTask(taskHandle, func(context.Context, func(any)) (any, error) {
			return m.deviceResults(outputs, runtime.Stream(stream)).store(resultsHandle), m.session.Wait()
		})
		return nil, nil
	})
}

// runOnHost fills the signature's outputs, and returns the others.
func runOnHost(ctx context.Context, call runtime.Call, s *C.Signature, tensors **C.DLTensor) (map[string]*tensor.Tensor, error) {
	inputs, given, err := named(s, tensors, onHost)
	if err != nil {
		return nil, err
	}
	outputs, err := call.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	for name, to := range given {
		if err := fill(to, outputs[name]); err != nil {
			return nil, refuse("output %q %w", name, err)
		}
		delete(outputs, name)
	}
	return outputs, nil
}

func fill(to, from *tensor.Tensor) error {
	if to.DType != from.DType || !slices.Equal(to.Shape, from.Shape) {
		return fmt.Errorf("must be %v%v, not %v%v", from.DType, from.Shape, to.DType, to.Shape)
	}
	copy(to.Data, from.Data)
	return nil
}

func (m *model) enqueue(call runtime.Call, s *C.Signature, tensors **C.DLTensor, stream int64) (map[string]runtime.DeviceTensor, error) {
	inputs, outputs, err := named(s, tensors, m.onDevice)
	if err != nil {
		return nil, err
	}
	return outputs, call.Enqueue(runtime.Stream(stream), inputs, outputs)
}

// aotpack_capture adds a run to the stream's capture. If the run needs a workspace and that is 0, it
// does nothing, and gives the bytes to allocate.
//
//export aotpack_capture
func aotpack_capture(h, stateHandle handle, s *C.Signature, tensors **C.DLTensor, stream int64, workspace uint64) *C.char {
	return with(h, func(m *model) (any, error) {
		call, err := m.call(C.GoString(s.entry), stateHandle)
		if err != nil {
			return nil, err
		}
		return m.capture(call, s, tensors, stream, workspace)
	})
}

var errNoWorkspace = errors.New("the run needs a workspace")

func (m *model) capture(call runtime.Call, s *C.Signature, tensors **C.DLTensor, stream int64, workspace uint64) (lacking int64, err error) {
	inputs, outputs, err := named(s, tensors, m.onDevice)
	if err != nil {
		return 0, err
	}
	err = call.Capture(runtime.Stream(stream), inputs, outputs, func(bytes int64) (uint64, error) {
		if workspace == 0 {
			lacking = bytes
			return 0, errNoWorkspace
		}
		return workspace, nil
	})
	if errors.Is(err, errNoWorkspace) {
		return lacking, nil
	}
	return 0, err
}
