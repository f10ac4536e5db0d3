// Package gemm is the family of main loops for matrix products: the gemm_*.cuh headers, each of which
// describes its hooks. The choice among them is a pure function of the problem and the target, so it needs no GPU.
package gemm

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Problem is C[batch][m][n] = Σ A[batch][m][k] · B[batch][k][n], followed by an epilogue.
type Problem struct {
	Batch, M, N, K sym.Expr
	// DType is the type of both operands in memory.
	DType tensor.DType
	// TF32 lets the matrix units round float32 operands.
	TF32 bool
	// SplitFloats lets them multiply float32 operands in parts, which is as accurate as float32.
	SplitFloats bool
	// MayInterleave lets a main loop choose the order of B's columns.
	MayInterleave bool
	// Padded says that some terms are only padding, so the main loop gets the hook of gemm_padding.cuh.
	Padded bool
	// The rows of A are its m, and those of B its n.
	A, B template.Layout
	// Packing is that of B, if it can be streamed. Prologue says that A is computed, so that it must be.
	Packing  packing
	Prologue bool

	// MaxLanes is the most columns that one call of the epilogue can take: 1, 2, 4 or 8. It divides N.
	MaxLanes int
	// Group is the fewest that it can take, if that is above 1.
	Group int
	// Run, unless it is 0, is how many neighbouring columns a warp must have at once, since the epilogue folds along rows.
	Run int
	// RowValues counts the floats that the epilogue works out for each row.
	RowValues int
	// EpilogueCost estimates the epilogue's instructions for each element: 1 for a bias, 12 with a GELU.
	EpilogueCost int
}

// mainLoops has, for each, the configs that compute a problem on a target. Of equally fast ones, the first wins.
var mainLoops = []func(Problem, target.Target) []Config{
	tcgen05Configs, wgmmaConfigs, tmaMMAConfigs, mmaConfigs, bf16x6WGMMAConfigs, bf16x6MMAConfigs, streamConfigs, dotConfigs, simtConfigs,
}

// Candidates returns every configuration that computes p on t, the fastest at p's typical sizes
// first. There is always at least one.
func Candidates(p Problem, t target.Target) (configs []Config) {
	for _, mainLoop := range mainLoops {
		configs = append(configs, mainLoop(p, t)...)
	}
	configs = slices.DeleteFunc(configs, func(c Config) bool {
		_, streams := c.(stream)
		return c.common().Lanes < p.Group || p.Prologue && !streams || chunkColumns(c) < p.Run
	})
	return template.Rank(configs, func(c Config) float64 { return c.nanoseconds(t.Costs, p) })
}

// Accumulator returns the type in which products of dtype are summed and handed to the epilogue.
func Accumulator(dtype tensor.DType) tensor.DType {
	switch {
	case dtype.Size() == 8:
		return dtype
	case dtype.IsFloat():
		return tensor.Float32
	case dtype.IsUnsigned():
		return tensor.Uint32
	}
	return tensor.Int32
}
