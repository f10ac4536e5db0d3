// Package embed names GPU architectures, reads what kernel images need of a device, picks the best
// of a package's for one, and turns images into linkable data.
//
// It is not a supported API. It cannot be internal, since the compiler, the runtime and the wrapper
// all import it.
package embed

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// An Arch is a target of the CUDA compiler.
type Arch struct {
	Major, Minor int
	// Suffix is "a" for code that runs on this compute capability alone, "f" for code that runs on
	// later members of its family too, or empty.
	Suffix string
	// PTX is set for text that the driver compiles, and clear for a cubin.
	PTX bool
}

// String returns the compiler's name for the target, such as "sm_90a" or "compute_80".
func (a Arch) String() string {
	prefix := "sm"
	if a.PTX {
		prefix = "compute"
	}
	return fmt.Sprintf("%s_%d%s", prefix, a.Capability(), a.Suffix)
}

// Capability returns the compute capability as one number: 90 for 9.0.
func (a Arch) Capability() int { return 10*a.Major + a.Minor }

func archOf(capability int) Arch { return Arch{Major: capability / 10, Minor: capability % 10} }

// DefaultArchs returns the targets of a package whose user named none.
func DefaultArchs() []Arch {
	return []Arch{
		{Major: 7, Minor: 5}, {Major: 8}, {Major: 9, Suffix: "a"}, {Major: 10}, {Major: 12}, {Major: 8, PTX: true},
	}
}

var (
	capabilities = []int{75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121}
	spelling     = regexp.MustCompile(`^(sm|compute)?[_-]?([0-9]{1,2})\.?([0-9])([af]?)$`)
)

// ParseArch reads one target exactly as it is written, such as an architecture of a manifest.
func ParseArch(text string) (Arch, error) {
	parts := spelling.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return Arch{}, fmt.Errorf("%q is not an architecture; write one like sm_80, sm_90a, 8.6 or compute_80", text)
	}
	major, err := strconv.Atoi(parts[2])
	return Arch{Major: major, Minor: int(parts[3][0] - '0'), Suffix: parts[4], PTX: parts[1] == "compute"}, err
}

// ParseArchs reads a user's list of targets, separated by commas, semicolons or spaces, in the
// spellings of nvcc, CMake and PyTorch: sm_90a, SM90a, 9.0a, 90, 80-virtual, 8.0+PTX.
// The result has cubins first, oldest first, and no duplicates.
func ParseArchs(text string) ([]Arch, error) {
	var archs []Arch
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		name, alsoPTX := strings.CutSuffix(strings.ToLower(word), "+ptx")
		name, onlyPTX := strings.CutSuffix(strings.TrimSuffix(name, "-real"), "-virtual")
		arch, err := ParseArch(name)
		if err == nil {
			err = arch.checkSupported()
		}
		if err != nil {
			return nil, err
		}
		if ptx := arch; alsoPTX {
			ptx.PTX = true
			archs = append(archs, ptx)
		}
		arch.PTX = arch.PTX || onlyPTX
		// 9.0 is the only 9.x, so sm_90a runs wherever sm_90 does, and it alone has wgmma.
		if arch == (Arch{Major: 9}) {
			arch.Suffix = "a"
		}
		archs = append(archs, arch)
	}
	if len(archs) == 0 {
		return nil, errors.New("the list of architectures is empty")
	}
	slices.SortFunc(archs, func(a, b Arch) int { return cmp.Or(compareKinds(b, a), compareTargets(a, b)) })
	return slices.Compact(archs), nil
}

func (a Arch) checkSupported() error {
	switch {
	case !slices.Contains(capabilities, a.Capability()):
		return fmt.Errorf("architecture %v is not supported; the compute capabilities are %v", a, capabilities)
	case a.Suffix == "a" && a.Major < 9, a.Suffix == "f" && a.Major < 10:
		return fmt.Errorf("architecture %v does not exist; leave out the %q", a, a.Suffix)
	}
	return nil
}

// RunsOn reports whether a device of the given compute capability can load code for a.
func (a Arch) RunsOn(major, minor int) bool {
	device := Arch{Major: major, Minor: minor}
	switch {
	case a.PTX && a.Suffix == "":
		return a.Capability() <= device.Capability()
	case a.Suffix == "a", a.isTegra(), device.isTegra():
		return a.Capability() == device.Capability()
	}
	return a.Major == major && a.Minor <= minor
}

// isTegra is true of Orin and of Thor, which CUDA 13 renumbered. Neither shares binaries or a
// family with any other GPU.
func (a Arch) isTegra() bool { return slices.Contains([]int{87, 101, 110}, a.Capability()) }

// compareKinds ranks PTX below cubins.
func compareKinds(a, b Arch) int {
	rank := map[bool]int{true: 0, false: 1}
	return rank[a.PTX] - rank[b.PTX]
}

// compareTargets ranks the older below the newer, and the general below the specific.
func compareTargets(a, b Arch) int {
	rank := map[string]int{"": 0, "f": 1, "a": 2}
	return cmp.Or(a.Capability()-b.Capability(), rank[a.Suffix]-rank[b.Suffix])
}
