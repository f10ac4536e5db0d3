// Package generate makes a language model's decoder into the two entries of a package that
// generates: prefill, which takes a prompt, and decode, which takes a token of every sequence.
// manifest.proto has their contract.
//
// The decoder is imported for one sequence. Its masks and positions become formulas, the length of
// its cache moves to the device, and only then is it given a batch, in which each row has a length
// of its own.
package generate

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// The entries, in order, and the dimension of each.
const (
	Prefill = iota
	Decode

	tokensDim, batchDim = "tokens", "batch"
)

const (
	// defaultContext bounds the memory of a sequence when the user has not chosen.
	defaultContext = 4096
	maxContext     = 1 << 24
)

var defaultTokens, defaultBatch = Range{256, 1024}, Range{1, 32}

// Options describe a decoder, and the package to make of it.
type Options struct {
	Model *Model
	// Import has what each of the model's graphs is imported with, but for shapes.
	Import onnx.Options
	// Context is the most tokens in a sequence, or 0 for the default.
	Context int64
	// Tokens is the range of a prefill's ids, and Batch that of the sequences that decode together.
	Tokens, Batch Range
}

// A Range is the sizes from 1 to Max.
type Range struct{ Typical, Max int64 }

// SetDim takes a range that the user gave.
func (o *Options) SetDim(name string, least, typical, most int64) error {
	r, ok := map[string]*Range{tokensDim: &o.Tokens, batchDim: &o.Batch}[name]
	if !ok {
		return fmt.Errorf("--dim %s: a package that generates has the dimensions %s and %s, and --context", name, batchDim, tokensDim)
	} else if least < 1 {
		return fmt.Errorf("--dim %s: the sizes start at 1", name)
	}
	*r = Range{typical, most}
	return nil
}

func (r Range) within(most int64) Range { return Range{min(r.Typical, most), min(r.Max, most)} }

func (r Range) dim(name string) sym.Expr {
	return sym.Dim(name, sym.Range{Min: 1, Typical: r.Typical, Max: r.Max})
}

// A Module is a graph with both entries.
type Module struct {
	*graph.Graph
	Vocabulary, Context int64
}

// Build imports the decoder and makes its entries. Releasing the graph releases the model, and so does a failure.
func Build(o Options) (*Module, error) {
	positions := max(o.Model.Positions, 0)
	d := &decoder{Options: o, prompt: idsName, context: cmp.Or(o.Context, min(cmp.Or(positions, defaultContext), defaultContext))}
	m := &Module{Graph: &graph.Graph{Entries: []string{"prefill", "decode"}, Release: d.release}}
	if err := m.build(d); err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

func (d *decoder) release() {
	for _, release := range append(d.releases, d.Model.Release) {
		release()
	}
}

func (m *Module) build(d *decoder) error {
	wanted := d.context
	switch positions := d.Model.Positions; {
	case d.Context < 0 || d.Context > maxContext:
		return fmt.Errorf("--context must be from 1 to %d", maxContext)
	case positions > 0 && d.Context > positions:
		return fmt.Errorf("--context %d is more than the %d positions that %s gives the model", d.Context, positions, filepath.Base(d.Model.Files[0]))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Import.Consts)) {
		if !slices.Contains(onnxpb.ValueNames(d.Model.Model.Graph.Input), name) {
			return fmt.Errorf("--const %s: the model has no such input", name)
		}
	}
	if outline := d.Import.Outline; outline != nil {
		outline.Record(d.Model.File, d.Import.Consts)
		d.Import.Outline = recorded{outline}
	}
	if err := d.load(); err != nil {
		return err
	}
	return graph.Catch(func() {
		if m.Vocabulary, m.Context = d.vocabulary(), min(d.context, wanted); d.Context > d.context {
			graph.Failf("--context %d is more than the %d places of the model's cache", d.Context, d.context)
		}
		m.takeSources(d.step)
		m.takeSources(d.start)
		m.addEntry(d, Prefill, sym.One)
		m.addEntry(d, Decode, cmp.Or(d.Batch, defaultBatch).dim(batchDim))
		m.Graph = m.Clone() // The entries then share what is the same in both.
	})
}

// recorded is an outline that has seen the whole model, and so ignores its parts.
type recorded struct{ onnx.Outline }

func (recorded) Record(*onnx.File, map[string]*tensor.Tensor) {}

// takeSources makes f number its ONNX nodes as the module does.
func (m *Module) takeSources(f *function) {
	if f == nil {
		return
	}
	for _, n := range f.Nodes() {
		n.Origins = lists.Each(n.Origins, func(origin int) int { return origin + len(m.Sources) })
	}
	m.Sources = append(m.Sources, f.Sources...)
}
