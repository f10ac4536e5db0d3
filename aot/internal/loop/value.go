package loop

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Op says how a scalar is computed.
type Op uint8

// The scalar operations.
const (
	Const   Op = iota // Const
	Index             // Index, as an int64
	Holds             // whether Mask holds
	Load              // Buffer[Index] where Mask holds, and 0 elsewhere
	Apply             // Fn of Operands
	Checked           // Operands[0] as a coordinate below Index; raises Fault, if any, where Mask holds and it is none
	Divisor           // Operands[0]; raises Fault where Mask holds and it is 0
	Reduce            // Fn over Operands[0] for every value of the variables in Index
	Result            // what the nest's template produced at position Index
)

// A Value is an immutable scalar. A Pool makes each only once, so equal values are ==.
// Values of 16-bit float types are carried in float32.
type Value struct {
	recipe
	// Args are the operands, then the Checked values whose variables Index and Mask mention.
	Args []*Value
	// Var stands for a Checked value in expressions.
	Var sym.Expr

	free []sym.Expr // the loop variables that it depends on
}

// A recipe is all that identifies a value.
type recipe struct {
	Op       Op
	DType    tensor.DType
	Fn       graph.Fn
	Const    graph.Scalar
	Index    sym.Expr
	Mask     Mask
	Buffer   *Buffer
	Fault    *Fault
	operands [3]*Value
}

// Operands returns the values that v is a function of.
func (v *Value) Operands() []*Value {
	if n := slices.Index(v.operands[:], nil); n >= 0 {
		return v.operands[:n]
	}
	return v.operands[:]
}

// Uses reports whether v varies with the loop variable.
func (v *Value) Uses(variable sym.Expr) bool { return slices.Contains(v.free, variable) }

// Is reports whether v applies fn.
func (v *Value) Is(fn graph.Fn) bool { return v.Op == Apply && v.Fn == fn }

// Reachable returns roots and what they are computed from, each after its arguments. It neither
// lists nor looks beyond values for which known, if given, is true.
func Reachable(roots []*Value, known func(*Value) bool) []*Value {
	var order []*Value
	seen := map[*Value]bool{}
	var visit func(*Value)
	visit = func(v *Value) {
		if seen[v] || (known != nil && known(v)) {
			return
		}
		seen[v] = true
		for _, arg := range v.Args {
			visit(arg)
		}
		order = append(order, v)
	}
	for _, root := range roots {
		visit(root)
	}
	return order
}
