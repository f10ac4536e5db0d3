package runtime

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/embed"
	"github.com/aotpack/aotpack/runtime/internal/driver"
	"github.com/aotpack/aotpack/runtime/sim"
)

// A Device describes a GPU or the simulator.
type Device struct {
	// ID is what Package.Load takes: "cuda:0" or "sim:sm_80".
	ID string
	// Name is the driver's name for it: "NVIDIA H100 80GB HBM3".
	Name string
	// Major and Minor are its compute capability.
	Major, Minor    int
	Multiprocessors int
	// DriverVersion is the newest CUDA version that the driver supports: "13.0".
	DriverVersion string
	// Simulator is set if kernels run on the host. That checks their results, and says nothing of
	// their speed or of asynchronous ordering.
	Simulator bool
}

// String returns the ID and the name.
func (d Device) String() string { return fmt.Sprintf("%s (%s)", d.ID, d.Name) }

// Devices lists the machine's GPUs. If there is none, the error says why.
func Devices() ([]Device, error) {
	d, count, err := openDriver()
	if err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for ordinal := range devices {
		t, err := newTarget(d, ordinal)
		if err != nil {
			return nil, err
		}
		devices[ordinal] = t.Device
	}
	return devices, nil
}

// driverLibrary is a variable for the sake of tests.
var driverLibrary = driver.Library

// openDriver returns a driver that has at least one device, and how many it has.
func openDriver() (d *driver.Driver, count int, err error) {
	if d, err = driver.Open(driverLibrary); err == nil {
		count, err = d.DeviceCount()
	}
	if driver.HasCode(err, driver.CodeNoDevice) || err == nil && count == 0 {
		err = withKind(ErrNoDevice, errors.New("the NVIDIA driver is installed but finds no GPU"))
	}
	return d, count, err
}

// A target is a device and the architecture of the kernels to load on it.
type target struct {
	Device
	driver *driver.Driver
	handle *driver.Device
	arch   embed.Arch
}

func newTarget(d *driver.Driver, ordinal int) (*target, error) {
	handle, err := d.Device(ordinal)
	if err != nil {
		return nil, err
	}
	return &target{driver: d, handle: handle, Device: Device{
		ID: fmt.Sprintf("cuda:%d", ordinal), Name: handle.Name, Major: handle.Major, Minor: handle.Minor,
		Multiprocessors: handle.SMCount, DriverVersion: d.Version.String(),
		// The simulator can also stand in for libcuda.so.1 itself.
		Simulator: strings.Contains(strings.ToLower(handle.Name), "simulator"),
	}}, nil
}

func (p *Package) findTarget(ctx context.Context, id string) (*target, error) {
	kind, which, _ := strings.Cut(id, ":")
	if kind == "sim" {
		return p.simulatedTarget(ctx, which)
	}
	ordinal, err := strconv.ParseUint(which, 10, 16)
	if id != "cuda" && (kind != "cuda" || err != nil) {
		return nil, invalidInput(fmt.Errorf("unknown device %q; write cuda:N, sim or sim:ARCH", id))
	}
	return p.gpuTarget(int(ordinal))
}

func (p *Package) gpuTarget(ordinal int) (*target, error) {
	d, count, err := openDriver()
	if err != nil {
		return nil, err
	}
	if ordinal >= count {
		return nil, withKind(ErrNoDevice, fmt.Errorf("there is no cuda:%d; the last GPU is cuda:%d", ordinal, count-1))
	}
	t, err := newTarget(d, ordinal)
	if err != nil {
		return nil, err
	}
	device := embed.Device{Major: t.Major, Minor: t.Minor, Driver: d.Version, SharedBytes: t.handle.SharedBytes}
	arch, err := device.Pick(p.manifest.Architectures, func(arch string) embed.Needs { return embed.NeedsOf(p.manifest, arch, p.files.read) })
	if _, tooOld := errors.AsType[*embed.OldDriverError](err); tooOld {
		return nil, fmt.Errorf("%w: %w", ErrOldDriver, err)
	} else if err != nil {
		return nil, withKind(ErrArchitecture, fmt.Errorf("%v: %w", t.Device, err))
	}
	t.arch, err = embed.ParseArch(arch)
	return t, err
}

func (p *Package) simulatedTarget(ctx context.Context, arch string) (*target, error) {
	// The simulator reads the kernels' sources and images for itself.
	for _, file := range p.manifest.Files {
		if strings.HasPrefix(file.Path, "kernels/") {
			if err := p.files.verify(file.Path); err != nil {
				return nil, err
			}
		}
	}
	simulated, err := sim.Prepare(ctx, p.files.fsys, p.manifest, arch)
	if err != nil {
		return nil, err
	}
	d, err := driver.Open(simulated.Library)
	if err != nil {
		return nil, err
	}
	t, err := newTarget(d, 0)
	if err != nil {
		return nil, err
	}
	t.ID = "sim:" + simulated.Architecture
	t.arch, err = embed.ParseArch(simulated.Architecture)
	return t, err
}
