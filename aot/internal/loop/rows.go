package loop

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Suppress has the axes row and col, and the box as Inner. Its Operands are a box's four numbers,
// and the other arguments of graph.Suppress. Its Scratch has room for all boxes.
type Suppress struct{}

func (Suppress) kind()          {}
func (Suppress) String() string { return "suppress" }

const (
	// MaxSelected is the most elements of a row that are cheaper to find one by one than by sorting all.
	MaxSelected = 64
	// MaxRanked is the longest row in which each element may be compared with all others.
	MaxRanked = 512
)

// Merges reports whether a Sort that finds count of length elements needs Scratch for two copies
// of its rows. Any other does a bounded amount of work for each element.
func Merges(count, length sym.Expr) bool {
	_, most := count.Bounds()
	_, longest := length.Bounds()
	return most > MaxSelected && longest > MaxRanked
}

// RankedWords returns how many 8-byte words hold an element together with its position.
func RankedWords(dtype tensor.DType, length sym.Expr) int64 {
	if _, longest := length.Bounds(); dtype.Size() > 4 || longest > math.MaxInt32 {
		return 2
	}
	return 1
}
