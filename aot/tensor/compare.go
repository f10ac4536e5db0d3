package tensor

import (
	"fmt"
	"math"
	"slices"
)

// A Difference says how far one tensor is from another.
type Difference struct {
	// OK reports whether the tensors agree within the tolerance.
	OK bool
	// Relative is the L2 norm of the error over that of the expected values.
	Relative float64
	// Max is the largest error of one element.
	Max float64
	// Mismatches counts the elements that had to be equal and are not: integers, booleans, and
	// floats of which either is NaN or infinite.
	Mismatches int
}

// String describes the difference in a few words.
func (d Difference) String() string {
	switch {
	case d.Mismatches == 1:
		return "1 element differs"
	case d.Mismatches > 1:
		return fmt.Sprintf("%d elements differ", d.Mismatches)
	case d.Max == 0:
		return "equal"
	}
	return fmt.Sprintf("relative error %.2g, worst element off by %.2g", d.Relative, d.Max)
}

// Compare measures how far got is from want. It returns an error only if their types or shapes differ
// or either is malformed.
//
// Integers and booleans must be equal, and NaN and infinities must appear exactly where expected.
// The other floats must be within tolerance in relative L2 norm, and none may be off by more than
// four times that share of the largest expected magnitude. Both bounds allow a further 1e-7, for
// results that should be zero. A tolerance of 0 demands equality.
func Compare(got, want *Tensor, tolerance float64) (Difference, error) {
	for _, t := range []*Tensor{got, want} {
		if err := t.Check(); err != nil {
			return Difference{}, err
		}
	}
	if got.DType != want.DType || !slices.Equal(got.Shape, want.Shape) {
		return Difference{}, fmt.Errorf("got %v, want %v", got, want)
	}
	var d Difference
	// Hypot keeps the norms from overflowing or vanishing at the ends of float64's range.
	var errorNorm, wantNorm, largest float64
	for i := range want.Len() {
		g, w := got.Float(i), want.Float(i)
		if !isFinite(g) || !isFinite(w) {
			if g != w && (!math.IsNaN(g) || !math.IsNaN(w)) {
				d.Mismatches++
			}
			continue
		}
		if !want.DType.IsFloat() && got.bits(i) != want.bits(i) {
			d.Mismatches++
		}
		errorNorm, wantNorm = math.Hypot(errorNorm, g-w), math.Hypot(wantNorm, w)
		d.Max, largest = max(d.Max, math.Abs(g-w)), max(largest, math.Abs(w))
	}
	d.Relative = errorNorm / max(wantNorm, 1e-30)
	slack := 0.0
	if tolerance > 0 {
		slack = 1e-7
	}
	d.OK = d.Mismatches == 0 && errorNorm <= tolerance*wantNorm+slack && d.Max <= 4*tolerance*largest+slack
	return d, nil
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
