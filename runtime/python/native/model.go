//go:build cgo

package main

import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/aotpack/aotpack/runtime"
)

// A model is all that stands behind one aotpack.Model.
type model struct {
	*runtime.Model
	pkg      *runtime.Package
	session  *runtime.Session
	ordinal  int32
	hasState bool

	rows     int
	batching sync.Mutex
	batch    *runtime.Batch // made at the first use, since its caches are large
}

func (m *model) Close() error { return errors.Join(m.Model.Close(), m.pkg.Close()) }

// aotpack_load starts a task that gives the model's description.
//
//export aotpack_load
func aotpack_load(taskHandle, h handle, cPath, cDevice *C.char, rows int64) *C.char {
	path, device := C.GoString(cPath), C.GoString(cDevice)
	startTask(taskHandle, func(ctx context.Context, _ func(any)) (any, error) {
		pkg, err := runtime.Open(path)
		if err != nil {
			return nil, err
		}
		m := &model{pkg: pkg, rows: int(rows), hasState: len(pkg.Entries()[0].States()) > 0}
		if err := m.load(ctx, device); err != nil {
			return nil, cmp.Or(err, pkg.Close())
		}
		objects.Store(h, m)
		return m.describe(), nil
	})
	return nil
}

func (m *model) load(ctx context.Context, device string) (err error) {
	if g := m.pkg.Generation(); g != nil && (m.rows < 1 || m.rows > g.MaxRows) {
		return refuse("batch must be from 1 to %d for this package, not %d", g.MaxRows, m.rows)
	}
	if m.Model, err = m.pkg.Load(ctx, device); errors.Is(err, runtime.ErrNoDriver) {
		return fmt.Errorf(`%w; without a GPU, pass device="sim"`, err)
	} else if err != nil {
		return err
	}
	m.ordinal = ordinalOf(m.Device())
	if m.session, err = m.NewSession(); err != nil {
		return cmp.Or(err, m.Model.Close())
	}
	return nil
}

// aotpack_swap_weights starts a task.
//
//export aotpack_swap_weights
func aotpack_swap_weights(taskHandle, h handle, path *C.char) *C.char {
	return with(h, func(m *model) (any, error) {
		pkg, err := runtime.Open(C.GoString(path))
		if err != nil {
			return nil, err
		}
		startTask(taskHandle, func(ctx context.Context, _ func(any)) (any, error) {
			return nil, cmp.Or(m.SwapWeights(ctx, pkg), pkg.Close())
		})
		return nil, nil
	})
}

//export aotpack_wait
func aotpack_wait(h handle) *C.char {
	return with(h, func(m *model) (any, error) { return nil, m.session.Wait() })
}

//export aotpack_output_shapes
func aotpack_output_shapes(h handle, entryName, inputShapes *C.char) *C.char {
	return with(h, func(m *model) (any, error) {
		var shapes map[string][]int64
		entry, err := m.pkg.Entry(C.GoString(entryName))
		if err = cmp.Or(err, decode(inputShapes, &shapes)); err != nil {
			return nil, err
		}
		return entry.OutputShapes(shapes)
	})
}
