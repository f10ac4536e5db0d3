package runtime

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A schedule is a variant of the plan with every size and address filled in.
type schedule struct {
	variant *plan.Variant
	values  []int64
	buffers []uint64 // addresses
	// The launches whose grids are not empty, as planned and as the driver takes them.
	planned  []*plan.Launch
	launches []driver.Launch
}

// schedule checks the arguments, grows the arena to suit them, and interprets the plan.
func (s *Session) schedule(t driver.Thread, args arguments) (*schedule, error) {
	m := s.model.manifest
	values, err := args.bind(m, s.model.target.Multiprocessors)
	if err != nil {
		return nil, invalidInput(err)
	}
	variant := m.Main().VariantFor(s.model.Architecture(), values)
	if err := m.CheckRun(m.Main(), variant, values); err != nil {
		return nil, invalidInput(fmt.Errorf("the package cannot run at these shapes: %w", err))
	}
	if err := s.reserveArena(t, values[variant.WorkspaceBytes]); err != nil {
		return nil, err
	}
	in := interpreter{s, t, values, s.addresses(variant, args, values)}
	result := &schedule{variant: variant, values: values, buffers: in.buffers}
	var joins bool
	for _, step := range variant.Steps {
		chains := step.GetParallel().GetBranches()
		if chains == nil {
			chains = []*plan.Chain{{Launches: []*plan.Launch{step.GetLaunch()}}}
		}
		for _, chain := range chains {
			starts := step.GetParallel() != nil
			for _, l := range chain.Launches {
				if l == nil {
					return nil, fmt.Errorf("variant %q has a step that this executor cannot run", variant.Name)
				}
				if l.Skipped(values) {
					continue
				}
				launch, err := in.launch(l)
				if err != nil {
					return nil, fmt.Errorf("kernel %s: %w", launch.Name, err)
				}
				launch.Programmatic = l.Programmatic && len(result.launches) > 0 && s.model.target.overlapsLaunches()
				launch.JoinsBranches, launch.StartsBranch, joins, starts = joins, starts, false, false
				result.planned, result.launches = append(result.planned, l), append(result.launches, launch)
			}
		}
		joins = joins || step.GetParallel() != nil
	}
	return result, nil
}

// overlapsLaunches reports whether programmatic launches are safe. Code for an older architecture
// lacks the instruction that waits, even when it runs on a newer device; and graphs can hold such
// launches from CUDA 12.3.
func (t *target) overlapsLaunches() bool { return t.arch.Major >= 9 && t.driver.Version >= 12030 }

func (s *Session) reserveArena(t driver.Thread, size int64) error {
	if size <= s.arena.size {
		return nil
	}
	// Every cached graph points into the old arena.
	if err := cmp.Or(s.drain(t), s.graphs.clear(t)); err != nil {
		return err
	}
	return s.arena.reserve(t, size)
}

func (s *Session) addresses(v *plan.Variant, args arguments, values []int64) []uint64 {
	addresses := make([]uint64, len(v.Buffers))
	for i, b := range v.Buffers {
		switch b.Space {
		case plan.Buffer_ARENA:
			addresses[i] = s.arena.address + uint64(values[b.Offset])
		case plan.Buffer_INPUT:
			addresses[i] = args.inputs[b.Index].Address
		case plan.Buffer_OUTPUT:
			addresses[i] = args.outputs[b.Index].Address
		case plan.Buffer_WEIGHT:
			addresses[i] = s.model.weights.slotAddress(b.Index)
		}
	}
	return addresses
}

type interpreter struct {
	session *Session
	thread  driver.Thread
	values  []int64  // by expression
	buffers []uint64 // addresses
}

func (in *interpreter) launch(l *plan.Launch) (driver.Launch, error) {
	model := in.session.model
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
	case *plan.Arg_Bits:
		scalar = value.Bits
	case *plan.Arg_Status:
		scalar = in.session.statusAddress
	}
	return binary.LittleEndian.AppendUint64(nil, scalar), nil
}
