package runtime

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// inStages takes a run through its stages. For each, queue puts its steps on the stream and returns
// the addresses of the sizes that it ends by measuring. Outputs whose shapes depend on data are
// filled into args; they stay empty if a fault ends the run early.
func (r *runner) inStages(ctx context.Context, t driver.Thread, stream driver.Stream, args arguments, queue func(arguments) (sizes []uint64, err error)) error {
	needs := args.entry.Needs()
	if err := r.startMeasuring(args, needs); err != nil {
		return err
	}
	for {
		addresses, err := queue(args)
		if err != nil || len(addresses) == 0 {
			return err
		}
		sizes, err := r.readSizes(t, stream, addresses)
		if err = cmp.Or(err, ctx.Err()); err != nil || r.statusWord() != 0 {
			return err
		}
		if args, err = r.nextStage(t, args, needs, sizes); err != nil {
			return err
		}
	}
}

// startMeasuring empties the outputs whose shapes depend on data.
func (r *runner) startMeasuring(args arguments, needs plan.Needs) error {
	if needs == nil {
		return nil
	}
	for i, port := range args.entry.Outputs {
		if needs.Of(port.Shape...) > 0 {
			args.outputs[i] = DeviceTensor{DType: port.Type(), Shape: make([]int64, len(port.Shape))}
		}
	}
	for i, given := range slices.Concat(args.inputs, args.outputs) {
		if slices.ContainsFunc(r.results, func(memory *region) bool { return memory.holds(given.Address) }) {
			name := slices.Concat(args.entry.Inputs, args.entry.Outputs)[i].Name
			return invalidInput(fmt.Errorf("%q lies in an earlier output of this session, which the run overwrites", name))
		}
	}
	return nil
}

func (r *runner) readSizes(t driver.Thread, stream driver.Stream, addresses []uint64) (sizes []int64, err error) {
	for i, address := range addresses {
		err = cmp.Or(err, t.Download(r.sizes[i*plan.MeasureBytes:][:plan.MeasureBytes], address, stream))
	}
	err = cmp.Or(err, t.Synchronize(stream))
	for i := range addresses {
		sizes = append(sizes, int64(binary.LittleEndian.Uint64(r.sizes[i*plan.MeasureBytes:])))
	}
	return sizes, err
}

// nextStage binds sizes that have been measured, and places the outputs whose shapes they complete.
// Nothing of the runner's may be under way.
func (r *runner) nextStage(t driver.Thread, args arguments, needs plan.Needs, sizes []int64) (arguments, error) {
	entry, known := args.entry, len(args.measured)
	dims, err := args.dims()
	if err != nil {
		return args, err
	}
	for i, size := range sizes {
		dims = append(dims, size)
		if err := entry.CheckMeasured(dims); err != nil {
			node := r.model.manifest.Nodes[entry.Measured[known+i].Node]
			return args, &FaultError{node.Name, node.OpType, err.Error()}
		}
	}
	args.stage, args.measured = args.stage+1, dims[len(entry.Dims):]
	values := entry.Evaluate(dims, 1)
	for i, port := range entry.Outputs {
		if need := needs.Of(port.Shape...); known < need && need <= len(args.measured) {
			if args.outputs[i], err = r.results[i].place(t, port, values); err != nil {
				return args, err
			}
		}
	}
	return args, nil
}
