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
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/sym"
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

// Options describe a decoder, and the package to make of it.
type Options struct {
	Settings
	// Inputs are the model's, without those that are fixed.
	Inputs []onnx.Port
	// Import reads the model with the given shapes for those.
	Import func(shapes map[string]graph.Shape) (*graph.Graph, error)
	// Context is the most tokens in a sequence, or 0 for the default.
	Context int64
	// Tokens is the range of a prefill's chunk, and Batch that of the sequences that decode together.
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

// Build imports the decoder and makes its entries. The caller releases the graph.
func Build(o Options) (*Module, error) {
	o.Tokens, o.Batch = cmp.Or(o.Tokens, Range{256, 1024}), cmp.Or(o.Batch, Range{1, 32})
	asked := o.Context
	switch {
	case o.Context < 0 || o.Context > maxContext:
		return nil, fmt.Errorf("--context must be from 1 to %d", maxContext)
	case o.Positions > 0 && o.Context > o.Positions:
		return nil, fmt.Errorf("--context %d is more than the %d positions that config.json gives the model", o.Context, o.Positions)
	}
	o.Context = cmp.Or(o.Context, min(cmp.Or(max(o.Positions, 0), defaultContext), defaultContext))
	d, err := importDecoder(o)
	if err != nil {
		return nil, err
	}
	m := &Module{Graph: &graph.Graph{Entries: []string{"prefill", "decode"}, Sources: slices.Clone(d.Sources), Release: d.Release}}
	err = graph.Catch(func() {
		if m.Vocabulary, m.Context = d.vocabulary(), min(d.context, o.Context); asked > d.context {
			graph.Failf("--context %d is more than the %d places of the model's cache", asked, d.context)
		}
		m.addEntry(d, Prefill, sym.One, d.chunk)
		m.addEntry(d, Decode, o.Batch.dim(batchDim), sym.One)
		m.Graph = m.Clone() // The entries then share what is the same in both.
	})
	if err != nil {
		d.Release()
		return nil, err
	}
	return m, nil
}
