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

// arguments holds a run's tensors in the manifest's order.
type arguments struct{ inputs, outputs []DeviceTensor }

// arrange checks the names alone. The rest is checked by bind, which a cached graph makes needless.
func arrange(m *plan.Manifest, inputs, outputs map[string]DeviceTensor) (args arguments, err error) {
	var missing *plan.Port
	if args.inputs, missing = inOrder(m.Main().Inputs, inputs); missing != nil || len(inputs) > len(m.Main().Inputs) {
		if err := m.Main().CheckInputNames(slices.Collect(maps.Keys(inputs))); err != nil {
			return args, err
		}
	}
	if args.outputs, missing = inOrder(m.Main().Outputs, outputs); missing != nil {
		return args, fmt.Errorf("missing output %q", missing.Name)
	}
	if len(outputs) > len(m.Main().Outputs) {
		return args, checkOutputNames(m, outputs)
	}
	return args, nil
}

func inOrder(ports []*plan.Port, named map[string]DeviceTensor) (ordered []DeviceTensor, missing *plan.Port) {
	ordered = make([]DeviceTensor, len(ports))
	for i, port := range ports {
		var given bool
		if ordered[i], given = named[port.Name]; !given {
			return nil, port
		}
	}
	return ordered, nil
}

func checkOutputNames[T any](m *plan.Manifest, outputs map[string]T) error {
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if !slices.ContainsFunc(m.Main().Outputs, func(p *plan.Port) bool { return p.Name == name }) {
			return fmt.Errorf("the model has no output %q", name)
		}
	}
	return nil
}

// checkFixedInputs reads back any input that was fixed at build time and is given all the same.
func checkFixedInputs(t driver.Thread, stream driver.Stream, m *plan.Manifest, inputs map[string]DeviceTensor) error {
	for _, fixed := range m.Main().FixedInputs {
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
	for _, tensors := range [][]DeviceTensor{a.inputs, a.outputs} {
		for _, t := range tensors {
			key = binary.AppendUvarint(append(key, byte(t.DType)), t.Address)
			key = binary.AppendUvarint(key, uint64(len(t.Shape)))
			for _, n := range t.Shape {
				key = binary.AppendVarint(key, n)
			}
		}
	}
	return key
}

// bind checks the tensors and returns the value of each of the manifest's expressions.
func (a arguments) bind(m *plan.Manifest, smCount int) ([]int64, error) {
	shapes := make([][]int64, len(a.inputs))
	for i, t := range a.inputs {
		if port := m.Main().Inputs[i]; t.DType != port.Type() {
			return nil, fmt.Errorf("input %q must be %v, not %v", port.Name, port.Type(), t.DType)
		}
		shapes[i] = t.Shape
	}
	dims, err := m.Main().BindShapes(shapes)
	if err != nil {
		return nil, err
	}
	values := m.Main().Evaluate(dims, smCount)
	for i, t := range a.outputs {
		port := m.Main().Outputs[i]
		if shape := plan.Select(values, port.Shape); t.DType != port.Type() || !slices.Equal(t.Shape, shape) {
			return nil, fmt.Errorf("output %q must be %v%v, not %v%v", port.Name, port.Type(), shape, t.DType, t.Shape)
		}
	}
	return values, a.checkAddresses(m, values)
}

func (a arguments) checkAddresses(m *plan.Manifest, values []int64) error {
	ports, tensors := slices.Concat(m.Main().Inputs, m.Main().Outputs), slices.Concat(a.inputs, a.outputs)
	end := func(i int) uint64 { return tensors[i].Address + uint64(ports[i].Bytes(values)) }
	name := func(i int) string {
		if i < len(m.Main().Inputs) {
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
		case i < len(m.Main().Inputs):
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
