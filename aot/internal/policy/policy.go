// Package policy carries the user's choices to every part of the compiler, and the compiler's
// reasons back.
package policy

import (
	"fmt"
	"io"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Pass is the name of a row in passes.Table.
type Pass string

// The optional passes.
const (
	Simplify        Pass = "simplify"
	FoldScales      Pass = "fold-scales"
	Attention       Pass = "attention"
	SurveyMasks     Pass = "survey-masks"
	MergeMatMuls    Pass = "merge-matmuls"
	PairColumns     Pass = "pair-columns"
	Float8MatMuls   Pass = "float8-matmuls"
	IntegerProducts Pass = "integer-products"
	ReshapeConvs    Pass = "reshape-convs"
	SplitPhases     Pass = "split-phases"
	ChannelsLast    Pass = "channels-last"
	SplitReductions Pass = "split-reductions"
	FoldNorms       Pass = "fold-norms"
	Inline          Pass = "inline"
	Fuse            Pass = "fuse"
	FuseColumns     Pass = "fuse-columns"
	FuseSiblings    Pass = "fuse-siblings"
	Prologues       Pass = "prologues"
	RowStatistics   Pass = "row-statistics"
	Combo           Pass = "combo"
	Branches        Pass = "branches"
	Vectorize       Pass = "vectorize"
	Tiling          Pass = "tiling"
	Coarsen         Pass = "coarsen"
	Persistent      Pass = "persistent-reductions"
	OnlineSoftmax   Pass = "online-softmax"
	TMA             Pass = "tma"
	Interleave      Pass = "interleave"
	SplitFloats     Pass = "tf32x3" // The flag keeps the name of an earlier scheme.
	ShapeRanges     Pass = "shape-ranges"
	DependentLaunch Pass = "dependent-launch"
	ReuseMemory     Pass = "reuse-memory"
)

// The passes that always run.
const (
	OrderScatters   Pass = "order-scatters"
	FindAttention   Pass = "find-attention"
	PadMatMuls      Pass = "pad-matmuls"
	Pack            Pass = "pack"
	Quantize        Pass = "quantize"
	CheckUnderflow  Pass = "check-underflow"
	ChoosePrecision Pass = "precision"
	StageOperands   Pass = "stage-operands"
	InPlace         Pass = "in-place"
	Lower           Pass = "lower"
)

// A Policy is what the user asked for. The zero value is the default.
type Policy struct {
	Precision string   // "fp32", "tf32", "fp16" or "bf16"
	KeepFP32  []string // names of ONNX nodes
	// QuantizedBits is 4 or 8 if large float weights are to be stored in so many.
	QuantizedBits int64
	FastMath      bool
	Disabled      []Pass
	Explain       io.Writer
	Dump          func(name, text string)
	Tuner         Chooser
	// Focus gives dimensions other typical sizes, and narrower ranges that hold wherever the kernel runs.
	Focus sym.Substitution
	// MayLimit, if set, reports whether runs in which a size passes 2^31 may be refused, so that
	// indices keep 32 bits. That is for ranges which the user did not choose.
	MayLimit func(size sym.Expr) bool
}

// Narrowed returns the type in which ordinary tensors of type t are stored.
func (p Policy) Narrowed(t tensor.DType) tensor.DType {
	switch {
	case t == tensor.Float32 && p.Precision == "fp16":
		return tensor.Float16
	case t == tensor.Float32 && p.Precision == "bf16":
		return tensor.BFloat16
	}
	return t
}

// Tolerance returns the relative error that the narrowest of a computation's types accounts for.
func (p Policy) Tolerance(types []tensor.DType) float64 {
	has := func(narrow tensor.DType) bool {
		return slices.ContainsFunc(types, func(t tensor.DType) bool { return p.Narrowed(t) == narrow })
	}
	switch {
	case has(tensor.Float8E4M3): // the least difference before a rounding can become a whole step after it
		return 1e-1
	case has(tensor.BFloat16):
		return 5e-2
	case has(tensor.Float16) || p.Precision == "tf32":
		return 1e-2
	}
	return 1e-4
}

// Enabled reports whether pass may run.
func (p Policy) Enabled(pass Pass) bool { return !slices.Contains(p.Disabled, pass) }

// Without returns p with one more pass switched off.
func (p Policy) Without(pass Pass) Policy {
	p.Disabled = append(slices.Clone(p.Disabled), pass)
	return p
}

// Explainf records a decision of pass and its reason.
func (p Policy) Explainf(pass Pass, format string, args ...any) {
	if p.Explain != nil {
		_, _ = fmt.Fprintf(p.Explain, "%s: %s\n", pass, fmt.Sprintf(format, args...))
	}
}

// Show hands Dump the graph or the loops as they are after a step.
func (p Policy) Show(form string, after Pass, state fmt.Stringer) {
	if p.Dump != nil {
		p.Dump(form+"-"+string(after), state.String())
	}
}
