//go:build gorgonia

package gorgonia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// Validate is like Model.Validate for a model of pkg, but runs on the program's stream, with memory
// from package cu. As for cu's own functions, the model's context must be current on the thread.
func Validate(ctx context.Context, pkg *runtime.Package, model *runtime.Model, stream cu.Stream,
	samples ...runtime.Sample,
) (report *runtime.Report, err error) {
	if pkg == nil || model == nil {
		return nil, fmt.Errorf("%w: the package or the model is nil", runtime.ErrInvalidInput)
	}
	if len(samples) == 0 {
		if samples, err = pkg.Samples(); err != nil {
			return nil, err
		}
	}
	if len(samples) == 0 {
		return nil, errors.New("the package has no samples, and none was given")
	}
	session, err := model.NewSession()
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, session.Close()) }()
	state, err := model.NewState()
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, state.Close()) }()
	report = &runtime.Report{Device: model.Device(), Architecture: model.Architecture()}
	for _, sample := range samples {
		outputs, err := run(pkg, session, state, stream, sample)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, fmt.Errorf("sample %q: %w", sample.Name, err)
		}
		results, err := pkg.Compare(sample, outputs)
		if err != nil {
			return nil, err
		}
		report.Results = append(report.Results, results...)
	}
	return report, nil
}

func run(pkg *runtime.Package, session *runtime.Session, state *runtime.State, stream cu.Stream, sample runtime.Sample) (outputs hostTensors, err error) {
	entry, err := pkg.Entry(sample.Entry)
	if err != nil {
		return nil, err
	}
	if outputs, err = emptyOutputs(entry, sample.Inputs); err != nil {
		return nil, err
	}
	in, out := deviceTensors{}, deviceTensors{}
	defer func() { err = cmp.Or(err, stream.Synchronize(), in.free(), out.free()) }()
	if err := cmp.Or(in.upload(sample.Inputs, stream), out.upload(outputs, stream)); err != nil {
		return nil, err
	}
	results := maps.Clone(out) // The session adds those that it owns.
	if err := cmp.Or(session.Call(sample.Entry, state).Enqueue(Stream(stream), in, results), session.Wait()); err != nil {
		return nil, err
	}
	for name, t := range results {
		if outputs[name] == nil {
			outputs[name] = tensor.New(t.DType, t.Shape...)
		}
	}
	return outputs, results.download(outputs)
}

func emptyOutputs(entry runtime.Entry, inputs hostTensors) (hostTensors, error) {
	shapes := map[string][]int64{}
	for name, t := range inputs {
		if t == nil {
			return nil, fmt.Errorf("%w: input %q is nil", runtime.ErrInvalidInput, name)
		}
		if err := t.Check(); err != nil {
			return nil, fmt.Errorf("%w: input %q: %w", runtime.ErrInvalidInput, name, err)
		}
		shapes[name] = t.Shape
	}
	shapes, err := entry.OutputShapes(shapes)
	if err != nil {
		return nil, err
	}
	outputs := hostTensors{}
	for _, port := range entry.Outputs() {
		if !slices.Contains(shapes[port.Name], -1) {
			outputs[port.Name] = tensor.New(port.DType, shapes[port.Name]...)
		}
	}
	return outputs, nil
}

type (
	hostTensors   = map[string]*tensor.Tensor
	deviceTensors map[string]runtime.DeviceTensor
)

func (d deviceTensors) upload(from hostTensors, stream cu.Stream) error {
	for name, t := range from {
		size := int64(len(t.Data))
		data, err := cu.MemAlloc(max(size, 1))
		if err != nil {
			return err
		}
		if d[name] = Tensor(data, t.DType, t.Shape...); size == 0 {
			continue
		}
		if err := cu.MemcpyHtoDAsync(data, unsafe.Pointer(&t.Data[0]), size, stream); err != nil {
			return err
		}
	}
	return nil
}

func (d deviceTensors) download(to hostTensors) (err error) {
	for name, t := range to {
		if len(t.Data) > 0 {
			err = cmp.Or(err, cu.MemcpyDtoH(unsafe.Pointer(&t.Data[0]), cu.DevicePtr(d[name].Address), int64(len(t.Data))))
		}
	}
	return err
}

func (d deviceTensors) free() (err error) {
	for _, t := range d {
		err = cmp.Or(err, cu.MemFree(cu.DevicePtr(t.Address)))
	}
	return err
}
