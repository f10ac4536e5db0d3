package loop

import "github.com/aotpack/aotpack/aot/internal/sym"

// A Measure binds the dimension Size to the int64 in Buffer. It lies inside no other step, and the
// host waits once for all that follow each other.
type Measure struct {
	Size   sym.Expr
	Buffer *Buffer
}

// Kernels returns none.
func (*Measure) Kernels() []Kernel { return nil }

// Stages cuts steps after each run of measures. The last stage may be empty.
func Stages(steps []Step) (stages [][]Step) {
	first := 0
	for i := 1; i <= len(steps); i++ {
		if IsMeasure(steps[i-1]) && (i == len(steps) || !IsMeasure(steps[i])) {
			stages, first = append(stages, steps[first:i]), i
		}
	}
	return append(stages, steps[first:])
}

// IsMeasure reports whether step is a *Measure.
func IsMeasure(step Step) bool {
	_, ok := step.(*Measure)
	return ok
}
