package runtime

// A phase of a run is a segment, or else a test of a predicate on the device.
type phase struct {
	segment int
	test    *test
}

// A test runs then for as long as its predicate holds, up to so many trips, and otherwise once it
// does not. A branch is a test of one trip, and a loop has no otherwise.
type test struct {
	predicate       uint64 // an address
	trips           int64
	then, otherwise []phase
}

// A flowWalker takes a run through its phases.
type flowWalker struct {
	queue func(segment int) error
	read  func(predicate uint64) (holds, goOn bool, err error)
}

func (w flowWalker) walk(flow []phase) (goOn bool, err error) {
	for _, p := range flow {
		if p.test != nil {
			goOn, err = w.take(p.test)
		} else {
			goOn, err = true, w.queue(p.segment)
		}
		if !goOn || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (w flowWalker) take(t *test) (goOn bool, err error) {
	for range t.trips {
		holds, goOn, err := w.read(t.predicate)
		if !goOn {
			return false, err
		}
		if !holds {
			return w.walk(t.otherwise)
		}
		if goOn, err := w.walk(t.then); !goOn {
			return false, err
		}
	}
	return true, nil
}
