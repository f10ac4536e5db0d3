// Package gemm chooses a template and its tiles for a matrix product. The choice is a pure
// function of the problem and the architecture, so it needs no GPU.
//
// The templates are the gemm_*.cuh headers of package cuda, each of which describes its hooks.
package gemm

import (
	"cmp"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

// A Problem is C[batch][m][n] = Σ A[batch][m][k] · B[batch][k][n], followed by an epilogue.
type Problem struct {
	Batch, M, N, K sym.Expr
	// DType is the type of both operands in memory.
	DType tensor.DType
	// TF32 lets the matrix units round float32 operands.
	TF32 bool
	A, B Operand

	// MaxLanes is the most columns that one call of the epilogue can take: 1, 2, 4 or 8. It divides N.
	MaxLanes int
	// EpilogueCost estimates the epilogue's instructions for each element: 1 for a bias, 12 with a GELU.
	EpilogueCost int
}

// An Operand says how A or B lies in memory. Its rows are the m of A or the n of B, and its major
// axis is the one, of k and the rows, along which neighbours are nearest.
type Operand struct {
	KMajor bool
	// Aligned promises that the major axis is made of whole, aligned 16-byte vectors, each of which
	// is either in memory or all zeros.
	Aligned bool
	// Affine promises that a tensor map describes the operand, with the major axis as dimension 0
	// and the other axis as one further dimension.
	Affine bool
	// Constant promises that no kernel writes the operand, so it may be read before the previous
	// launch has ended.
	Constant bool
}

// Candidates returns every configuration that computes p on arch, the fastest at p's typical sizes
// first. There is always at least one.
func Candidates(p Problem, arch embed.Arch) []Config {
	configs := slices.Concat(wgmmaConfigs(p, arch), mmaConfigs(p, arch), simtConfigs(p))
	device := deviceFor(arch)
	times := make(map[Config]float64, len(configs))
	for _, c := range configs {
		times[c] = device.nanoseconds(c, p)
	}
	slices.SortStableFunc(configs, func(a, b Config) int { return cmp.Compare(times[a], times[b]) })
	return configs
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
