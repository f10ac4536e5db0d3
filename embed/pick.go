package embed

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Device is what the choice of an architecture depends on.
type Device struct {
	Major, Minor int
	Driver       Version
	// SharedBytes is the most that a block can have.
	SharedBytes int
}

// An OldDriverError says that a newer driver could run one of the package's architectures.
type OldDriverError struct {
	Device       Device
	Architecture string
	Needed       Version
}

func (e *OldDriverError) Error() string {
	return fmt.Sprintf("it supports CUDA %v, and the package's %s kernels need %s; update it, or rebuild with --arch %v and compilers of CUDA %d",
		e.Device.Driver, e.Architecture, e.Needed.Driver(), Arch{Major: e.Device.Major, Minor: e.Device.Minor}, e.Device.Driver.major())
}

// Pick returns the best of a package's architectures whose needs the device meets: a cubin before
// PTX, then the newest, then the most specific. It asks for no more needs than it must.
// The C++ runtime has the same rule; testdata/pick.tsv and needs.tsv test both.
func (d Device) Pick(archs []string, needsOf func(arch string) Needs) (string, error) {
	own := Arch{Major: d.Major, Minor: d.Minor}
	reason := fmt.Sprintf("the device is %v, but the package was built for %s", own, strings.Join(archs, ", "))
	var tooOld *OldDriverError
	for _, arch := range d.candidates(archs) {
		switch needs := needsOf(arch.String()); {
		case needs.SharedBytes > d.SharedBytes:
			reason = fmt.Sprintf("the package's %v kernels need %d bytes of shared memory, and a block on the device can have %d",
				arch, needs.SharedBytes, d.SharedBytes)
		case needs.Driver <= d.Driver:
			return arch.String(), nil
		case tooOld == nil || needs.Driver < tooOld.Needed:
			tooOld = &OldDriverError{d, arch.String(), needs.Driver}
		}
	}
	if tooOld != nil {
		return "", tooOld
	}
	return "", fmt.Errorf("%s; rebuild it with --arch %v", reason, own)
}

// Pick is [Device.Pick] by compute capability alone.
func Pick(archs []string, major, minor int) (string, error) {
	return Device{Major: major, Minor: minor}.Pick(archs, func(string) Needs { return Needs{} })
}

// candidates returns the architectures that suit the device's compute capability, the best first.
func (d Device) candidates(archs []string) (usable []Arch) {
	for _, name := range archs {
		if arch, err := ParseArch(name); err == nil && arch.RunsOn(d.Major, d.Minor) {
			usable = append(usable, arch)
		}
	}
	slices.SortFunc(usable, func(a, b Arch) int { return cmp.Or(compareKinds(b, a), compareTargets(b, a)) })
	return usable
}
