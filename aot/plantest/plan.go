// Package plantest lets a test write a small plan and its kernels by hand, and run them on the GPU
// if there is one, or else on the simulator.
//
//	p := plantest.New("scale")
//	n := p.Dim("n", 0, 100, 1<<20)
//	x, y := p.Input("x", tensor.Float32, n), p.Output("y", tensor.Float32, n)
//	p.Kernel("scale", source)
//	p.Launch(plantest.Launch{
//		Kernel: "scale", Grid: []any{n.CeilDiv(256)}, Block: []uint32{256},
//		Args: []any{x, y, plantest.Int32(n), float32(2)},
//	})
//	outputs, err := p.Session(t, "sm_80").Run(t.Context(), inputs)
//
// A size, typed as any, is an int, an int64 or an Expr. A misuse of this package panics.
//
// It is not a supported API. It cannot be internal, since the tests of the runtime, the wrapper and
// the command import it.
package plantest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Plan is a plan under construction.
type Plan struct {
	// Manifest may be edited for whatever the methods leave out.
	Manifest *plan.Manifest
	// Entry is the one that everything is added to. An Expr or a Buffer belongs to its entry.
	Entry *plan.Entry
	// Variant is the one that steps are added to. It serves every architecture.
	Variant *plan.Variant

	memory  map[string]*memory // by entry
	steps   *[]*plan.Step      // the list that steps are added to
	blob    []byte
	sources map[string]string // by kernel
	samples []sample
}

// memory is shared by all variants of an entry.
type memory struct {
	buffers   []*plan.Buffer
	workspace Expr
	stages    []uint32 // the workspace of each stage but the last
}

type sample struct {
	entry           int
	inputs, outputs map[string]*tensor.Tensor
}

// A Buffer is a kernel's pointer argument.
type Buffer uint32

// New returns an empty plan with one entry, "main".
func New(name string) *Plan {
	p := &Plan{Manifest: &plan.Manifest{Name: name, Weights: new(plan.Weights)}, sources: map[string]string{}, memory: map[string]*memory{}}
	p.NewEntry("main")
	return p
}

// NewEntry starts another entry, or takes the place of the first if that has no buffer yet.
func (p *Plan) NewEntry(name string) {
	if p.Entry != nil && len(p.memory[p.Entry.Name].buffers) == 0 {
		p.Manifest.Entries = p.Manifest.Entries[:len(p.Manifest.Entries)-1]
	}
	p.Entry = &plan.Entry{Name: name}
	p.Manifest.Entries = append(p.Manifest.Entries, p.Entry)
	p.memory[name] = &memory{workspace: p.Size(0)} // so that an expression left unset is 0
	p.addVariant()
}

func (p *Plan) addVariant() {
	p.Variant = &plan.Variant{Name: fmt.Sprintf("variant%d", len(p.Entry.Variants))}
	p.Entry.Variants = append(p.Entry.Variants, p.Variant)
	p.steps = &p.Variant.Steps
}

// Unless starts a new variant, for the runs in which slack is negative.
func (p *Plan) Unless(slack Expr) {
	p.Variant.Conditions = append(p.Variant.Conditions, slack.Index)
	p.addVariant()
}

// Dim adds a dimension, which some input must have as the size of an axis.
func (p *Plan) Dim(name string, least, typical, most int64) Expr {
	entry := p.Entry
	entry.Dims = append(entry.Dims, &plan.Dim{Name: name, Min: least, Typical: typical, Max: most})
	return p.add(&plan.Expr{Op: plan.Expr_DIM, Value: int64(len(entry.Dims) - 1)})
}

// Input adds an input.
func (p *Plan) Input(name string, dtype tensor.DType, shape ...any) Buffer {
	entry := p.Entry
	port := &plan.Port{Name: name, Dtype: uint32(dtype), Shape: p.indices(shape), Position: uint32(len(entry.Inputs))}
	for axis, size := range port.Shape {
		if e := entry.Exprs[size]; e.Op == plan.Expr_DIM && entry.Dims[e.Value].Scale == 0 {
			d := entry.Dims[e.Value]
			d.Input, d.Axis, d.Scale = port.Position, uint32(axis), 1
		}
	}
	entry.Inputs = append(entry.Inputs, port)
	return p.buffer(&plan.Buffer{Name: name, Space: plan.Buffer_INPUT, Index: port.Position}, p.bytes(dtype, shape))
}

// Output adds an output, which has a tolerance of 1e-4.
func (p *Plan) Output(name string, dtype tensor.DType, shape ...any) Buffer {
	entry := p.Entry
	port := &plan.Port{Name: name, Dtype: uint32(dtype), Shape: p.indices(shape), Position: uint32(len(entry.Outputs)), Tolerance: 1e-4}
	entry.Outputs = append(entry.Outputs, port)
	return p.buffer(&plan.Buffer{Name: name, Space: plan.Buffer_OUTPUT, Index: port.Position}, p.bytes(dtype, shape))
}

// State adds a state. Every entry must add the same ones, in one order.
func (p *Plan) State(name string, dtype tensor.DType, shape ...any) Buffer {
	p.Entry.States = append(p.Entry.States, &plan.Port{Name: name, Dtype: uint32(dtype), Shape: p.indices(shape)})
	return p.buffer(&plan.Buffer{Name: name, Space: plan.Buffer_STATE, Index: uint32(len(p.Entry.States) - 1)}, p.bytes(dtype, shape))
}

const alignment = 256

// Scratch adds a buffer to the arena.
func (p *Plan) Scratch(name string, dtype tensor.DType, shape ...any) Buffer {
	memory := p.memory[p.Entry.Name]
	offset, size := memory.workspace.CeilDiv(alignment).Mul(alignment), p.bytes(dtype, shape)
	memory.workspace = offset.Add(size)
	return p.buffer(&plan.Buffer{Name: name, Offset: offset.Index}, size)
}

// Weight adds a weight. As in a real package, equal weights are stored once.
func (p *Plan) Weight(name string, value *tensor.Tensor) Buffer {
	w := p.Manifest.Weights
	slot := &plan.Slot{Name: name, Dtype: uint32(value.DType), Shape: value.Shape}
	if i := slices.IndexFunc(w.Slots, func(s *plan.Slot) bool { return bytes.HasPrefix(p.blob[s.Offset:], value.Data) }); i >= 0 {
		slot.Offset = w.Slots[i].Offset
	} else {
		p.blob = append(p.blob, make([]byte, -len(p.blob)&(alignment-1))...)
		slot.Offset = int64(len(p.blob))
		p.blob = append(p.blob, value.Data...)
	}
	w.Slots, w.Size = append(w.Slots, slot), int64(len(p.blob))
	return p.buffer(&plan.Buffer{Name: name, Space: plan.Buffer_WEIGHT, Index: uint32(len(w.Slots) - 1)}, p.Size(len(value.Data)))
}

// Fault adds a node that can fail, and returns the code with which a kernel reports that.
func (p *Plan) Fault(node, opType, message string) int32 {
	m := p.Manifest
	m.Nodes = append(m.Nodes, &plan.Node{Name: node, OpType: opType})
	m.Faults = append(m.Faults, &plan.Fault{Node: uint32(len(m.Nodes) - 1), Message: message})
	return int32(len(m.Faults))
}

// Sample stores inputs of the current entry and their expected outputs in the package.
func (p *Plan) Sample(inputs, outputs map[string]*tensor.Tensor) {
	p.samples = append(p.samples, sample{len(p.Manifest.Entries) - 1, inputs, outputs})
}

func (p *Plan) buffer(b *plan.Buffer, size Expr) Buffer {
	b.Bytes = size.Index
	memory := p.memory[p.Entry.Name]
	memory.buffers = append(memory.buffers, b)
	return Buffer(len(memory.buffers) - 1)
}

func (p *Plan) bytes(dtype tensor.DType, shape []any) Expr {
	size := p.Size(dtype.Size())
	for _, n := range shape {
		size = size.Mul(n)
	}
	return size
}
