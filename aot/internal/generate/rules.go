package generate

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Rules say which tokens may stand where. Unlike the other settings, they are compiled in.
type Rules struct {
	// Start is the first token of a sequence whose prompt goes to an encoder.
	Start int64
	// Forced has the tokens to choose among at a position, whatever the rules below say.
	Forced map[int64][]int64
	// Suppressed are never drawn, and SuppressedFirst not as the first token of the model's own choice.
	Suppressed, SuppressedFirst []int64
	// First is that token's position, or 0 if it follows a prompt.
	First int64
}

func (c *configuration) rules() (r Rules, err error) {
	r = Rules{Suppressed: c.SuppressTokens, SuppressedFirst: c.BeginSuppressTokens}
	force := func(position int64, ids ...int64) {
		if r.First = max(r.First, position+1); len(ids) > 0 {
			r.Forced[position] = ids
		}
	}
	if !c.IsEncoderDecoder {
		return r, nil
	}
	switch r.Forced, r.First = map[int64][]int64{}, 1; {
	case c.DecoderStart != nil:
		r.Start = *c.DecoderStart
	case c.BOS != nil:
		r.Start = *c.BOS
	default:
		return r, fmt.Errorf("an encoder-decoder needs decoder_start_token_id")
	}
	if c.ForcedBOS != nil {
		force(1, *c.ForcedBOS)
	}
	languages := slices.Sorted(maps.Values(c.Languages))
	for _, pair := range c.ForcedDecoderIDs {
		switch {
		case len(pair) != 2 || pair[0] == nil || *pair[0] < 1 || *pair[0] > maxForced:
			return r, fmt.Errorf("forced_decoder_ids must be pairs of a position from 1 to %d, and an id or null", maxForced)
		case pair[1] != nil:
			force(*pair[0], *pair[1])
		default: // Whisper leaves its language open so.
			force(*pair[0], languages...)
		}
	}
	if len(c.ForcedDecoderIDs) == 0 && len(languages) > 0 {
		if force(1, languages...); c.Tasks["transcribe"] > 0 {
			force(2, c.Tasks["transcribe"])
		}
	}
	if id := c.NoTimestamps; id != nil && !c.ReturnTimestamps && !slices.Equal(r.Forced[r.First-1], []int64{*id}) {
		force(r.First, *id)
	}
	return r, nil
}

const maxForced = 16

// ruled returns the scores of the token at a position, with minus infinity for those that may not stand there.
func (e *entry) ruled(r Rules, scores, position *graph.Node) *graph.Node {
	vocabulary, _ := scores.Shape[1].Const()
	among := func(name string, ids []int64) *graph.Node {
		set := tensor.New(tensor.Bool, vocabulary)
		for _, id := range ids {
			if 0 <= id && id < vocabulary {
				set.SetInt(int(id), 1)
			}
		}
		return e.Constant(name, set)
	}
	isAt := func(wanted int64) *graph.Node {
		return e.Map(graph.Equal, position, e.Number(tensor.Int64, float64(wanted)))
	}
	never, result := e.Number(tensor.Float32, math.Inf(-1)), scores
	if len(r.Suppressed) > 0 {
		result = e.Map(graph.Select, among("suppressed tokens", r.Suppressed), never, result)
	}
	if len(r.SuppressedFirst) > 0 && (r.First > 0 || e.index == Prefill) {
		hidden := among("tokens suppressed at first", r.SuppressedFirst)
		if r.First > 0 {
			hidden = e.Map(graph.And, hidden, isAt(r.First))
		}
		result = e.Map(graph.Select, hidden, never, result)
	}
	for _, at := range slices.Sorted(maps.Keys(r.Forced)) {
		if slices.Min(r.Forced[at]) < 0 || slices.Max(r.Forced[at]) >= vocabulary {
			graph.Failf("the configuration forces a token outside the vocabulary of %d", vocabulary)
		}
		result = e.Map(graph.Select, isAt(at), e.Map(graph.Select, among(fmt.Sprint("tokens forced at ", at), r.Forced[at]), scores, never), result)
	}
	return result
}
