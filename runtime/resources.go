package runtime

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// resources acquires driver objects and remembers how to release them, so that one call undoes a
// finished construction and a half-finished one alike.
type resources []func(driver.Thread) error

func (r *resources) onRelease(f func(driver.Thread) error) { *r = append(*r, f) }

// release frees everything, newest first, and returns the first failure.
func (r *resources) release(t driver.Thread) (err error) {
	for _, free := range slices.Backward(*r) {
		err = cmp.Or(err, free(t))
	}
	*r = nil
	return err
}

// hold arranges for a handle to be freed, unless acquiring it failed.
func hold[H any](r *resources, handle H, err error, free func(driver.Thread, H) error) (H, error) {
	if err == nil {
		r.onRelease(func(t driver.Thread) error { return free(t, handle) })
	}
	return handle, err
}

func (r *resources) stream(t driver.Thread) (driver.Stream, error) {
	stream, err := t.NewStream()
	return hold(r, stream, err, driver.Thread.DestroyStream)
}

func (r *resources) pinned(t driver.Thread, size int) ([]byte, error) {
	memory, err := t.AllocPinned(size)
	return hold(r, memory, err, driver.Thread.FreePinned)
}

func (r *resources) events(t driver.Thread, count int, timed bool) ([]driver.Event, error) {
	events := make([]driver.Event, count)
	for i := range events {
		event, err := t.NewEvent(timed)
		if events[i], err = hold(r, event, err, driver.Thread.DestroyEvent); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// region returns an empty region that is freed with the rest.
func (r *resources) region() *region {
	memory := new(region)
	r.onRelease(memory.free)
	return memory
}

// A region is device memory that grows on demand. An empty one has the address 0.
type region struct {
	address uint64
	size    int64
}

// reserve makes the region at least size bytes. If it has to grow, it moves and loses its contents.
func (r *region) reserve(t driver.Thread, size int64) error {
	if size <= r.size {
		return nil
	}
	// Headroom spares a sequence that grows by one each run from reallocating each time.
	size = max(size, r.size+r.size/4)
	if err := r.free(t); err != nil {
		return err
	}
	address, err := t.Alloc(size)
	if err != nil {
		return fmt.Errorf("allocating %d bytes on the device: %w", size, err)
	}
	*r = region{address, size}
	return nil
}

// grow is reserve for contents that must be kept. It waits for the stream.
func (r *region) grow(t driver.Thread, size int64, stream driver.Stream) error {
	var larger region
	if err := larger.reserve(t, max(size, r.size+r.size/4)); err != nil {
		return err
	}
	old := *r
	*r = larger
	return cmp.Or(t.Copy(r.address, old.address, old.size, stream), t.Synchronize(stream), old.free(t))
}

// place returns the port as a tensor in the region, which is grown to fit.
func (r *region) place(t driver.Thread, port *plan.Port, values []int64) (DeviceTensor, error) {
	err := r.reserve(t, port.Bytes(values))
	return DeviceTensor{port.Type(), plan.Select(values, port.Shape), r.address}, err
}

func (r *region) holds(address uint64) bool { return address-r.address < uint64(r.size) }

func (r *region) free(t driver.Thread) error {
	address := r.address
	if *r = (region{}); address == 0 {
		return nil
	}
	return t.Free(address)
}
