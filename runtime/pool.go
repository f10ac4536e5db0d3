package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/aotpack/aotpack/aot/tensor"
)

// PoolOptions configure a Pool. The zero value is ready to use.
type PoolOptions struct {
	// Devices lists where to load the package, as for Package.Load. Empty means every GPU.
	Devices []string
	// SessionsPerDevice is how many runs a device may have under way. Each session has its own
	// workspace. Zero means 4, and the most is 65,536.
	SessionsPerDevice int
}

const maxSessionsPerDevice = 1 << 16

// A Pool runs a package for any number of goroutines, on one or more devices.
// Callers wait their turn for a session, so a device that is faster takes more of the runs.
type Pool struct {
	models []*Model
	idle   chan *Session
}

// NewPool loads the package on each device. The options may be nil.
func (p *Package) NewPool(ctx context.Context, options *PoolOptions) (*Pool, error) {
	o, err := cmp.Or(options, &PoolOptions{}).resolved()
	if err != nil {
		return nil, err
	}
	pool := &Pool{models: make([]*Model, len(o.Devices)), idle: make(chan *Session, len(o.Devices)*o.SessionsPerDevice)}
	group, ctx := errgroup.WithContext(ctx)
	for i, device := range o.Devices {
		group.Go(func() (err error) {
			pool.models[i], err = p.Load(ctx, device)
			return err
		})
	}
	err = group.Wait()
	// Devices alternate in the queue, so that a few callers spread over all of them.
	for i := 0; i < cap(pool.idle) && err == nil; i++ {
		var session *Session
		session, err = pool.models[i%len(pool.models)].NewSession()
		pool.idle <- session
	}
	if err != nil {
		return nil, cmp.Or(err, pool.Close())
	}
	return pool, nil
}

func (o PoolOptions) resolved() (PoolOptions, error) {
	if o.SessionsPerDevice = cmp.Or(o.SessionsPerDevice, 4); o.SessionsPerDevice < 0 || o.SessionsPerDevice > maxSessionsPerDevice {
		return o, invalidInput(fmt.Errorf("a pool cannot have %d sessions on a device", o.SessionsPerDevice))
	}
	if len(o.Devices) > 0 {
		return o, nil
	}
	devices, err := Devices()
	o.Devices = make([]string, len(devices))
	for i, device := range devices {
		o.Devices[i] = device.ID
	}
	return o, err
}

// Run is like Session.Run. It first waits for a session to be free, or for ctx to end.
func (p *Pool) Run(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	return p.RunEntry(ctx, "", inputs)
}

// RunEntry is like Run for the entry of that name. A state lives on one device, so a package that
// has one needs a Session.
func (p *Pool) RunEntry(ctx context.Context, entry string, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	select {
	case session := <-p.idle:
		defer func() { p.idle <- session }()
		return session.Call(entry, nil).Run(ctx, inputs)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// SwapWeights is like Model.SwapWeights. All devices change at one instant, or none does.
func (p *Pool) SwapWeights(ctx context.Context, from *Package) error {
	return swapWeights(ctx, from, p.models...)
}

// Devices describes the devices that the pool uses.
func (p *Pool) Devices() []Device {
	devices := make([]Device, len(p.models))
	for i, m := range p.models {
		devices[i] = m.Device()
	}
	return devices
}

// Close waits for runs in progress and frees the pool. Callers that still wait get ErrClosed.
func (p *Pool) Close() error {
	var errs []error
	for _, m := range p.models {
		if m != nil {
			errs = append(errs, m.Close())
		}
	}
	return errors.Join(errs...)
}
