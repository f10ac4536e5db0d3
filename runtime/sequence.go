package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/aotpack/aotpack/aot/plan"
)

// A Generation describes how a package generates tokens.
type Generation struct {
	// Vocabulary is the number of token ids, which start at 0.
	Vocabulary int
	// Context is the most tokens that a sequence may have, with its prompt unless that is encoded.
	Context int
	// MaxRows is the most rows that a batch may have.
	MaxRows int
	// PrefillTokens is the most tokens of one prefill. A longer prompt goes in chunks.
	PrefillTokens int
	// MaxPrompt is the most tokens of a prompt.
	MaxPrompt int
	// Encodes means that the prompt goes whole to an encoder. A sequence then has room for
	// Context-1 new tokens, whatever its prompt.
	Encodes bool
	// FeatureShape is nil unless the prompt is float32 features of this shape, for JoinFeatures and
	// GenerateFromFeatures. PrefillTokens and MaxPrompt are then 0.
	FeatureShape []int64

	// The rest are the defaults of GenerateOptions.
	Temperature, TopP, RepetitionPenalty float64
	TopK, MaxTokens                      int
	StopTokens                           []int64
}

// Generation returns nil unless the package was built with --generate.
func (p *Package) Generation() *Generation {
	m, g := p.manifest, p.manifest.Generation
	if g == nil {
		return nil
	}
	return &Generation{
		Vocabulary: int(g.Vocabulary), Context: int(g.Context),
		MaxRows: int(m.Entries[g.Decode].Dims[0].Max), PrefillTokens: int(m.PrefillTokens()),
		MaxPrompt: int(m.MaxPrompt()), Encodes: g.Encodes, FeatureShape: m.FeatureShape(),
		Temperature: shortest(g.Temperature), TopP: shortest(g.TopP), RepetitionPenalty: shortest(g.RepetitionPenalty),
		TopK: int(g.TopK), MaxTokens: int(g.MaxTokens), StopTokens: slices.Clone(g.StopTokens),
	}
}

// shortest widens a setting so that 0.7 prints as 0.7.
func shortest(setting float32) float64 {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(setting), 'g', -1, 32), 64)
	return wide
}

// GenerateOptions say how a sequence is sampled and when it ends. Whatever is nil, the options
// themselves included, takes the package's default.
type GenerateOptions struct {
	// Temperature divides the logits. 0 is greedy.
	Temperature *float64
	// TopK keeps only so many of the likeliest tokens. 0 keeps all.
	TopK *int
	// TopP keeps the fewest of the likeliest tokens whose probabilities reach it. 1 keeps all.
	TopP *float64
	// RepetitionPenalty makes the tokens that the sequence has less likely if it is above 1.
	RepetitionPenalty *float64
	// Seed and a token's position decide its random draw, whatever else is in the batch.
	Seed int64
	// StopTokens end the sequence. An empty list that is not nil means none.
	StopTokens []int64
	// MaxTokens is the most new tokens. 0 leaves no limit but the context.
	MaxTokens *int
}

// A Finish is the reason that a sequence ended.
type Finish string

// When more than one holds, the first counts.
const (
	// FinishStop means that the last token is a stop token.
	FinishStop Finish = "stop"
	// FinishLength means that the sequence has MaxTokens new tokens.
	FinishLength Finish = "length"
	// FinishContext means that the prompt and the new tokens fill the context.
	FinishContext Finish = "context"
)

// A Token is a sequence's next token.
type Token struct {
	Sequence *Sequence
	ID       int64
	// Finish is empty unless this is the sequence's last token.
	Finish Finish
}

// A Sequence is a prompt that has joined a batch. It leaves by itself with its last token.
type Sequence struct {
	batch *Batch
	sampling
	stopTokens []int64
	atLimit    Finish

	// The batch's lock guards the rest.
	inbox     *inbox
	row       int   // or noRow
	remaining int64 // the most tokens that it may still get
	first     int64 // prefill's token, which is its next until it has started
	started   bool
	finish    Finish
}

const noRow = -1

type sampling struct {
	temperature, topP, repetitionPenalty float32
	topK, seed                           int64
}

// Finish says why the sequence ended. It is empty for one that goes on, failed or was made to leave.
// A prompt that fills the context ends as it joins, and gets no token.
func (s *Sequence) Finish() Finish {
	s.batch.mu.Lock()
	defer s.batch.mu.Unlock()
	return s.finish
}

func (b *Batch) newSequence(prompt plan.Prompt, options *GenerateOptions, to *inbox) (*Sequence, error) {
	if err := b.model.manifest.CheckPrompt(prompt); err != nil {
		return nil, err
	}
	g, o := b.model.manifest.Generation, cmp.Or(options, &GenerateOptions{})
	s := &Sequence{
		batch: b, inbox: to, row: noRow, stopTokens: g.StopTokens, remaining: g.Context - g.Depth(int64(len(prompt.IDs))), atLimit: FinishContext,
		sampling: sampling{
			temperature: setting(o.Temperature, g.Temperature), topP: setting(o.TopP, g.TopP),
			repetitionPenalty: setting(o.RepetitionPenalty, g.RepetitionPenalty), topK: setting(o.TopK, g.TopK), seed: o.Seed,
		},
	}
	if o.StopTokens != nil {
		s.stopTokens = slices.Clone(o.StopTokens)
	}
	switch maxTokens := setting(o.MaxTokens, g.MaxTokens); {
	case maxTokens < 0:
		return nil, fmt.Errorf("the limit of tokens must not be negative, but is %d", maxTokens)
	case s.remaining == 0:
		s.finish = FinishContext
	case maxTokens > 0 && maxTokens <= s.remaining:
		s.remaining, s.atLimit = maxTokens, FinishLength
	}
	if err := g.CheckTokens(s.stopTokens); err != nil {
		return nil, fmt.Errorf("among the stop tokens, %w", err)
	}
	return s, plan.CheckSampling(s.temperature, s.topK, s.topP, s.repetitionPenalty)
}

func setting[Given int | float64, Stored int64 | float32](given *Given, otherwise Stored) Stored {
	if given == nil {
		return otherwise
	}
	return Stored(*given)
}

// endsWith returns why the sequence ends if id is its next token, or nothing if it goes on.
func (s *Sequence) endsWith(id int64) Finish {
	switch {
	case slices.Contains(s.stopTokens, id):
		return FinishStop
	case s.remaining == 1:
		return s.atLimit
	}
	return ""
}

// mayOutlastNext reports whether the sequence may need a token after its next.
func (s *Sequence) mayOutlastNext() bool {
	return s.remaining > 1 && (s.started || s.endsWith(s.first) == "")
}

// An inbox holds what has happened to sequences since their caller last looked.
type inbox struct {
	tokens []Token
	err    error
}

func (i *inbox) isEmpty() bool { return len(i.tokens) == 0 && i.err == nil }

func (i *inbox) take() (tokens []Token, err error) {
	tokens, err, *i = i.tokens, i.err, inbox{}
	return tokens, err
}
