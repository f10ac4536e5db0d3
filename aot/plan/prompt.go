package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
)

// A Prompt is what a sequence starts from: ids or features, whichever its package takes.
type Prompt struct {
	IDs      []int64
	Features *tensor.Tensor
}

// CheckPrompt reports why a package that generates cannot take a prompt.
func (m *Manifest) CheckPrompt(p Prompt) error {
	if shape := m.FeatureShape(); shape != nil {
		return p.checkFeatures(&tensor.Tensor{DType: tensor.Float32, Shape: shape})
	}
	switch tokens, most := int64(len(p.IDs)), m.MaxPrompt(); {
	case p.Features != nil:
		return errors.New("this package's prompt is token ids, not features")
	case tokens == 0:
		return errors.New("the prompt is empty")
	case tokens > most && m.Generation.Encodes:
		return fmt.Errorf("the prompt has %d tokens, and the encoder takes at most %d", tokens, most)
	case tokens > most:
		return fmt.Errorf("the prompt has %d tokens, and the context holds %d", tokens, most)
	}
	if err := m.Generation.CheckTokens(p.IDs); err != nil {
		return fmt.Errorf("in the prompt, %w", err)
	}
	return nil
}

func (p Prompt) checkFeatures(want *tensor.Tensor) error {
	switch got := p.Features; {
	case len(p.IDs) > 0:
		return fmt.Errorf("this package's prompt is features of %v, not token ids", want)
	case got == nil:
		return fmt.Errorf("the prompt is empty; it must be features of %v", want)
	case got.DType != want.DType || !slices.Equal(got.Shape, want.Shape):
		return fmt.Errorf("the features must be %v, not %v", want, got)
	}
	if err := p.Features.Check(); err != nil {
		return fmt.Errorf("the features: %w", err)
	}
	return nil
}

// Chunks returns prefill's first input for each of the runs that read a prompt which has passed CheckPrompt.
func (m *Manifest) Chunks(p Prompt) (chunks []*tensor.Tensor) {
	if p.Features != nil {
		return []*tensor.Tensor{p.Features}
	}
	for ids := range slices.Chunk(p.IDs, int(m.PrefillTokens())) {
		chunk, _ := tensor.Of(ids, 1, int64(len(ids))) // The shape fits.
		chunks = append(chunks, chunk)
	}
	return chunks
}

// FeaturesName is the name of prefill's first input where the prompt is features, and not ids.
const FeaturesName = "features"

// FeatureShape returns the shape of the features that are a prompt. It is nil unless the package
// generates tokens from such.
func (m *Manifest) FeatureShape() []int64 {
	if !m.Generation.GetEncodes() {
		return nil
	}
	prefill := m.Entries[m.Generation.Prefill]
	if len(prefill.Inputs) == 0 || prefill.Inputs[InputIDs].Name != FeaturesName {
		return nil
	}
	return prefill.pattern(prefill.Inputs[InputIDs])
}

// PrefillTokens returns the most ids of one prefill, or 0 if it takes features.
func (m *Manifest) PrefillTokens() int64 {
	if m.FeatureShape() != nil {
		return 0
	}
	return m.Entries[m.Generation.Prefill].Dims[0].Max
}

// MaxPrompt returns the most ids of a prompt, or 0 if it is features.
func (m *Manifest) MaxPrompt() int64 {
	if m.Generation.Encodes {
		return m.PrefillTokens()
	}
	return m.Generation.Context
}

// PrefillsOnce reports whether the package generates tokens, and may run prefill only on a free row.
func (m *Manifest) PrefillsOnce() bool {
	g := m.Generation
	return g != nil && (g.Encodes || m.PrefillTokens() >= g.Context)
}

// Depth returns how much of the context a sequence has used once prefill has read so many ids.
func (g *Generation) Depth(promptTokens int64) int64 {
	if g.Encodes {
		return 1
	}
	return promptTokens
}
