package runtime

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// arguments holds a run's tensors in its entry's order.
type arguments struct {
	entry           *plan.Entry
	inputs, outputs []DeviceTensor
	states          []DeviceTensor // nil for a state that has no shapes yet

	// How far a run that measures sizes has come, and those sizes.
	stage    int
	measured []int64
}

// arrange checks the names alone. The rest is checked by bind, which a cached graph makes needless.
func arrange(entry *plan.Entry, inputs, outputs map[string]DeviceTensor) (args arguments, err error) {
	args.entry = entry
	var missing *plan.Port
	if args.inputs, missing = inOrder(entry.Inputs, inputs, nil); missing != nil || len(inputs) > len(entry.Inputs) {
		if err := entry.CheckInputNames(slices.Collect(maps.Keys(inputs))); err != nil {
			return args, err
		}
	}
	if args.outputs, missing = inOrder(entry.Outputs, outputs, entry.Needs()); missing != nil {
		return args, fmt.Errorf("missing output %q", missing.Name)
	}
	if len(outputs) > len(entry.Outputs) || len(entry.Measured) > 0 {
		return args, checkOutputNames(entry, outputs)
	}
	return args, nil
}

// inOrder does not ask for a port whose shape depends on data.
func inOrder(ports []*plan.Port, named map[string]DeviceTensor, needs plan.Needs) (ordered []DeviceTensor, missing *plan.Port) {
	ordered = make([]DeviceTensor, len(ports))
	for i, port := range ports {
		var given bool
		if ordered[i], given = named[port.Name]; !given && needs.Of(port.Shape...) == 0 {
			return nil, port
		}
	}
	return ordered, nil
}

func checkOutputNames[T any](entry *plan.Entry, outputs map[string]T) error {
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if !slices.ContainsFunc(entry.Outputs, func(p *plan.Port) bool { return p.Name == name }) {
			return fmt.Errorf("the model has no output %q", name)
		}
	}
	return nil
}

// checkFixedInputs reads back any input that was fixed at build time and is given all the same.
func checkFixedInputs(t driver.Thread, stream driver.Stream, entry *plan.Entry, inputs map[string]DeviceTensor) error {
	for _, fixed := range entry.FixedInputs {
		given, ok := inputs[fixed.Name]
		if !ok {
			continue
		}
		// Only a tensor of the expected size is known to be safe to read.
		contents := &tensor.Tensor{DType: given.DType, Shape: given.Shape}
		if given.DType == tensor.DType(fixed.Dtype) && slices.Equal(given.Shape, fixed.Shape) {
			var err error
			if contents, err = download(t, given, stream); err != nil {
				return fmt.Errorf("input %q: %w", fixed.Name, err)
			}
		}
		if err := fixed.Check(contents); err != nil {
			return invalidInput(err)
		}
	}
	return nil
}

// appendKey encodes everything that bind checks and a graph depends on.
func (a arguments) appendKey(key []byte) []byte {
	key = append(append(key, a.entry.Name...), 0)
	for _, tensors := range [][]DeviceTensor{a.inputs, a.outputs, a.states} {
		for _, t := range tensors {
			key = binary.AppendUvarint(append(key, byte(t.DType)), t.Address)
			key = binary.AppendUvarint(key, uint64(len(t.Shape)))
			for _, n := range t.Shape {
				key = binary.AppendVarint(key, n)
			}
		}
	}
	for _, size := range a.measured {
		key = binary.AppendVarint(key, size)
	}
	return key
}

// dims checks the inputs, and returns the sizes of the dimensions that are known.
func (a arguments) dims() ([]int64, error) {
	entry := a.entry
	shapes := make([][]int64, len(a.inputs))
	for i, t := range a.inputs {
		if port := entry.Inputs[i]; t.DType != port.Type() {
			return nil, fmt.Errorf("input %q must be %v, not %v", port.Name, port.Type(), t.DType)
		}
		shapes[i] = t.Shape
	}
	dims, err := entry.BindShapes(shapes)
	return append(dims, a.measured...), err
}

// bind checks the tensors and returns the value of each of the entry's expressions.
func (a arguments) bind(smCount int) ([]int64, error) {
	entry := a.entry
	dims, err := a.dims()
	if err != nil {
		return nil, err
	}
	values, needs := entry.Evaluate(dims, smCount), entry.Needs()
	for i, t := range a.outputs {
		port := entry.Outputs[i]
		if needs.Of(port.Shape...) > 0 {
			continue // The runner has placed it.
		}
		if shape := plan.Select(values, port.Shape); t.DType != port.Type() || !slices.Equal(t.Shape, shape) {
			return nil, fmt.Errorf("output %q must be %v%v, not %v%v", port.Name, port.Type(), shape, t.DType, t.Shape)
		}
	}
	for i, t := range a.states {
		if port := entry.States[i]; !slices.Equal(t.Shape, plan.Select(values, port.Shape)) {
			return nil, fmt.Errorf("state %q has had the shape %v since its first run, and this run needs %v: reset the state, or use another",
				port.Name, t.Shape, plan.Select(values, port.Shape))
		}
	}
	return values, a.checkAddresses()
}

func (a arguments) checkAddresses() error {
	entry := a.entry
	ports, tensors := slices.Concat(entry.Inputs, entry.Outputs), slices.Concat(a.inputs, a.outputs)
	end := func(i int) uint64 { return tensors[i].Address + uint64(tensors[i].bytes()) }
	name := func(i int) string {
		if i < len(entry.Inputs) {
			return fmt.Sprintf("input %q", ports[i].Name)
		}
		return fmt.Sprintf("output %q", ports[i].Name)
	}
	for i, t := range tensors {
		switch {
		case end(i) == t.Address:
			continue
		case t.Address == 0:
			return fmt.Errorf("%s has a null address", name(i))
		case t.Address%plan.Alignment != 0:
			return fmt.Errorf("%s has the address %#x, which is not a multiple of %d", name(i), t.Address, plan.Alignment)
		case i < len(entry.Inputs):
			continue
		}
		for j, other := range tensors[:i] {
			inPlace := ports[i].AliasesInput != nil && int(*ports[i].AliasesInput) == j && t.Address == other.Address
			if max(t.Address, other.Address) < min(end(i), end(j)) && !inPlace {
				return fmt.Errorf("%s overlaps %s", name(i), name(j))
			}
		}
	}
	return nil
}
