package driver

import (
	"slices"
	"unsafe"
)

// A Step of a graph is a launch, or else branches of launches that may run side by side.
type Step struct {
	Launch   *Launch
	Branches [][]*Launch // none is empty
}

// A graphNode is a captured launch.
type graphNode uintptr

// capture adds a step to a stream's capture. It shapes branches by setting which nodes the stream's
// next launch follows.
func (t Thread) capture(step Step, s Stream) error {
	if step.Launch != nil {
		return t.Launch(step.Launch, s)
	}
	origin, err := t.captureDependencies(s)
	if err != nil {
		return err
	}
	var ends []graphNode
	for i, branch := range step.Branches {
		for _, l := range branch {
			if err := t.Launch(l, s); err != nil {
				return err
			}
		}
		end, err := t.captureDependencies(s)
		if err != nil {
			return err
		}
		next := origin
		if ends = append(ends, end...); i == len(step.Branches)-1 {
			next = ends
		}
		if err := t.setCaptureDependencies(s, next); err != nil {
			return err
		}
	}
	return nil
}

func (t Thread) setCaptureDependencies(s Stream, nodes []graphNode) error {
	const replace = 1
	return t.driver.call("cuStreamUpdateCaptureDependencies", uintptr(s), uintptr(unsafe.Pointer(unsafe.SliceData(nodes))), uintptr(len(nodes)), replace)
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
