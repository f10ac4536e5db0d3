package driver

import "unsafe"

// Alloc returns the address of size bytes of device memory, aligned to 256. Size must be positive.
func (t Thread) Alloc(size int64) (address uint64, err error) {
	err = t.driver.call("cuMemAlloc_v2", uintptr(unsafe.Pointer(&address)), uintptr(size))
	return address, err
}

// Free releases memory from Alloc.
func (t Thread) Free(address uint64) error { return t.driver.call("cuMemFree_v2", uintptr(address)) }

// AllocPinned returns page-locked host memory that the device can address. Size must be positive.
func (t Thread) AllocPinned(size int) ([]byte, error) {
	const deviceMap = 2
	var memory *byte
	if err := t.driver.call("cuMemHostAlloc", uintptr(unsafe.Pointer(&memory)), uintptr(size), deviceMap); err != nil {
		return nil, err
	}
	return unsafe.Slice(memory, size), nil
}

// FreePinned releases memory from AllocPinned.
func (t Thread) FreePinned(memory []byte) error {
	return t.driver.call("cuMemFreeHost", uintptr(unsafe.Pointer(&memory[0])))
}

// PinnedAddress returns the address at which kernels see memory from AllocPinned.
func (t Thread) PinnedAddress(memory []byte) (address uint64, err error) {
	err = t.driver.call("cuMemHostGetDevicePointer_v2", uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&memory[0])), 0)
	return address, err
}

// Upload queues a copy to the device. The driver reads Go memory before it returns, and pinned
// memory when the stream reaches the copy.
func (t Thread) Upload(to uint64, from []byte, stream Stream) error {
	if len(from) == 0 {
		return nil
	}
	return t.driver.call("cuMemcpyHtoDAsync_v2", uintptr(to), uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)), uintptr(stream))
}

// Download queues a copy from the device, which is complete once the stream has been synchronised.
func (t Thread) Download(to []byte, from uint64, stream Stream) error {
	if len(to) == 0 {
		return nil
	}
	return t.driver.call("cuMemcpyDtoHAsync_v2", uintptr(unsafe.Pointer(&to[0])), uintptr(from), uintptr(len(to)), uintptr(stream))
}

// Copy queues a copy within the device.
func (t Thread) Copy(to, from uint64, size int64, stream Stream) error {
	if size == 0 {
		return nil
	}
	return t.driver.call("cuMemcpyDtoDAsync_v2", uintptr(to), uintptr(from), uintptr(size), uintptr(stream))
}

// Zero queues the clearing of device memory.
func (t Thread) Zero(address uint64, size int64, stream Stream) error {
	if size == 0 {
		return nil
	}
	return t.driver.call("cuMemsetD8Async", uintptr(address), 0, uintptr(size), uintptr(stream))
}
