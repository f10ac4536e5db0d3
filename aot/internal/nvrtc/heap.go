package nvrtc

import "github.com/ebitengine/purego"

// padHeaps has glibc keep some free memory in each heap. Otherwise it gives back what a compilation
// has freed, and the next one pays a page fault for each page of it. Other C libraries are left alone.
func padHeaps() {
	const topPad, bytes = -2, 32 << 20 // M_TOP_PAD
	if mallopt, err := purego.Dlsym(purego.RTLD_DEFAULT, "mallopt"); err == nil {
		var set func(parameter, value int32) int32
		purego.RegisterFunc(&set, mallopt)
		set(topPad, bytes)
	}
}
