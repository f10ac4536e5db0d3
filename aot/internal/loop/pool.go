package loop

import (
	"math"
	"slices"
	"strconv"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Pool makes a program's values.
type Pool struct {
	values  map[recipe]*Value
	checked map[sym.Expr]*Value // by Var
}

// NewPool returns an empty pool.
func NewPool() *Pool { return &Pool{map[recipe]*Value{}, map[sym.Expr]*Value{}} }

func (p *Pool) make(r recipe) *Value {
	if v, ok := p.values[r]; ok {
		return v
	}
	v := &Value{recipe: r}
	v.Args = append(slices.Clone(v.Operands()), p.Coordinates(r.Index, r.Mask.slack)...)
	free := slices.Concat(r.Index.Vars(), r.Mask.slack.Vars())
	for _, arg := range v.Args {
		free = append(free, arg.free...)
	}
	for _, variable := range free {
		if !v.Uses(variable) && (r.Op != Reduce || !r.Index.Uses(variable)) {
			v.free = append(v.free, variable)
		}
	}
	p.values[r] = v
	return v
}

// Coordinates returns the Checked values that exprs mention.
func (p *Pool) Coordinates(exprs ...sym.Expr) []*Value {
	var values []*Value
	for _, e := range exprs {
		for _, variable := range e.Vars() {
			if v, ok := p.checked[variable]; ok {
				values = append(values, v)
			}
		}
	}
	return values
}

// Const returns a constant.
func (p *Pool) Const(c graph.Scalar) *Value {
	return p.make(recipe{Op: Const, DType: c.DType, Const: c})
}

// Index returns e as an int64.
func (p *Pool) Index(e sym.Expr) *Value {
	if c, ok := e.Const(); ok {
		return p.Const(graph.Int(tensor.Int64, c))
	}
	return p.make(recipe{Op: Index, DType: tensor.Int64, Index: e})
}

// Holds returns whether mask holds.
func (p *Pool) Holds(mask Mask) *Value {
	switch {
	case mask.Always():
		return p.Const(graph.Int(tensor.Bool, 1))
	case mask.Never():
		return p.Const(graph.Int(tensor.Bool, 0))
	}
	return p.make(recipe{Op: Holds, DType: tensor.Bool, Mask: mask})
}

// Load reads buffer where mask holds. The result has type dtype, which the buffer may store narrowed.
func (p *Pool) Load(buffer *Buffer, dtype tensor.DType, index sym.Expr, mask Mask) *Value {
	if mask.Never() || buffer.Size.IsZero() {
		return p.Const(graph.Int(dtype, 0))
	}
	return p.make(recipe{Op: Load, DType: dtype, Buffer: buffer, Index: index, Mask: mask})
}

// Reduce folds v with fn over the loops that number the columns in col.
func (p *Pool) Reduce(fn graph.Fn, v *Value, col sym.Expr) *Value {
	if col.IsZero() {
		return v
	}
	return p.make(recipe{Op: Reduce, DType: v.DType, Fn: fn, Index: col, operands: [3]*Value{v}})
}

// Result returns a template's result at position.
func (p *Pool) Result(dtype tensor.DType, position sym.Expr) *Value {
	return p.make(recipe{Op: Result, DType: dtype, Index: position})
}

// Coordinate turns v into a coordinate in [0, limit), counting from the end if v is negative.
// Unless that is proved to work, it is checked at run time, and a bad one becomes 0.
func (p *Pool) Coordinate(v *Value, limit sym.Expr, mask Mask, fault *Fault) (coordinate sym.Expr, check *Value) {
	if e, ok := v.asIndex(); ok {
		for _, candidate := range []sym.Expr{e, e.Add(limit)} {
			if candidate.NonNegative() && sym.LessEqual(candidate.Offset(1), limit) {
				return candidate, nil
			}
		}
	}
	check = p.make(recipe{Op: Checked, DType: tensor.Int64, Index: limit, Mask: mask, Fault: fault, operands: [3]*Value{v}})
	if check.Var.IsZero() {
		// The variable of a limit of 1 would be a constant, and the check would be lost with it.
		if limit == sym.One {
			limit = sym.Const(2)
		}
		check.Var = sym.Index("g"+strconv.Itoa(len(p.checked)), limit)
		p.checked[check.Var] = check
	}
	return check.Var, check
}

// Bounded returns the int64 v, clamped to [0, most], as a variable that indices can be made of.
func (p *Pool) Bounded(v *Value, most sym.Expr) *Value {
	if e, ok := v.asIndex(); ok {
		return p.Index(sym.Min(sym.Max(e, sym.Expr{}), most))
	}
	clamped := p.Apply(graph.Min, v.DType, p.Apply(graph.Max, v.DType, v, p.Index(sym.Expr{})), p.Index(most))
	variable, _ := p.Coordinate(clamped, most.Offset(1), Mask{}, nil)
	return p.Index(variable)
}

// Divisor returns the integer v, checked at run time unless it is proved not to be 0.
func (p *Pool) Divisor(v *Value, mask Mask, fault *Fault) *Value {
	if lo, hi := v.bounds(); lo > 0 || hi < 0 || mask.Never() {
		return v
	}
	return p.make(recipe{Op: Divisor, DType: v.DType, Mask: mask, Fault: fault, operands: [3]*Value{v}})
}

// Apply returns fn of operands.
func (p *Pool) Apply(fn graph.Fn, dtype tensor.DType, operands ...*Value) *Value {
	if v := p.fold(fn, dtype, operands); v != nil {
		return v
	}
	r := recipe{Op: Apply, DType: dtype, Fn: fn}
	copy(r.operands[:], operands)
	return p.make(r)
}

// Term returns x times y where counts holds, and 0 elsewhere.
func (p *Pool) Term(x, y *Value, counts Mask) *Value {
	return p.Apply(graph.Select, x.DType, p.Holds(counts), p.Apply(graph.Mul, x.DType, x, y), p.Const(graph.Int(x.DType, 0)))
}

// fold keeps what is known about positions in the form of expressions, where it can be proved with.
func (p *Pool) fold(fn graph.Fn, dtype tensor.DType, operands []*Value) *Value {
	x, y := operands[0], operands[len(operands)-1]
	switch {
	case fn == graph.Select && x.Op == Const:
		return operands[2-x.Const.Int()]
	case fn == graph.Not && x.Op == Holds && len(x.Mask.Slacks()) == 1:
		return p.Holds(Mask{}.And(x.Mask.slack.Scale(-1).Offset(-1)))
	case fn == graph.Not && x.Op == Const && x.DType == tensor.Bool:
		return p.Const(graph.Int(tensor.Bool, 1-x.Const.Int()))
	case fn == graph.Cast && dtype == tensor.Bool && x.Is(graph.Cast) && x.Args[0].Op == Holds:
		return x.Args[0]
	case fn == graph.Select && x.Is(graph.Not):
		return p.Apply(fn, y.DType, x.Args[0], y, operands[1])
	case fn == graph.And && x.Op == Holds && y.Op == Holds:
		return p.Holds(x.Mask.And(y.Mask.Slacks()...))
	case fn == graph.And && x.DType == tensor.Bool && y.Op == Const:
		x, y = y, x
		fallthrough
	case fn == graph.And && x.DType == tensor.Bool && x.Op == Const:
		if x.Const.Int() == 0 {
			return x
		}
		return y
	}
	a, aOK := x.asIndex()
	b, bOK := y.asIndex()
	if !aOK || !bOK {
		return nil
	}
	switch fn {
	case graph.Add:
		return p.Index(a.Add(b))
	case graph.Sub:
		return p.Index(a.Sub(b))
	case graph.Mul:
		return p.Index(a.Mul(b))
	case graph.Less:
		return p.Holds(Mask{}.And(b.Sub(a).Offset(-1)))
	case graph.LessEqual:
		return p.Holds(Mask{}.And(b.Sub(a)))
	}
	return nil
}

// asIndex returns v as an expression, if it is one that a further product cannot overflow.
func (v *Value) asIndex() (sym.Expr, bool) {
	e := v.Index
	if v.Op == Const && v.DType == tensor.Int64 {
		e = sym.Const(v.Const.Int())
	} else if v.Op != Index {
		return e, false
	}
	lo, hi := e.Bounds()
	return e, lo >= math.MinInt32 && hi <= math.MaxInt32
}

// bounds returns limits of the integer v that are plain to see.
func (v *Value) bounds() (lo, hi float64) {
	least, most := graph.Max.Identity(v.DType).Float(), graph.Min.Identity(v.DType).Float()
	switch {
	case v.Op == Const:
		return v.Const.Float(), v.Const.Float()
	case v.Op == Index:
		lo, hi := v.Index.Bounds()
		return float64(lo), float64(hi)
	case v.Is(graph.Cast) && v.Args[0].Op == Index:
		if lo, hi := v.Args[0].bounds(); lo >= least && hi <= most {
			return lo, hi
		}
	case v.Is(graph.Max):
		for _, operand := range v.Operands() {
			if operand.Op == Const {
				least = max(least, operand.Const.Float())
			}
		}
	}
	return least, most
}
