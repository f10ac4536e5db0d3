package embed

import "fmt"

// A Version is a CUDA version as the driver encodes it: 12040 for 12.4.
type Version int

// OldestDriver is the first version that has every function that the executors call.
const OldestDriver Version = 12000

func cuda(major, minor int) Version { return Version(1000*major + 10*minor) }

func (v Version) major() int { return int(v / 1000) }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.major(), v%1000/10) }

var driverBranches = map[Version]int{
	12000: 525, 12010: 530, 12020: 535, 12030: 545, 12040: 550, 12050: 555, 12060: 560, 12070: 565, 12080: 570, 12090: 575,
	13000: 580, 13010: 590, 13020: 595, 13030: 610,
}

// Driver names the first driver that supports v: "driver 550 (CUDA 12.4)".
func (v Version) Driver() string {
	if branch, ok := driverBranches[v]; ok {
		return fmt.Sprintf("driver %d (CUDA %v)", branch, v)
	}
	return "a driver for CUDA " + v.String()
}

// firstDriver returns the first version that knows the architecture.
func (a Arch) firstDriver() Version {
	switch capability := a.Capability(); {
	case capability == 88, capability == 110:
		return cuda(13, 0)
	case capability == 103, capability == 121, a.Suffix == "f":
		return cuda(12, 9)
	case capability >= 100:
		return cuda(12, 8)
	}
	return OldestDriver
}

// driverFor returns what code for a needs if the given release wrote it. A cubin loads on every
// driver of that major version, and PTX only from that release on.
func (a Arch) driverFor(release Version) Version {
	if !a.PTX {
		release = cuda(release.major(), 0)
	}
	return max(release, a.firstDriver())
}
