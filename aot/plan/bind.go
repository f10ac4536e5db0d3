package plan

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/tensor"
)

// Type returns the port's element type.
func (p *Port) Type() tensor.DType { return tensor.DType(p.Dtype) }

// Bind checks a run's inputs against the model and returns the size of each of e.Dims.
func (e *Entry) Bind(inputs map[string]*tensor.Tensor) ([]int64, error) {
	inputs = e.WithDefaultSeed(inputs)
	if err := e.CheckInputNames(slices.Collect(maps.Keys(inputs))); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if inputs[name] == nil {
			return nil, fmt.Errorf("input %q is nil", name)
		}
		if err := inputs[name].Check(); err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
	}
	for _, fixed := range e.FixedInputs {
		if t, given := inputs[fixed.Name]; given {
			if err := fixed.Check(t); err != nil {
				return nil, err
			}
		}
	}
	shapes := make([][]int64, len(e.Inputs))
	for i, port := range e.Inputs {
		t := inputs[port.Name]
		if t.DType != port.Type() {
			return nil, fmt.Errorf("input %q must be %v, not %v", port.Name, port.Type(), t.DType)
		}
		shapes[i] = t.Shape
	}
	return e.BindShapes(shapes)
}

// Check reports whether t has the type, shape and contents that the input was fixed to.
func (f *FixedInput) Check(t *tensor.Tensor) error {
	dtype, sum := tensor.DType(f.Dtype), sha256.Sum256(t.Data)
	if t.DType != dtype || !slices.Equal(t.Shape, f.Shape) || !bytes.Equal(sum[:], f.Sha256) {
		return fmt.Errorf("input %q was fixed when the package was built, as %v%v, and the value given differs",
			f.Name, dtype, f.Shape)
	}
	return nil
}

// CheckInputNames requires every input but the seed, allows the fixed inputs, and refuses any other name.
func (e *Entry) CheckInputNames(names []string) error {
	var wanted, missing []string
	for i, port := range e.Inputs {
		wanted = append(wanted, port.Name)
		if i < len(e.RequiredInputs()) && !slices.Contains(names, port.Name) {
			missing = append(missing, port.Name)
		}
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		fixed := slices.ContainsFunc(e.FixedInputs, func(f *FixedInput) bool { return f.Name == name })
		if !fixed && !slices.Contains(wanted, name) {
			return fmt.Errorf("unknown input %q; the model takes %s", name, quoted(wanted))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing input %s", quoted(missing))
	}
	return nil
}

// BindShapes returns the size of each of e.Dims, given the shape of each of e.Inputs.
func (e *Entry) BindShapes(shapes [][]int64) ([]int64, error) {
	for i, port := range e.Inputs {
		if len(shapes[i]) != len(port.Shape) {
			return nil, fmt.Errorf("input %q has shape %v, but must have rank %d: %s",
				port.Name, shapes[i], len(port.Shape), e.FormatShape(port.Shape))
		}
	}
	dims := make([]int64, len(e.Dims))
	for i, d := range e.Dims {
		dims[i] = apply(Expr_DIV, shapes[d.Input][d.Axis]-d.Offset, d.Scale)
		if err := d.checkRange(dims[i]); err != nil {
			return nil, fmt.Errorf("input %q has shape %v: %w", e.Inputs[d.Input].Name, shapes[d.Input], err)
		}
	}
	values := e.Evaluate(dims, 1)
	for i, port := range e.Inputs {
		for axis, x := range port.Shape {
			if shapes[i][axis] != values[x] {
				return nil, fmt.Errorf("input %q has shape %v, but axis %d must be %s",
					port.Name, shapes[i], axis, e.explainSize(x, values[x]))
			}
		}
	}
	return dims, e.checkGuards(dims, values)
}

func (e *Entry) explainSize(expr uint32, value int64) string {
	switch x := e.Exprs[expr]; x.Op {
	case Expr_CONST:
		return fmt.Sprint(value)
	case Expr_DIM:
		d := e.Dims[x.Value]
		return fmt.Sprintf("%s, which axis %d of input %q sets to %d", d.Name, d.Axis, e.Inputs[d.Input].Name, value)
	}
	return fmt.Sprintf("%s, which is %d", e.Format(expr), value)
}

// BindNames returns the size of each of e.Dims, given some by name. The others are typical.
func (e *Entry) BindNames(sizes map[string]int64) ([]int64, error) {
	names, dims := make([]string, len(e.Dims)), make([]int64, len(e.Dims))
	for i, d := range e.Dims {
		names[i], dims[i] = d.Name, d.Typical
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("unknown dimension %q; the model has %s", name, quoted(names))
		}
		dims[i] = sizes[name]
	}
	return dims, e.CheckDims(dims)
}

// CheckDims reports a size that is out of its range or fails a guard.
func (e *Entry) CheckDims(dims []int64) error {
	for i, d := range e.Dims {
		if err := d.checkRange(dims[i]); err != nil {
			return err
		}
	}
	return e.checkGuards(dims, e.Evaluate(dims, 1))
}

func (d *Dim) checkRange(size int64) error {
	if size < d.Min || size > d.Max {
		return fmt.Errorf("dimension %q is %d, outside its range of %d to %d", d.Name, size, d.Min, d.Max)
	}
	return nil
}

// checkGuards leaves out those that wait for a measure.
func (e *Entry) checkGuards(dims, values []int64) error {
	needs := e.Needs()
	for _, g := range e.Guards {
		if values[g.Slack] < 0 && needs.Of(g.Slack) <= len(dims)-len(e.Dims) {
			return fmt.Errorf("%s (%s)", g.Message, e.FormatDims(dims))
		}
	}
	return nil
}

// FormatDims returns the sizes with their names: "batch=2, seq=128".
func (e *Entry) FormatDims(dims []int64) string {
	if len(dims) == 0 {
		return "its only shape"
	}
	sizes := make([]string, len(dims))
	for i, size := range dims {
		sizes[i] = fmt.Sprintf("%s=%d", e.dim(int64(i)).Name, size)
	}
	return strings.Join(sizes, ", ")
}

// VariantFor returns the variant that a run takes, or nil if arch is not one of the package's.
func (e *Entry) VariantFor(arch string, values []int64) *Variant {
	for _, v := range e.Variants {
		if slices.Contains(v.Architectures, arch) && v.holds(values) {
			return v
		}
	}
	return nil
}

func (v *Variant) holds(values []int64) bool {
	return !slices.ContainsFunc(v.Conditions, func(e uint32) bool { return values[e] < 0 })
}

// ImageFor returns the kernel's image for arch, or nil.
func (k *Kernel) ImageFor(arch string) *Image {
	for _, image := range k.Images {
		if image.Architecture == arch {
			return image
		}
	}
	return nil
}

// DynamicSharedBytes bounds what a launch of each of m.Kernels asks for on arch, at any shape.
func (m *Manifest) DynamicSharedBytes(arch string) []int {
	most := make([]int, len(m.Kernels))
	for _, e := range m.Entries {
		spans, _ := e.spans() // Check has ruled out an error.
		for _, l := range e.launchesFor(arch) {
			most[l.Kernel] = max(most[l.Kernel], int(min(spans[l.SharedBytes].high, maxSharedBytes)))
		}
	}
	return most
}

// Skipped reports whether the launch's grid is empty.
func (l *Launch) Skipped(values []int64) bool {
	return slices.ContainsFunc(l.Grid, func(e uint32) bool { return values[e] == 0 })
}

func quoted(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	list := make([]string, len(names))
	for i, name := range names {
		list[i] = fmt.Sprintf("%q", name)
	}
	return strings.Join(list, ", ")
}

// Buffers lists, once each, the buffers that l takes by address or by tensor map. It never returns nil.
func (l *Launch) Buffers() []uint32 {
	buffers := []uint32{}
	add := func(b uint32) {
		if !slices.Contains(buffers, b) {
			buffers = append(buffers, b)
		}
	}
	for _, arg := range l.Args {
		switch value := arg.Value.(type) {
		case *Arg_Buffer:
			add(value.Buffer)
		case *Arg_TensorMap:
			add(value.TensorMap.Buffer)
		}
	}
	return buffers
}
