package driver

import (
	"slices"
	"unsafe"
)

// A graphNode is a captured launch.
type graphNode uintptr

// A fork shapes a capture into branches, by setting which nodes the stream's next launch follows.
type fork struct {
	thread Thread
	stream Stream
	isOpen bool
	origin []graphNode // what each branch follows
	ends   []graphNode // of the branches so far
}

// prepare is called before each launch is captured.
func (f *fork) prepare(l *Launch) error {
	joins := l.JoinsBranches && f.isOpen
	if !joins && !l.StartsBranch {
		return nil
	}
	next, err := f.thread.captureDependencies(f.stream)
	if err != nil {
		return err
	}
	if joins {
		next, f.ends, f.isOpen = append(f.ends, next...), nil, false
	}
	if l.StartsBranch && f.isOpen {
		next, f.ends = f.origin, append(f.ends, next...)
	} else if l.StartsBranch {
		f.origin, f.isOpen = next, true
	}
	const replace = 1
	return f.thread.driver.call("cuStreamUpdateCaptureDependencies", uintptr(f.stream), uintptr(unsafe.Pointer(unsafe.SliceData(next))), uintptr(len(next)), replace)
}

func (t Thread) captureDependencies(s Stream) ([]graphNode, error) {
	var (
		status int32
		nodes  *graphNode
		count  uintptr
	)
	err := t.driver.call("cuStreamGetCaptureInfo_v2", uintptr(s), uintptr(unsafe.Pointer(&status)), 0, 0, uintptr(unsafe.Pointer(&nodes)), uintptr(unsafe.Pointer(&count)))
	if err != nil {
		return nil, err
	}
	// The driver's array lasts only until the next call on the stream.
	return slices.Clone(unsafe.Slice(nodes, count)), nil
}
