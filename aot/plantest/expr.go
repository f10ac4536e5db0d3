package plantest

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/plan"
)

// An Expr is an integer that may depend on the dimensions.
type Expr struct {
	// Index is its place in its entry's Exprs.
	Index uint32
	plan  *Plan
}

// Size returns a size as an expression.
func (p *Plan) Size(size any) Expr {
	switch size := size.(type) {
	case Expr:
		return size
	case int:
		return p.Size(int64(size))
	case int64:
		return p.add(&plan.Expr{Value: size})
	}
	panic(fmt.Sprintf("plantest: a %T is not a size", size))
}

// SMCount returns the number of the device's multiprocessors.
func (p *Plan) SMCount() Expr { return p.add(&plan.Expr{Op: plan.Expr_SM_COUNT}) }

// Add returns e + size.
func (e Expr) Add(size any) Expr { return e.apply(plan.Expr_ADD, size) }

// Sub returns e - size.
func (e Expr) Sub(size any) Expr { return e.apply(plan.Expr_SUB, size) }

// Mul returns e * size.
func (e Expr) Mul(size any) Expr { return e.apply(plan.Expr_MUL, size) }

// CeilDiv returns e / size, rounded up.
func (e Expr) CeilDiv(size any) Expr { return e.Add(size).Sub(1).apply(plan.Expr_DIV, size) }

// Min returns the smaller of e and size.
func (e Expr) Min(size any) Expr { return e.apply(plan.Expr_MIN, size) }

func (e Expr) apply(op plan.Expr_Op, size any) Expr {
	return e.plan.add(&plan.Expr{Op: op, A: e.Index, B: e.plan.Size(size).Index})
}

func (p *Plan) add(e *plan.Expr) Expr {
	p.Entry.Exprs = append(p.Entry.Exprs, e)
	return Expr{uint32(len(p.Entry.Exprs) - 1), p}
}

func (p *Plan) indices(sizes []any) []uint32 {
	indices := make([]uint32, len(sizes))
	for i, size := range sizes {
		indices[i] = p.Size(size).Index
	}
	return indices
}
