package graph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Builder makes nodes. It returns an existing node where an equal one was made before.
//
// Its methods panic with an *Error on operands that do not fit, so that an operator's definition
// reads as its formula. Catch turns that back into an error.
type Builder struct {
	Graph   *Graph
	Origins []int // given to new nodes
	Scope   int   // likewise
	// Trips has the trip's number for each loop whose body is being built, from the outermost.
	Trips []*Node
	// Stretches, if set, reports whether some run has size at 1 and other not, so that it broadcasts.
	Stretches func(size, other sym.Expr) bool

	nodes map[string]*Node
	ids   map[*Node]int
	// isUnfit says that the failure under way is of a requirement that no run could meet.
	isUnfit bool
	// replaced has, during a Rewrite, what has become of each old node.
	replaced map[*Node]*Node
}

// NewBuilder returns a builder that adds its guards and effects to g.
func NewBuilder(g *Graph) *Builder {
	return &Builder{Graph: g, nodes: map[string]*Node{}, ids: map[*Node]int{}}
}

// Len returns the number of nodes made.
func (b *Builder) Len() int { return len(b.nodes) }

// An Error says why a node cannot be made.
type Error struct{ Message string }

func (e *Error) Error() string { return e.Message }

// Failf abandons the node being made.
func Failf(format string, args ...any) { panic(&Error{fmt.Sprintf(format, args...)}) }

// Catch runs f and returns the *Error or sym.TooLongError that it fails with, if any.
func Catch(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			err = r
		case sym.TooLongError:
			err = r
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// Node makes a node as it is described, without broadcasting or simplifying.
func (b *Builder) Node(op Op, dtype tensor.DType, shape Shape, args ...*Node) *Node {
	n := &Node{Op: op, Args: slices.Clone(args), DType: dtype, Storage: dtype, Operands: dtype, Shape: slices.Clone(shape), Origins: b.Origins}
	n.constant = !isMadeByRun(op) && !mentionsDims(n) && !slices.ContainsFunc(args, func(arg *Node) bool { return !arg.constant })
	if !n.constant && len(args) > 0 {
		n.Scope = b.Scope
	}
	key := b.key(n)
	if existing, ok := b.nodes[key]; ok {
		return existing
	}
	if err := n.check(); err != nil {
		Failf("%v", err)
	}
	b.nodes[key] = n
	return n
}

// isMadeByRun reports whether op is no constant, whatever its arguments are.
func isMadeByRun(op Op) bool {
	switch op.(type) {
	case Input, Weight, Assert, Call, Loop, Carried, Trip, If:
		return true
	}
	return false
}

func (b *Builder) key(n *Node) string {
	var key strings.Builder
	switch op := n.Op.(type) {
	case Constant:
		fmt.Fprintf(&key, "%p", op.Data)
	case Splat:
		fmt.Fprintf(&key, "splat %x", op.Value.Bits)
	default:
		fmt.Fprintf(&key, "%T%v", op, op)
	}
	key.WriteString(n.DType.String() + "@" + strconv.Itoa(n.Scope))
	for _, e := range n.exprs() {
		key.WriteString("," + strconv.FormatUint(e.ID(), 36))
	}
	for _, arg := range n.Args {
		if b.ids[arg] == 0 {
			b.ids[arg] = len(b.ids) + 1
		}
		key.WriteString("%" + strconv.Itoa(b.ids[arg]))
	}
	return key.String()
}

// exprs returns every expression in the node's shape and attributes.
func (n *Node) exprs() []sym.Expr {
	switch op := n.Op.(type) {
	case Iota:
		return append(slices.Clone(n.Shape), op.Value)
	case Bounded:
		return append(slices.Clone(n.Shape), op.Most)
	case Loop:
		return []sym.Expr{op.Count}
	case View:
		return slices.Concat(n.Shape, op.Index, op.Mask)
	case Conv:
		return slices.Concat(n.Shape, op.Pads)
	}
	return n.Shape
}

func mentionsDims(n *Node) bool {
	for _, e := range n.exprs() {
		for _, v := range e.Vars() {
			if op, _, _ := v.Decompose(); op == sym.OpDim {
				return true
			}
		}
	}
	return false
}

// Require makes slack ≥ 0 a condition of every run, unless it is proved. It fails if no run could
// meet it. The message states the rule; a guard's also names the node.
func (b *Builder) Require(slack sym.Expr, format string, args ...any) {
	if slack.NonNegative() || slices.ContainsFunc(b.Graph.Guards, func(g Guard) bool { return g.Slack == slack }) {
		return
	}
	message := fmt.Sprintf(format, args...)
	if _, highest := slack.Bounds(); highest < 0 {
		b.isUnfit = true
		Failf("%s", message)
	}
	if len(b.Origins) > 0 {
		message = fmt.Sprintf("%v: %s", b.Graph.Sources[b.Origins[0]], message)
	}
	b.Graph.Guards = append(b.Graph.Guards, Guard{slack, message})
}

// RequireEqual is Require for x = y.
func (b *Builder) RequireEqual(x, y sym.Expr, format string, args ...any) {
	if x != y {
		b.Require(x.Sub(y), format, args...)
		b.Require(y.Sub(x), format, args...)
	}
}

// Rewrite rebuilds g node by node. rule gets each old node and its arguments' replacements, and
// returns the node's own replacement, or nil to keep it as it is.
func (g *Graph) Rewrite(rule func(b *Builder, old *Node, args []*Node) *Node) {
	b := NewBuilder(g)
	replaced := map[*Node]*Node{}
	b.replaced = replaced
	for _, old := range g.Nodes() {
		args := make([]*Node, len(old.Args))
		for i, arg := range old.Args {
			args[i] = replaced[arg]
		}
		b.Origins, b.Scope = old.Origins, old.Scope
		n := rule(b, old, args)
		if n == nil {
			n = b.Copy(old, args)
		}
		replaced[old] = n
	}
	for _, ports := range [][]Port{g.Inputs, g.Outputs} {
		for i := range ports {
			ports[i].Node = replaced[ports[i].Node]
		}
	}
	for i, effect := range g.Effects {
		g.Effects[i] = replaced[effect]
	}
}

// Copy makes a node like old, with other arguments.
func (b *Builder) Copy(old *Node, args []*Node) *Node {
	if view, ok := old.Op.(View); ok {
		n := b.View(args[0], old.Shape, view)
		if Is[View](n) && n != args[0] {
			n.Order = old.Order
		}
		return n
	}
	op := old.Op
	if a, ok := op.(Attention); ok && b.replaced != nil {
		a.Product, a.Scores = b.replaced[a.Product], b.replaced[a.Scores]
		op = a
	}
	n := b.Node(op, old.DType, old.Shape, args...)
	n.Storage, n.Order = old.Storage, old.Order
	return n
}
