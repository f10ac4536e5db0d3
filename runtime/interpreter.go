package runtime

import (
	"encoding/binary"
	"fmt"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// An interpreter fills a schedule in from a variant's steps, and keeps the first failure.
type interpreter struct {
	*schedule
	runner *runner
	thread driver.Thread
	trips  []int64 // of the loops around the current step, from the outermost
	err    error
}

// steps appends the steps' phases to a flow. Launches extend its last phase if that is a segment.
func (in *interpreter) steps(flow []phase, steps []*plan.Step) []phase {
	for _, step := range steps {
		switch kind := step.Kind.(type) {
		case *plan.Step_Launch:
			if launches := in.chain(endsInSegment(flow), kind.Launch); len(launches) > 0 {
				flow = in.extend(flow, driver.Step{Launch: &launches[0].Launch}, launches)
			}
		case *plan.Step_Parallel:
			flow = in.parallel(flow, kind.Parallel)
		case *plan.Step_Loop:
			flow = in.loop(flow, kind.Loop)
		case *plan.Step_Branch:
			b := kind.Branch
			flow = append(flow, phase{test: &test{in.buffers[b.Predicate], 1, in.steps(nil, b.Then), in.steps(nil, b.Else)}})
		}
	}
	return flow
}

func (in *interpreter) parallel(flow []phase, group *plan.Parallel) []phase {
	var step driver.Step
	var all []*launch
	for _, chain := range group.Branches {
		var branch []*driver.Launch
		for _, l := range in.chain(endsInSegment(flow), chain.Launches...) {
			branch, all = append(branch, &l.Launch), append(all, l)
		}
		if len(branch) > 0 {
			step.Branches = append(step.Branches, branch)
		}
	}
	if len(all) == 0 {
		return flow
	}
	return in.extend(flow, step, all)
}

func (in *interpreter) loop(flow []phase, loop *plan.Loop) []phase {
	count, depth := in.values[loop.Count], len(in.trips)
	in.trips = append(in.trips, 0)
	defer func() { in.trips = in.trips[:depth] }()
	if loop.Predicate != nil && count > 0 {
		return append(flow, phase{test: &test{predicate: in.buffers[*loop.Predicate], trips: count, then: in.steps(nil, loop.Body)}})
	}
	for trip := range count {
		in.trips[depth] = trip
		flow = in.steps(flow, loop.Body)
	}
	return flow
}

func endsInSegment(flow []phase) bool { return len(flow) > 0 && flow[len(flow)-1].test == nil }

func (in *interpreter) extend(flow []phase, step driver.Step, launches []*launch) []phase {
	if !endsInSegment(flow) {
		flow, in.segments = append(flow, phase{segment: len(in.segments)}), append(in.segments, new(segment))
	}
	s := in.segments[flow[len(flow)-1].segment]
	s.steps, s.launches = append(s.steps, step), append(s.launches, launches...)
	return flow
}

// chain returns the launches that are not skipped. One may start early only if it follows another
// of its graph, since the plan knows nothing of what comes before that.
func (in *interpreter) chain(followsLaunch bool, planned ...*plan.Launch) (launches []*launch) {
	for _, l := range planned {
		if l.Skipped(in.values) || in.err != nil {
			continue
		}
		filled, err := in.fillIn(l)
		if err != nil {
			in.err = fmt.Errorf("kernel %s: %w", filled.Name, err)
		}
		filled.Programmatic = l.Programmatic && (followsLaunch || len(launches) > 0) && in.runner.model.target.overlapsLaunches()
		launches = append(launches, &launch{filled, l, in.values})
	}
	return launches
}

func (in *interpreter) fillIn(l *plan.Launch) (driver.Launch, error) {
	model := in.runner.model
	kernel := &model.kernels[l.Kernel]
	launch := driver.Launch{
		Name: model.manifest.Kernels[l.Kernel].Name, Function: kernel.function,
		Block: [3]uint32(l.Block), SharedBytes: uint32(in.values[l.SharedBytes]),
	}
	copy(launch.Cluster[:], l.Cluster)
	for axis, size := range l.Grid {
		launch.Grid[axis] = uint32(in.values[size])
	}
	for _, arg := range l.Args {
		bytes, err := in.arg(arg)
		if err != nil {
			return launch, err
		}
		launch.Args = append(launch.Args, bytes)
	}
	return launch, kernel.allowShared(in.thread, launch.SharedBytes)
}

// arg returns a scalar as eight little-endian bytes, of which the driver reads as many as the
// parameter has.
func (in *interpreter) arg(arg *plan.Arg) ([]byte, error) {
	var scalar uint64
	switch value := arg.Value.(type) {
	case *plan.Arg_TensorMap:
		tiling := value.TensorMap.Tiling(in.values)
		return in.thread.EncodeTensorMap(in.buffers[value.TensorMap.Buffer]+uint64(in.values[value.TensorMap.Offset]), &tiling)
	case *plan.Arg_Buffer:
		scalar = in.buffers[value.Buffer]
	case *plan.Arg_Integer:
		scalar = uint64(in.values[value.Integer])
	case *plan.Arg_Trip:
		scalar = uint64(in.trips[value.Trip])
	case *plan.Arg_Bits:
		scalar = value.Bits
	case *plan.Arg_Status:
		scalar = in.runner.statusAddress
	}
	return binary.LittleEndian.AppendUint64(nil, scalar), nil
}
