package runtime

import (
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Port describes an input or an output.
type Port struct {
	Name  string
	DType tensor.DType
	// Shape has a number, a dimension's name or an expression such as "past + seq" for each axis.
	// It is for people; OutputShapes computes sizes.
	Shape []string
}

// A Dim is a size that may change from run to run, between Min and Max inclusive.
type Dim struct {
	Name              string
	Min, Typical, Max int64
}

// Inputs returns the inputs that a run needs, which leaves out those fixed at build time.
func (p *Package) Inputs() []Port { return p.describe(p.manifest.Main().Inputs) }

// Outputs returns the outputs of a run.
func (p *Package) Outputs() []Port { return p.describe(p.manifest.Main().Outputs) }

func (p *Package) describe(ports []*plan.Port) []Port {
	described := make([]Port, len(ports))
	for i, port := range ports {
		described[i] = Port{Name: port.Name, DType: port.Type()}
		for _, size := range port.Shape {
			described[i].Shape = append(described[i].Shape, p.manifest.Main().Format(size))
		}
	}
	return described
}

// Dims returns the dimensions that the inputs' shapes decide.
func (p *Package) Dims() []Dim {
	dims := make([]Dim, len(p.manifest.Main().Dims))
	for i, d := range p.manifest.Main().Dims {
		dims[i] = Dim{d.Name, d.Min, d.Typical, d.Max}
	}
	return dims
}

// OutputShapes returns the shape of each output, given the shape of each input.
func (p *Package) OutputShapes(inputs map[string][]int64) (map[string][]int64, error) {
	m := p.manifest
	if err := m.Main().CheckInputNames(slices.Collect(maps.Keys(inputs))); err != nil {
		return nil, invalidInput(err)
	}
	shapes := make([][]int64, len(m.Main().Inputs))
	for i, port := range m.Main().Inputs {
		shapes[i] = inputs[port.Name]
	}
	dims, err := m.Main().BindShapes(shapes)
	if err != nil {
		return nil, invalidInput(err)
	}
	values := m.Main().Evaluate(dims, 1)
	outputs := make(map[string][]int64, len(m.Main().Outputs))
	for _, port := range m.Main().Outputs {
		outputs[port.Name] = plan.Select(values, port.Shape)
	}
	return outputs, nil
}

// RandomInputs returns valid inputs, the same on every call, for warming up and timing.
// Dimensions that dims leaves out take their typical size.
func (p *Package) RandomInputs(dims map[string]int64) (map[string]*tensor.Tensor, error) {
	sizes, err := p.manifest.Main().BindNames(dims)
	if err != nil {
		return nil, invalidInput(err)
	}
	return p.manifest.Main().RandomInputs(sizes, 0), nil
}
