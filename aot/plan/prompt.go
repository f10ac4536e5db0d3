package plan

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
