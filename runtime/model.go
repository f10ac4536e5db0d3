package runtime

import (
	"cmp"
	"context"
	"errors"
	goruntime "runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A Model is a package's kernels and weights on one device. Any number of sessions share it.
type Model struct {
	manifest *plan.Manifest
	target   *target
	context  *driver.Context
	kernels  []kernel      // by the manifest's index; only those that the architecture launches are loaded
	copies   driver.Stream // for weights and buffers
	held     resources
	children sync.Map   // of *child
	swapping sync.Mutex // admits one swap at a time

	mu      sync.RWMutex // held for reading by all work on the device
	weights *deviceWeights
	swaps   uint64 // how often weights has changed
	closed  bool
}

// Load puts the package on a device, which is one of:
//
//	cuda:N    the Nth GPU, with the best kernels that the package has for it; "cuda" is cuda:0
//	sim       the simulator, with the newest kernels that it can run; it needs a C++ compiler
//	sim:ARCH  the simulator, with the kernels for one architecture, such as sm_80
//
// The kernels and weights are compared with the manifest before Load returns.
func (p *Package) Load(ctx context.Context, device string) (model *Model, err error) {
	err = p.whileOpen(func() error {
		target, err := p.findTarget(ctx, device)
		if err != nil {
			return err
		}
		primary, err := target.handle.Retain()
		if err == nil {
			model, err = p.load(ctx, target, primary)
		}
		return err
	})
	return model, err
}

// A CUDAContext is a CUcontext.
type CUDAContext uintptr

// LoadIn is like Load, but works in a context that the program has made, and so on its device.
// The context must outlive the model.
func (p *Package) LoadIn(ctx context.Context, cuda CUDAContext) (model *Model, err error) {
	if cuda == 0 {
		return nil, invalidInput(errors.New("the CUDA context is null"))
	}
	err = p.whileOpen(func() error {
		d, _, err := openDriver()
		if err != nil {
			return err
		}
		borrowed, ordinal, err := d.Borrow(uintptr(cuda))
		if err != nil {
			return err
		}
		target, err := p.gpuTarget(ordinal)
		if err == nil {
			model, err = p.load(ctx, target, borrowed)
		}
		return err
	})
	return model, err
}

// load takes over the reference to cuda.
func (p *Package) load(ctx context.Context, target *target, cuda *driver.Context) (*Model, error) {
	m := &Model{manifest: p.manifest, target: target, context: cuda, kernels: make([]kernel, len(p.manifest.Kernels))}
	m.held.onRelease(m.unloadKernels)
	err := m.do(func(t driver.Thread) (err error) {
		m.copies, err = m.held.stream(t)
		return err
	})
	if err == nil {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return m.loadKernels(ctx, p.files) })
		group.Go(func() (err error) {
			m.weights, err = m.loadWeights(ctx, p)
			return err
		})
		err = group.Wait()
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, cmp.Or(err, m.Close())
	}
	return m, nil
}

// loaders returns how many goroutines share a step of loading. A few saturate the bus.
func loaders() int { return min(goruntime.GOMAXPROCS(0), 8) }

// Device describes the device that the model is on.
func (m *Model) Device() Device { return m.target.Device }

// Architecture returns which of the package's architectures was loaded.
func (m *Model) Architecture() string { return m.target.arch.String() }

// Close waits for runs in progress, and then frees the model with all that was made from it.
func (m *Model) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return ErrClosed
	}
	err := m.context.Do(func(t driver.Thread) error {
		m.closed = true
		err := m.awaitEnqueued(t)
		for c := range m.children.Range {
			err = cmp.Or(err, c.(*child).release(t))
		}
		return cmp.Or(err, m.held.release(t))
	})
	if !m.closed {
		return err // Nothing has been freed, and Close may be called again.
	}
	return cmp.Or(err, m.context.Release())
}

// awaitEnqueued waits for the runs that outlast their calls. With mu locked, there are no others.
func (m *Model) awaitEnqueued(t driver.Thread) (err error) {
	for c := range m.children.Range {
		if event := c.(*child).enqueued; event != 0 {
			err = cmp.Or(err, t.Await(event))
		}
	}
	return err
}

// do calls f in the model's context unless the model is closed. It holds off Close and a swap of
// weights until f returns, so f must not call it again.
func (m *Model) do(f func(driver.Thread) error) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.closed {
		return ErrClosed
	}
	return m.context.Do(f)
}
