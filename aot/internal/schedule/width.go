package schedule

import (
	"fmt"
	"math"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// maxNarrowIndex leaves room for the threads of a last block, which count past a loop's end.
const maxNarrowIndex = math.MaxInt32 - 1<<24

// isWide reports whether x, or a step on the way to it, may need 64 bits.
func isWide(x sym.Expr) bool {
	if lo, hi := x.Bounds(); lo < -maxNarrowIndex || hi > maxNarrowIndex {
		return true
	}
	op, a, b := x.Decompose()
	return op != sym.OpConst && op != sym.OpDim && op != sym.OpIndex && (isWide(a) || isWide(b))
}

// checkSizes refuses a problem that a main loop cannot count through, whatever its hooks' indices are.
func checkSizes(body kernel.Body) error {
	if call, ok := body.(*kernel.Call); ok {
		for _, size := range call.Sizes {
			if kernel.Largest(size) > math.MaxInt32 {
				return fmt.Errorf("a matrix has %v rows or columns, which may be more than 2^31; narrow the range of its dimensions", size)
			}
		}
	}
	return nil
}
