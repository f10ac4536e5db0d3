// Package attention is the family of main loops for attention: the attention_*.cuh headers, whose
// hooks attention.cuh describes. The choice among them is a pure function of the problem and the target.
package attention

import (
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Problem is softmax(scores(Q·Kᵀ))·V for each of Batch × Heads heads. The rows of Q, K and V must
// be contiguous, and made of aligned 16-byte vectors.
type Problem struct {
	Batch, Heads, Queries, Keys sym.Expr
	// HeadSize is the length of a row of Q or K, and ValueSize that of a row of V or of the output.
	HeadSize, ValueSize int
	// DType is the type of Q, K and V in memory.
	DType tensor.DType
	// SplitFloats lets tensor cores multiply float32 in parts.
	SplitFloats bool
	// Affine promises that tensor maps describe Q, K and V, each with its rows along dimension 0 and
	// its queries or keys as one further dimension.
	Affine bool
	// Uneven says that an operand is padded, or that the rows of K or V are not evenly spaced, which only the flash kernels take.
	Uneven bool
	// FixedSteps says that the distance between rows, of K and of V, is a constant. It affects only the choice.
	FixedSteps bool

	// Group is how many neighbouring heads have the same K, V and range of keys. It divides Heads.
	Group int
	// GuessableRange promises that the range's hook is safe to call on stale memory.
	GuessableRange bool

	// Causal says that a query sees only the keys up to its own. It affects only the choice.
	Causal bool
	// HasLength says that Keys is a capacity, of which the device knows how much is filled.
	HasLength bool
	// ZeroMaskedRows makes a row whose softmax is undefined 0, and not NaN.
	ZeroMaskedRows bool
	// ScoreLanes is how many keys one call of the score hook takes: 1, or 2 if that divides Keys.
	// It is 0 if there is no hook.
	ScoreLanes int
	// ScoreCost estimates the score hook's instructions for each score: 2 for an additive mask.
	ScoreCost int
	// PureScores says that ScoreCost is all arithmetic, and no loads. It affects only the choice.
	PureScores bool
	// Surveyed says that the score hook comes with a survey of its mask. ScoreCost is then that of the rest.
	Surveyed bool
	// MaxLanes is the most elements that one call of the output hook can take: 1, 2, 4 or 8.
	MaxLanes int
}

func (p Problem) isHalf() bool { return p.DType == tensor.Float16 || p.DType == tensor.BFloat16 }

// FitsHead reports whether the templates take rows of Q, K or V of this size.
func FitsHead(size sym.Expr) bool {
	n, fixed := size.Const()
	return fixed && n > 0 && n <= 256 && n%8 == 0
}

// mainLoops has, for each, the configs that compute a problem on a target. Of equally fast ones, the first wins.
var mainLoops = []func(Problem, target.Target) []Config{wgmmaConfigs, shortConfigs, mmaConfigs, spreadConfigs}

// Candidates returns every configuration that computes p on t, the fastest at p's typical sizes
// first. Tensor cores need mma.sync, and heads that FitsHead or FitsFloatHead. A single query
// splits its keys instead, and so does a problem with a length that the flash kernels cannot take.
func Candidates(p Problem, t target.Target) (configs []Config) {
	if p.isHalf() && FitsHead(sym.Const(int64(p.HeadSize))) && FitsHead(sym.Const(int64(p.ValueSize))) {
		for _, mainLoop := range mainLoops {
			configs = append(configs, mainLoop(p, t)...)
		}
	}
	if p.splitsFloats() {
		configs = bf16x6Configs(p, t)
	}
	if !p.Uneven && (p.Queries == sym.One || (p.HasLength && configs == nil)) {
		configs = splitConfigs(p, t)
	}
	return template.Rank(configs, func(c Config) float64 { return c.microseconds(t.Costs, p) })
}
