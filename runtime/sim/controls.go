package sim

import "github.com/ebitengine/purego"

// Controls let a test steer and watch a device in its own process. Other processes are steered
// through the environment.
type Controls struct {
	// LiveObjects counts the context references, allocations, modules, streams, events and graphs
	// that have not been released.
	LiveObjects func() int
	// Calls counts the driver calls so far that FailCall could have hit: all but those that release
	// something or switch contexts.
	Calls func() int
	// FailCall makes the n'th such call from now fail as out of memory, or none if n is 0.
	FailCall func(n int)
	// ReverseThreads makes threads and blocks run from the last to the first.
	ReverseThreads func(reverse bool)
	// LogTo writes a line for each later driver call to a new file, as AOTPACK_SIM_LOG does.
	// An empty path ends the log.
	LogTo func(path string)
}

// Controls loads the device's library, if the process has not already, and returns its controls.
func (d *Device) Controls() (*Controls, error) {
	library, err := purego.Dlopen(d.Library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	c := &Controls{}
	purego.RegisterLibFunc(&c.LiveObjects, library, "aotpack_sim_live_objects")
	purego.RegisterLibFunc(&c.Calls, library, "aotpack_sim_calls")
	purego.RegisterLibFunc(&c.FailCall, library, "aotpack_sim_fail_call")
	purego.RegisterLibFunc(&c.ReverseThreads, library, "aotpack_sim_reverse_threads")
	purego.RegisterLibFunc(&c.LogTo, library, "aotpack_sim_log_to")
	return c, nil
}
