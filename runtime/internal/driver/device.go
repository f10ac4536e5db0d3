package driver

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Device is one GPU.
type Device struct {
	Name                  string
	Major, Minor, SMCount int
	// SharedBytes is the most that a block can opt in to.
	SharedBytes int

	driver *Driver
	handle int32
}

// Values of CUdevice_attribute.
const (
	attributeSMCount     = 16
	attributeMajor       = 75
	attributeMinor       = 76
	attributeSharedBytes = 97
)

// DeviceCount returns the number of GPUs.
func (d *Driver) DeviceCount() (int, error) {
	var count int32
	err := d.call("cuDeviceGetCount", uintptr(unsafe.Pointer(&count)))
	return int(count), err
}

// Device describes the GPU with that ordinal, without creating a context on it.
func (d *Driver) Device(ordinal int) (*Device, error) {
	device := &Device{driver: d}
	if err := d.call("cuDeviceGet", uintptr(unsafe.Pointer(&device.handle)), uintptr(ordinal)); err != nil {
		return nil, err
	}
	var name [256]byte
	if err := d.call("cuDeviceGetName", uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(device.handle)); err != nil {
		return nil, err
	}
	device.Name = unix.ByteSliceToString(name[:])
	fields := map[uintptr]*int{
		attributeSMCount: &device.SMCount, attributeMajor: &device.Major, attributeMinor: &device.Minor, attributeSharedBytes: &device.SharedBytes,
	}
	for attribute, field := range fields {
		var err error
		if *field, err = d.attribute(device.handle, attribute); err != nil {
			return nil, err
		}
	}
	return device, nil
}

func (d *Driver) attribute(device int32, attribute uintptr) (int, error) {
	var value int32
	err := d.call("cuDeviceGetAttribute", uintptr(unsafe.Pointer(&value)), attribute, uintptr(device))
	return int(value), err
}
