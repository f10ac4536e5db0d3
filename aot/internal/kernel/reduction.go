package kernel

import (
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A Reduction spreads rows over a block. A team of threads, Width apart, folds each row or vector of
// rows; thread = (group·Team + member)·Width + x.
type Reduction struct {
	// One of the two is split into lanes: Cols for a row reduction and Rows for a column reduction.
	Rows, Cols           Split
	Team, Width, Threads int64
	// Steps, if not 0, is a fixed number of vectors for each member that covers the longest row.
	Steps  int64
	Passes []Pass
	// Stores are those for each row, which follow the passes.
	Stores []loop.Store
}

// A Pass is one walk along the row.
type Pass struct {
	Folds  []Fold
	Stores []loop.Store
	// Holds are the values that stay in registers for a later pass.
	Holds      []*loop.Value
	Prefetches []Prefetch
}

// A Fold is a Reduce. If Sum is set, it is the maximum of a softmax whose sum is found along with it.
type Fold struct{ Value, Sum *loop.Value }

// A Prefetch asks L2 for Buffer[Index] where Mask holds.
type Prefetch struct {
	Buffer *loop.Buffer
	Index  sym.Expr
	Mask   loop.Mask
}

// Vectors returns the split that has the lanes.
func (r *Reduction) Vectors() Split {
	if r.Rows.Lanes > 1 {
		return r.Rows
	}
	return r.Cols
}

// RowsPerBlock counts vectors of rows.
func (r *Reduction) RowsPerBlock() int64 { return r.Threads / r.Team }

// AlongRow reports whether v differs from one column to the next.
func (r *Reduction) AlongRow(v *loop.Value) bool { return v.Uses(r.Cols.Vector) || v.Uses(r.Cols.Lane) }

// MayBeEmpty reports whether a row can have no columns, in which case its terms must not be loaded.
func (r *Reduction) MayBeEmpty() bool { return !r.Cols.Of.Extent().Offset(-1).NonNegative() }

// Roots returns what p stores and folds.
func (p Pass) Roots() []*loop.Value {
	roots := loop.Stored(p.Stores)
	for _, f := range p.Folds {
		roots = append(roots, f.Value.Operands()[0])
	}
	return roots
}

func (r *Reduction) addIndices(x *indices) {
	x.addLoops(r.Rows.Vector, r.Cols.Of)
	x.addStores(r.Stores)
	for _, p := range r.Passes {
		x.addStores(p.Stores)
		for _, ahead := range p.Prefetches {
			x.add(ahead.Index)
		}
	}
}
