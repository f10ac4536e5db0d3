package embed

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
)

// Needs are what an architecture's kernels ask of a device, beyond its compute capability.
type Needs struct {
	Driver Version
	// SharedBytes is the most that a block takes, static and dynamic, at any shape.
	SharedBytes int
}

// RecordNeeds completes each image's entry with what the image itself says. It leaves m.PlanSha256
// as it is, since it changes no computation.
func RecordNeeds(m *plan.Manifest, files map[string][]byte) error {
	for _, k := range m.Kernels {
		for _, image := range k.Images {
			needs, err := measure(k, image, files[image.Path])
			if err != nil {
				return fmt.Errorf("%s: %w", image.Path, err)
			}
			image.MinDriver, image.StaticSharedBytes = uint32(needs.Driver), uint32(needs.SharedBytes)
		}
	}
	return nil
}

// NeedsOf returns the needs of one of a checked manifest's architectures. It calls read only for
// images whose needs are not recorded.
func NeedsOf(m *plan.Manifest, name string, read func(path string) ([]byte, error)) Needs {
	arch, _ := ParseArch(name)
	total := Needs{Driver: arch.firstDriver()}
	dynamic := m.DynamicSharedBytes(name)
	for i, k := range m.Kernels {
		if image := k.ImageFor(name); image != nil {
			needs := imageNeeds(m, k, image, read)
			total.Driver = max(total.Driver, needs.Driver)
			// The compiler has proved the architecture's limit, by better means than the plan's ranges.
			total.SharedBytes = max(total.SharedBytes, needs.SharedBytes+min(dynamic[i], arch.SharedBytes()))
		}
	}
	return total
}

func imageNeeds(m *plan.Manifest, k *plan.Kernel, image *plan.Image, read func(string) ([]byte, error)) Needs {
	if image.MinDriver != 0 {
		return Needs{Version(image.MinDriver), int(image.StaticSharedBytes)}
	}
	if contents, err := read(image.Path); err == nil {
		if needs, err := measure(k, image, contents); err == nil {
			return needs
		}
	}
	// A deployment may leave the image out. If it is needed after all, loading it reports the fault.
	var major, minor int
	_, _ = fmt.Sscanf(m.Provenance.GetNvrtcVersion(), "%d.%d", &major, &minor)
	arch, _ := ParseArch(image.Architecture)
	return Needs{arch.driverFor(cuda(major, minor)), int(image.StaticSharedBytes)}
}

// measure counts static shared memory alone.
func measure(k *plan.Kernel, image *plan.Image, contents []byte) (Needs, error) {
	if bytes.HasPrefix(contents, []byte(elf.ELFMAG)) {
		cubin, err := ReadCubin(contents)
		if err != nil {
			return Needs{}, err
		}
		// The compiler's report covers every kernel of the module.
		return Needs{cubin.Driver, min(int(image.StaticSharedBytes), cubin.StaticSharedBytes(k.Name))}, nil
	}
	ptx, err := ReadPTX(string(contents))
	if err != nil {
		return Needs{}, err
	}
	return Needs{ptx.Driver, ptx.StaticSharedBytes(k.Name)}, nil
}

// SharedBytes returns the most shared memory that a block can have on a device of a's own capability.
func (a Arch) SharedBytes() int {
	switch capability := a.Capability(); {
	case capability < 80:
		return 64 << 10
	case capability == 80, capability == 87:
		return 163 << 10
	case capability >= 90 && capability < 120:
		return 227 << 10
	}
	return 99 << 10
}

// CommonSharedBytes returns the most shared memory that a block can have on every device that
// depends on a, in a package that has the given architectures too. Any device may fall back on PTX.
func (a Arch) CommonSharedBytes(archs []string) int {
	least, archs := a.SharedBytes(), append(slices.Clip(archs), a.String())
	for _, capability := range capabilities {
		device := archOf(capability)
		picked, _ := Pick(archs, device.Major, device.Minor)
		if picked == a.String() || a.PTX && a.RunsOn(device.Major, device.Minor) {
			least = min(least, device.SharedBytes())
		}
	}
	return least
}
