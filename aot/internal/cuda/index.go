package cuda

import (
	"fmt"
	"math"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// maxNarrowIndex leaves room for the threads of a last block, which count past a loop's end.
const maxNarrowIndex = math.MaxInt32 - 1<<24

// measure notes whether x needs 64 bits.
func (e *emitter) measure(x sym.Expr) {
	lo, hi := x.Bounds()
	e.overflows = e.overflows || lo < -maxNarrowIndex || hi > maxNarrowIndex
}

// index prints x.
func (e *emitter) index(x sym.Expr) string {
	return x.Format(func(part sym.Expr) string {
		e.measure(part)
		call := func(function string, a, b sym.Expr) string {
			return fmt.Sprintf("%s<%s>(%s, %s)", function, e.indexType, e.index(a), e.index(b))
		}
		op, a, b := part.Decompose()
		// C++ truncates, and traps on a divisor of 0.
		plain := func() bool { return a.NonNegative() && b.Offset(-1).NonNegative() }
		switch {
		case op == sym.OpDim:
			return e.dim(part)
		case op == sym.OpIndex:
			return e.spelling[part]
		case op == sym.OpMin:
			return call("minimum", a, b)
		case op == sym.OpMax:
			return call("maximum", a, b)
		case op == sym.OpDiv && !plain():
			return call("floor_div", a, b)
		case op == sym.OpMod && !plain():
			return call("floor_mod", a, b)
		}
		return ""
	})
}

// operand prints x so that it can be multiplied or divided by.
func (e *emitter) operand(x sym.Expr) string {
	if text := e.index(x); strings.Contains(text, " ") {
		return "(" + text + ")"
	}
	return e.index(x)
}

// address prints a pointer to element x.
func (e *emitter) address(pointer string, x sym.Expr) string {
	if x.IsZero() {
		return pointer
	}
	return fmt.Sprintf("&%s[%s]", pointer, e.index(x))
}

// condition prints that mask and all of guards hold, or "" if they always do.
func (e *emitter) condition(mask loop.Mask, guards ...string) string {
	var parts []string
	for _, guard := range guards {
		if guard != "" {
			parts = append(parts, guard)
		}
	}
	for _, slack := range mask.Slacks() {
		var below sym.Expr
		for op, a, b := slack.Decompose(); op == sym.OpSub; op, a, b = slack.Decompose() {
			slack, below = a, below.Add(b)
		}
		if _, constant := slack.Const(); constant && !below.IsZero() {
			parts = append(parts, e.index(below)+" < "+e.index(slack.Offset(1)))
		} else {
			parts = append(parts, e.index(slack)+" >= "+e.index(below))
		}
	}
	return strings.Join(parts, " && ")
}

// below prints that the loop variable v is in range, or "" if steps of so many never overshoot.
func (e *emitter) below(v sym.Expr, step int64) string {
	if v.IsZero() || v.Extent().MultipleOf(step) {
		return ""
	}
	return v.Name() + " < " + e.index(v.Extent())
}

// when prints body under condition, which may be "".
func (e *emitter) when(condition string, body func()) {
	if condition == "" {
		body()
	} else {
		e.braces("if ("+condition+")", body)
	}
}
