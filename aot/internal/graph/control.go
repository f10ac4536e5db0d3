package graph

import (
	"errors"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Control flow leaves the graph flat. A Loop or an If takes all that its regions compute as
// arguments, is itself true and of rank 0, and hands its values to Result nodes. Only Place knows
// which node runs when, so a pass needs no notion of nesting.
type (
	// Loop makes Count trips, or none if that is negative. Its arguments are its Carried nodes, what
	// each becomes for the next trip, the Rows that each trip adds to a stack, and its assertions.
	// Its results are the carried values after the last trip, and then the stacks, of Count rows.
	Loop struct {
		ID            int
		Count         sym.Expr
		Carried, Rows int
		// Tested also ends it once the first carried value, a bool, is false. The last then counts
		// the trips, and rows that are left are 0.
		Tested bool
	}

	// Carried is a value of the Loop with that ID as a trip starts. Its argument is the first trip's.
	Carried struct{ Loop, Index int }

	// Trip is the int64 number, from 0, of the current trip of a Loop that is not Tested.
	Trip struct{ Loop int }

	// If computes one of two sides, as its first argument says: a bool or, if dimensions decide, an
	// Iota that is 0 or 1. Then arguments are the first side's, and the rest the second's. A side has
	// a value for each of the Results, and then its assertions.
	If struct{ ID, Results, Then int }
)

func (Loop) primitive()    {}
func (Carried) primitive() {}
func (Trip) primitive()    {}
func (If) primitive()      {}

// Parts splits a loop's arguments.
func (l Loop) Parts(args []*Node) (carried, next, rows []*Node) {
	return args[:l.Carried], args[l.Carried : 2*l.Carried], args[2*l.Carried:][:l.Rows]
}

// Values returns what each side makes of the results.
func (i If) Values(args []*Node) [2][]*Node {
	return [2][]*Node{args[1:][:i.Results], args[1+i.Then:][:i.Results]}
}

// IsControl reports whether n is a Loop or an If.
func (n *Node) IsControl() bool { return Is[Loop](n) || Is[If](n) }

// Formula returns the expression that the int64 n is, if it is one.
func (n *Node) Formula() (sym.Expr, bool) {
	if splat, ok := n.Op.(Splat); ok && n.DType == tensor.Int64 {
		return sym.Const(splat.Value.Int()), true
	}
	iota, ok := n.Op.(Iota)
	return iota.Value, ok
}

// Flow returns the nodes whose values a Carried node, or a Result of control flow, may take on.
// Loops has each Loop by its ID.
func (n *Node) Flow(loops map[int]*Node) []*Node {
	switch op := n.Op.(type) {
	case Carried:
		if loop := loops[op.Loop]; loop != nil {
			_, next, _ := loop.Op.(Loop).Parts(loop.Args)
			return []*Node{n.Args[0], next[op.Index]}
		}
	case Result:
		switch control := n.Args[0].Op.(type) {
		case Loop:
			if carried, _, rows := control.Parts(n.Args[0].Args); op.Index >= len(carried) {
				return rows[op.Index-len(carried):][:1]
			}
			return n.Args[0].Args[op.Index:][:1]
		case If:
			sides := control.Values(n.Args[0].Args)
			return []*Node{sides[0][op.Index], sides[1][op.Index]}
		}
	}
	return nil
}

// checkControl is check for the primitives of this file and their results.
func (n *Node) checkControl() error {
	alike := func(x, y *Node) bool { return x.DType == y.DType && slices.Equal(x.Shape, y.Shape) }
	isFlag := func(x *Node) bool { return x.DType == tensor.Bool && x.Rank() == 0 }
	fits := true
	switch op := n.Op.(type) {
	case Carried:
		fits = len(n.Args) == 1 && alike(n, n.Args[0])
	case Loop:
		if min(op.Carried, op.Rows) < 0 || max(op.Carried, op.Rows) > len(n.Args) || len(n.Args) < 2*op.Carried+op.Rows {
			return errArity
		}
		carried, next, _ := op.Parts(n.Args)
		for i, value := range carried {
			fits = fits && value.Op == Carried{op.ID, i} && alike(value, next[i])
		}
		fits = fits && (!op.Tested || (len(carried) > 1 && isFlag(carried[0])))
	case If:
		if op.Results < 0 || op.Then < op.Results || op.Then > len(n.Args) || len(n.Args) < 1+op.Then+op.Results {
			return errArity
		}
		_, isFormula := n.Args[0].Formula()
		sides := op.Values(n.Args)
		fits = (isFormula || isFlag(n.Args[0])) && slices.EqualFunc(sides[0], sides[1], alike)
	case Result:
		if len(n.Args) == 1 && n.Args[0].IsControl() {
			results := n.Args[0].Results()
			fits = op.Index >= 0 && op.Index < len(results) && alike(n, results[op.Index])
		}
	}
	if !fits {
		return errors.New("the values of a loop or of an if differ in type or shape")
	}
	return nil
}

// Results returns nodes with the type and shape of each result of a Loop or an If.
func (n *Node) Results() []*Node {
	loop, ok := n.Op.(Loop)
	if !ok {
		return n.Op.(If).Values(n.Args)[0]
	}
	carried, _, rows := loop.Parts(n.Args)
	results := slices.Clone(carried)
	for _, row := range rows {
		results = append(results, &Node{DType: row.DType, Shape: append(Shape{sym.Max(loop.Count, sym.Expr{})}, row.Shape...)})
	}
	return results
}
