// Package graphfile stores a graph in a package, so that later releases can evaluate the model that
// the package computes. The weights are not in the file: it refers to the package's slots.
package graphfile

import (
	"maps"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/graphfile/graphpb"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// formatVersion is the format that Encode writes and the newest that Parse reads.
const formatVersion = 1

var storedOps = map[sym.Op]graphpb.Expr_Op{
	sym.OpConst: graphpb.Expr_CONST, sym.OpDim: graphpb.Expr_DIM, sym.OpIndex: graphpb.Expr_INDEX,
	sym.OpAdd: graphpb.Expr_ADD, sym.OpSub: graphpb.Expr_SUB, sym.OpMul: graphpb.Expr_MUL,
	sym.OpDiv: graphpb.Expr_DIV, sym.OpMod: graphpb.Expr_MOD, sym.OpMin: graphpb.Expr_MIN, sym.OpMax: graphpb.Expr_MAX,
}

// An Outline knows which of a graph's constants are the source model's weights.
type Outline interface {
	Replaceable(graph.Constant) bool
	// Encode returns the model without the named weights.
	Encode(weights map[string]bool) ([]byte, error)
}

// Encode returns the stored form of a graph whose weights are packed. With an outline, which may be
// nil, it also stores what refitting needs. Equal graphs give equal bytes.
func Encode(g *graph.Graph, outline Outline) ([]byte, error) {
	e := &encoder{
		file:  &graphpb.File{FormatVersion: formatVersion},
		exprs: map[sym.Expr]uint32{},
		nodes: map[*graph.Node]uint32{},
	}
	if err := graph.Catch(func() { e.graph(g) }); err != nil {
		return nil, err
	}
	if outline != nil {
		if err := e.recipes(g, outline); err != nil {
			return nil, err
		}
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(e.file)
}

// Numbers returns the index that Encode gives each of g's nodes.
func Numbers(g *graph.Graph) map[*graph.Node]uint32 {
	numbers := map[*graph.Node]uint32{}
	for i, n := range g.Nodes() {
		numbers[n] = uint32(i)
	}
	return numbers
}

type encoder struct {
	file  *graphpb.File
	exprs map[sym.Expr]uint32
	nodes map[*graph.Node]uint32
	// weights holds the constants that are stored by name alone.
	weights map[*graph.Node]bool
}

func (e *encoder) recipes(g *graph.Graph, outline Outline) (err error) {
	// A constant that kernels were compiled from cannot change, even if a slot is made from it too.
	baked := map[string]bool{}
	for n := range e.nodes {
		if constant, ok := n.Op.(graph.Constant); ok {
			baked[constant.Name] = true
		}
	}
	names := map[string]bool{}
	e.weights, e.file.Recipes = map[*graph.Node]bool{}, map[uint32]uint32{}
	for i, slot := range g.Slots {
		changes := false
		for _, n := range graph.Reachable(slot.Recipe) {
			if constant, ok := n.Op.(graph.Constant); ok && !baked[constant.Name] && outline.Replaceable(constant) {
				e.weights[n], names[constant.Name], changes = true, true, true
			}
		}
		if changes {
			if err := graph.Catch(func() { e.file.Recipes[uint32(i)] = e.node(slot.Recipe) }); err != nil {
				return err
			}
		}
	}
	e.file.Outline, err = outline.Encode(names)
	return err
}

func (e *encoder) graph(g *graph.Graph) {
	e.file.Sources = each(g.Sources, func(s graph.Source) *graphpb.Source {
		return &graphpb.Source{Name: []byte(s.Name), OpType: []byte(s.OpType)}
	})
	e.file.Dims = each(g.Dims, func(d graph.Dim) *graphpb.Dim {
		return &graphpb.Dim{Variable: e.expr(d.Var), Input: uint32(d.Input), Axis: uint32(d.Axis), Scale: d.Scale, Offset: d.Offset}
	})
	e.file.Guards = each(g.Guards, func(g graph.Guard) *graphpb.Guard {
		return &graphpb.Guard{Slack: e.expr(g.Slack), Message: []byte(g.Message)}
	})
	each(g.Nodes(), e.node) // first, and in this order, as Numbers promises
	e.file.Inputs, e.file.Outputs = each(g.Inputs, e.port), each(g.Outputs, e.port)
	e.file.Entries = g.Entries
	e.file.Effects = each(g.Effects, e.node)
}

func (e *encoder) port(p graph.Port) *graphpb.Port {
	return &graphpb.Port{Name: p.Name, Position: uint32(p.Position), Node: e.node(p.Node), Entry: uint32(p.Entry), State: p.State}
}

func (e *encoder) node(n *graph.Node) uint32 {
	if index, ok := e.nodes[n]; ok {
		return index
	}
	i := slices.IndexFunc(primitives, func(p primitive) bool { return p.goType == reflect.TypeOf(n.Op) })
	if i < 0 {
		graph.Failf("the primitive %T has no stored form", n.Op)
	}
	stored := &graphpb.Node{
		Primitive: primitives[i].name, Attributes: map[string]*graphpb.Attribute{},
		Args: each(n.Args, e.node), Dtype: uint32(n.DType), Shape: each(n.Shape, e.expr),
		Origins: convert[uint32](n.Origins), Order: convert[uint32](n.Order), Scope: uint32(n.Scope),
	}
	fields, _ := primitives[i].open(n.Op)
	if e.weights[n] {
		delete(fields, "data")
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		// Leaving zero values out lets older releases read a graph that uses no new attribute.
		if !reflect.ValueOf(fields[name]).Elem().IsZero() {
			stored.Attributes[name] = e.attribute(fields[name])
		}
	}
	e.nodes[n] = uint32(len(e.file.Nodes))
	e.file.Nodes = append(e.file.Nodes, stored)
	return e.nodes[n]
}

func (e *encoder) expr(x sym.Expr) uint32 {
	if index, ok := e.exprs[x]; ok {
		return index
	}
	op, a, b := x.Decompose()
	stored := &graphpb.Expr{Op: storedOps[op]}
	switch op {
	case sym.OpConst:
		value, _ := x.Const()
		stored.Values = []int64{value}
	case sym.OpDim:
		r := x.Range()
		stored.Name, stored.Values = x.Name(), []int64{r.Min, r.Typical, r.Max}
	case sym.OpIndex:
		stored.Name, stored.A = x.Name(), e.expr(x.Extent())
	default:
		stored.A, stored.B = e.expr(a), e.expr(b)
	}
	e.exprs[x] = uint32(len(e.file.Exprs))
	e.file.Exprs = append(e.file.Exprs, stored)
	return e.exprs[x]
}
