package runtime

import (
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// maxStagedBytes is the largest tensor that goes through the session's pinned memory, which spares
// each copy a wait inside the driver. The driver pipelines larger ones through pinned memory of its own.
const maxStagedBytes = 2 << 20

// hostTransfers holds what a session needs to run on host tensors.
type hostTransfers struct {
	inputs, outputs []*region // by position; entries share them
	pinned          []byte
	unused          []byte // the end of pinned that the run has not taken
}

func (h *hostTransfers) init(held *resources, m *plan.Manifest) {
	for _, entry := range m.Entries {
		for len(h.inputs) < len(entry.Inputs) {
			h.inputs = append(h.inputs, held.region())
		}
		for len(h.outputs) < len(entry.Outputs) {
			h.outputs = append(h.outputs, held.region())
		}
	}
	held.onRelease(h.freePinned)
}

// reservePinned starts a run with room for each of the ports that is small enough to stage.
func (h *hostTransfers) reservePinned(t driver.Thread, ports []*plan.Port, values []int64) (err error) {
	size := 0
	for _, port := range ports {
		if bytes := port.Bytes(values); bytes <= maxStagedBytes {
			size += int(bytes)
		}
	}
	if size > len(h.pinned) {
		size = max(size, 2*len(h.pinned))
		if err = h.freePinned(t); err == nil {
			h.pinned, err = t.AllocPinned(size)
		}
	}
	h.unused = h.pinned
	return err
}

func (h *hostTransfers) freePinned(t driver.Thread) error {
	pinned := h.pinned
	if h.pinned, h.unused = nil, nil; pinned == nil {
		return nil
	}
	return t.FreePinned(pinned)
}

// staging returns pinned memory to stand for data, or nil if data is to be copied directly.
func (h *hostTransfers) staging(data []byte) (pinned []byte) {
	if len(data) <= min(maxStagedBytes, len(h.unused)) {
		pinned, h.unused = h.unused[:len(data)], h.unused[len(data):]
	}
	return pinned
}

// stage checks host inputs, queues their upload, and makes room for the outputs.
func (s *Session) stage(t driver.Thread, entry *plan.Entry, inputs map[string]*tensor.Tensor) (args arguments, err error) {
	args.entry, inputs = entry, entry.WithDefaultSeed(inputs)
	dims, err := entry.Bind(inputs)
	if err != nil {
		return args, invalidInput(err)
	}
	values := entry.Needs().Blank(entry.Evaluate(dims, s.model.target.Multiprocessors), 0)
	if args.inputs, err = place(t, entry.Inputs, s.host.inputs, values); err != nil {
		return args, err
	}
	if args.outputs, err = place(t, entry.Outputs, s.host.outputs, values); err != nil {
		return args, err
	}
	if err := s.host.reservePinned(t, slices.Concat(entry.Inputs, entry.Outputs), values); err != nil {
		return args, err
	}
	for i, port := range entry.Inputs {
		from := inputs[port.Name].Data
		if pinned := s.host.staging(from); pinned != nil {
			copy(pinned, from)
			from = pinned
		}
		if err := t.Upload(args.inputs[i].Address, from, s.stream); err != nil {
			return args, err
		}
	}
	return args, nil
}

// place gives each port its region, grown to fit.
func place(t driver.Thread, ports []*plan.Port, regions []*region, values []int64) (tensors []DeviceTensor, err error) {
	tensors = make([]DeviceTensor, len(ports))
	for i := 0; i < len(ports) && err == nil; i++ {
		tensors[i], err = regions[i].place(t, ports[i], values)
	}
	return tensors, err
}

// collect waits for a run that stage prepared, and returns copies of its outputs.
func (s *Session) collect(t driver.Thread, args arguments) (map[string]*tensor.Tensor, error) {
	ports := args.entry.Outputs
	outputs, staged := make(map[string]*tensor.Tensor, len(ports)), make([][]byte, len(ports))
	for i, from := range args.outputs {
		output := tensor.New(from.DType, from.Shape...)
		outputs[ports[i].Name], staged[i] = output, s.host.staging(output.Data)
		to := staged[i]
		if to == nil {
			to = output.Data
		}
		if err := t.Download(to, from.Address, s.stream); err != nil {
			return nil, err
		}
	}
	if err := t.Synchronize(s.stream); err != nil {
		return nil, err
	}
	for i, port := range ports {
		copy(outputs[port.Name].Data, staged[i])
	}
	return outputs, nil
}
