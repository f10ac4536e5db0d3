package sym

import "fmt"

// Each step of a chain can double an expression, and every walk of it. Making one that is longer
// than these limits panics with a TooLongError.
const (
	// MaxIndexLength is for one that mentions an index variable. Those are printed in kernels.
	MaxIndexLength = 1 << 12
	// MaxLength is for any other, of which the longest is the size of a workspace.
	MaxLength = 1 << 16
)

// A TooLongError is the limit that an expression passed.
type TooLongError int

func (limit TooLongError) Error() string {
	return fmt.Sprintf("the formula for a size or an index is longer than the limit of %d symbols", int(limit))
}

// Length returns the number of symbols in e, written out in full.
func (e Expr) Length() int { return e.identity().length }

func checkLength(length int, indexed bool) {
	switch {
	case indexed && length > MaxIndexLength:
		panic(TooLongError(MaxIndexLength))
	case length > MaxLength:
		panic(TooLongError(MaxLength))
	}
}
