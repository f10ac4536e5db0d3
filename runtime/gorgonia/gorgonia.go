//go:build gorgonia

// Package gorgonia runs packages on a program's own gorgonia.org/cu context, streams and memory,
// without copies.
//
// It is built only with the tag "gorgonia". Package cu needs cgo and the CUDA 12 headers to compile,
// and ends any process that imports it on a machine without a GPU.
//
//	model, err := gorgonia.Load(ctx, pkg, cudaContext)
//	session, err := model.NewSession()
//	err = session.Enqueue(gorgonia.Stream(stream),
//		map[string]runtime.DeviceTensor{"x": gorgonia.Tensor(x, tensor.Float32, 8, 128)},
//		map[string]runtime.DeviceTensor{"y": gorgonia.Tensor(y, tensor.Float32, 8, 10)})
//	err = session.Wait()
package gorgonia

import (
	"context"
	"fmt"
	"strconv"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// Load puts the package in a context, which must outlive the model. For a cu.Ctx, pass its CUDAContext.
func Load(ctx context.Context, pkg *runtime.Package, cuda cu.CUContext) (*runtime.Model, error) {
	if pkg == nil {
		return nil, fmt.Errorf("%w: the package is nil", runtime.ErrInvalidInput)
	}
	// Package cu gives out the handle only as text.
	handle, err := strconv.ParseUint(cuda.String(), 0, 64)
	if err != nil {
		return nil, fmt.Errorf("reading the context's handle: %w", err)
	}
	return pkg.LoadIn(ctx, runtime.CUDAContext(handle))
}

// Stream returns the stream as Session.Enqueue takes it.
func Stream(stream cu.Stream) runtime.Stream { return runtime.Stream(unsafe.Pointer(stream.C())) }

// Tensor describes the dense, row-major tensor at data.
func Tensor(data cu.DevicePtr, dtype tensor.DType, shape ...int64) runtime.DeviceTensor {
	return runtime.DeviceTensor{DType: dtype, Shape: shape, Address: uint64(data)}
}
