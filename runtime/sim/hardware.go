package sim

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/embed"
)

// hardware is the GPU that a device imitates.
type hardware struct {
	// name and arch are the package's architecture.
	name string
	arch embed.Arch
	// major and minor are the compute capability that the device reports.
	major, minor int
}

// sharedBytes returns the most shared memory that a block can have on every GPU of the kind.
func (h hardware) sharedBytes() int {
	if h.arch.PTX {
		return h.arch.CommonSharedBytes(nil)
	}
	return h.arch.SharedBytes()
}

// chooseHardware returns a GPU on which engines pick the wanted architecture or, if that is empty,
// the best one whose kernels all have sources.
func chooseHardware(m *plan.Manifest, wanted string) (hardware, error) {
	var candidates []hardware
	for _, name := range m.Architectures {
		if arch, err := embed.ParseArch(name); err == nil && (wanted == "" || names(wanted, arch)) {
			candidates = append(candidates, hardware{name: name, arch: arch})
		}
	}
	// Kernels for one architecture alone are the most advanced, even if newer architectures exist.
	slices.SortFunc(candidates, func(a, b hardware) int {
		return cmp.Or(order(a.arch.Suffix == "a", b.arch.Suffix == "a"), order(b.arch.PTX, a.arch.PTX),
			b.arch.Capability()-a.arch.Capability())
	})
	err := fmt.Errorf("the package has no %s kernels to simulate; it was built for %s",
		wanted, strings.Join(m.Architectures, ", "))
	for _, h := range candidates {
		if err = checkSources(m, h.name); err == nil {
			return h.pickedFrom(m.Architectures)
		}
	}
	return hardware{}, err
}

// order sorts true before false.
func order(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// names reports whether a user's text stands for arch, as written or as --arch would read it.
func names(text string, arch embed.Arch) bool {
	exact, _ := embed.ParseArch(text)
	usual, _ := embed.ParseArchs(text)
	return exact == arch || slices.Equal(usual, []embed.Arch{arch})
}

// pickedFrom sets the lowest compute capability at which h's architecture beats the others. PTX may
// need a later one than its own, which no cubin of the package serves.
func (h hardware) pickedFrom(archs []string) (hardware, error) {
	const beyondAny = 200
	for capability := h.arch.Capability(); capability < beyondAny; capability++ {
		h.major, h.minor = capability/10, capability%10
		if picked, err := embed.Pick(archs, h.major, h.minor); err == nil && picked == h.name {
			return h, nil
		}
	}
	return h, fmt.Errorf("no device would pick the package's %s kernels over its others", h.name)
}

func checkSources(m *plan.Manifest, arch string) error {
	for _, k := range kernelsFor(m, arch) {
		if path.Ext(k.SourcePath) != ".cu" {
			return fmt.Errorf("kernel %s comes from %s, and the simulator runs only CUDA C++ sources; use a GPU", k.Name, k.SourcePath)
		}
	}
	return nil
}

// kernelsFor returns the kernels that have an image for arch.
func kernelsFor(m *plan.Manifest, arch string) []*plan.Kernel {
	return slices.DeleteFunc(slices.Clone(m.Kernels), func(k *plan.Kernel) bool { return k.ImageFor(arch) == nil })
}
