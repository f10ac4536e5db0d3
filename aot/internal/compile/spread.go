package compile

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/target"
)

// spreadOut pads the shared memory of every other launch that wants one block on each multiprocessor
// to just over half of it.
//
// A grid that starts early goes wherever there is room, and takes longer if that puts two of its
// blocks together. A padded one cannot have two, and leaves room for just one of the next. Another
// kernel in between leaves uneven room, so a launch that would take twice as long is padded after one.
func spreadOut(launches []launch, t target.Target) []launch {
	if !t.DependentLaunch {
		return launches
	}
	launches = slices.Clone(launches)
	const none = -2
	lastPadded := none
	for i, l := range launches {
		if l.user != nil || !l.OnePerSM && !l.FewBlocks {
			continue
		}
		pads := lastPadded == none || l.BusySM && lastPadded < i-1
		if l.FewBlocks {
			// Of two neighbours that are crowded, the larger gains more.
			yields := isCrowded(launches, i+1, t) && launches[i+1].Blocks().Typical() > l.Blocks().Typical()
			pads = lastPadded < i-1 && isCrowded(launches, i, t) && !yields
		}
		if pads {
			padded := *l.Kernel
			padded.SharedBytes = max(l.SharedBytes, overHalf(t))
			launches[i].Kernel = &padded
		}
		if lastPadded = none; launches[i].SharedBytes >= overHalf(t) {
			lastPadded = i
		}
	}
	return launches
}

func overHalf(t target.Target) int { return t.SharedBytes(2) + 1<<10 }

// isCrowded reports whether launch i has few blocks, of which some would share a multiprocessor. They do if the
// one before leaves them no room until it ends, or leaves more than a few multiprocessors free, but too few.
func isCrowded(launches []launch, i int, t target.Target) bool {
	const few = 4
	if i == 0 || i == len(launches) || launches[i].user != nil || launches[i-1].user != nil || !launches[i].FewBlocks {
		return false
	}
	prior := launches[i-1]
	free := t.Costs.Multiprocessors - prior.Blocks().Typical()
	return prior.SharedBytes > overHalf(t) || free > few && free < launches[i].Blocks().Typical()
}
