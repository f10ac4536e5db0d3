package cuda

import (
	"fmt"
	"math"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// index prints x.
func (p *printer) index(x sym.Expr) string {
	return p.markIndex(x.Format(func(part sym.Expr) string {
		if lo, hi := part.Bounds(); !p.kernel.WideIndices && p.kernel.Limits == nil && (lo < math.MinInt32 || hi > math.MaxInt32) {
			p.err = fmt.Errorf("internal error: the index %v does not fit the 32 bits that it was given", part)
		}
		call := func(function string, a, b sym.Expr) string {
			return fmt.Sprintf("%s<%s>(%s, %s)", function, p.indexType, p.index(a), p.index(b))
		}
		op, a, b := part.Decompose()
		// C++ truncates, and traps on a divisor of 0.
		plain := func() bool { return a.NonNegative() && b.Offset(-1).NonNegative() }
		switch {
		case op == sym.OpDim:
			return p.dim(part)
		case op == sym.OpIndex:
			return p.spelling[part]
		case op == sym.OpMin:
			return call("minimum", a, b)
		case op == sym.OpMax:
			return call("maximum", a, b)
		case op == sym.OpDiv && !plain():
			return call("floor_div", a, b)
		case op == sym.OpMod && !plain():
			return call("floor_mod", a, b)
		case op == sym.OpDiv || op == sym.OpMod:
			p.divides = true
		}
		return ""
	}))
}

// operand prints x so that it can be multiplied or divided by.
func (p *printer) operand(x sym.Expr) string {
	if op, _, _ := x.Decompose(); op == sym.OpConst || op == sym.OpDim || op == sym.OpIndex {
		return p.index(x)
	}
	return "(" + p.index(x) + ")"
}

// address prints a pointer to element x.
func (p *printer) address(pointer string, x sym.Expr) string {
	if x.IsZero() {
		return pointer
	}
	return fmt.Sprintf("&%s[%s]", pointer, p.subscript(x))
}

// condition prints that mask and all of guards hold, or "" if they always do.
func (p *printer) condition(mask loop.Mask, guards ...string) string {
	var parts []string
	for _, guard := range guards {
		if guard != "" {
			parts = append(parts, guard)
		}
	}
	for _, slack := range mask.Slacks() {
		above, below := kernel.Sides(slack)
		if _, constant := above.Const(); constant && !below.IsZero() {
			parts = append(parts, p.index(below)+" < "+p.index(above.Offset(1)))
		} else {
			parts = append(parts, p.index(above)+" >= "+p.index(below))
		}
	}
	return strings.Join(parts, " && ")
}

// below prints that the loop variable v is in range, or "" if steps of so many never overshoot.
func (p *printer) below(v sym.Expr, step int64) string {
	if v.IsZero() || v.Extent().MultipleOf(step) {
		return ""
	}
	return v.Name() + " < " + p.index(v.Extent())
}

// when prints body under condition, which may be "".
func (p *printer) when(condition string, body func()) {
	if condition == "" {
		body()
	} else {
		p.braces("if ("+condition+")", body)
	}
}

// guardOf names a condition, which may be "".
func (p *printer) guardOf(condition string) string {
	if condition == "" {
		return ""
	}
	p.linef("const bool inside = %s;", condition)
	return "inside"
}

// coordinates prints the arguments that give a box's first element.
func (p *printer) coordinates(m *kernel.TensorMap) string {
	text := p.tensorMap(m)
	for _, d := range m.Dims {
		text += ", " + p.index(d.Value())
	}
	return text
}

// indices prints each of exprs.
func (p *printer) indices(exprs []sym.Expr) (texts []string) {
	for _, x := range exprs {
		texts = append(texts, p.index(x))
	}
	return texts
}
