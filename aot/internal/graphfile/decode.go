package graphfile

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/graphfile/graphpb"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A File is a stored graph.
type File struct{ stored *graphpb.File }

// Parse reads what Encode wrote.
func Parse(data []byte) (*File, error) {
	stored := new(graphpb.File)
	err := proto.Unmarshal(data, stored)
	switch {
	case stored.FormatVersion > formatVersion:
		return nil, fmt.Errorf("the graph has format version %d and this release reads up to %d: upgrade aotpack",
			stored.FormatVersion, formatVersion)
	case err != nil || stored.FormatVersion == 0:
		return nil, errors.New("not an aotpack graph")
	}
	return &File{stored}, nil
}

// Graph returns the model in a form that the evaluator can run: each weight is a constant that
// shares the memory of its slot.
func (f *File) Graph(slots []*tensor.Tensor) (*graph.Graph, error) {
	return f.Refitted(slots, nil)
}

// Numbered is like Graph, and also returns the graph's nodes by their Numbers.
func (f *File) Numbered(slots []*tensor.Tensor) (*graph.Graph, map[uint32]*graph.Node, error) {
	d := newDecoder(f.stored)
	g, err := d.graph(slots)
	return g, d.nodes, err
}

// Packed is like Numbered, but keeps each weight a Weight, as the passes left it.
func (f *File) Packed(slots []*tensor.Tensor) (*graph.Graph, map[uint32]*graph.Node, error) {
	d := newDecoder(f.stored)
	d.packed = true
	g, err := d.graph(slots)
	return g, d.nodes, err
}

// Outline returns what the outline encoded, or nil if there was none.
func (f *File) Outline() []byte { return f.stored.Outline }

// Refitted is like Graph, but makes the slots anew from other values of the outline's weights.
// The result's Slots say how.
func (f *File) Refitted(slots []*tensor.Tensor, weights map[string]*tensor.Tensor) (*graph.Graph, error) {
	d := newDecoder(f.stored)
	d.weights = weights
	return d.graph(slots)
}

// A decoder makes nodes as they are asked for, since recipes can be made only with new weights.
type decoder struct {
	file    *graphpb.File
	builder *graph.Builder
	weights map[string]*tensor.Tensor
	packed  bool
	exprs   []sym.Expr
	nodes   map[uint32]*graph.Node
}

func newDecoder(file *graphpb.File) *decoder {
	g := &graph.Graph{Sources: each(file.Sources, func(s *graphpb.Source) graph.Source {
		return graph.Source{Name: string(s.Name), OpType: string(s.OpType)}
	})}
	return &decoder{file: file, builder: graph.NewBuilder(g), nodes: map[uint32]*graph.Node{}}
}

func (d *decoder) graph(slots []*tensor.Tensor) (*graph.Graph, error) {
	g := d.builder.Graph
	return g, graph.Catch(func() {
		d.readExprs()
		for i, slot := range slots {
			recipe := d.constant(graph.Constant{Data: slot})
			if index, ok := d.file.Recipes[uint32(i)]; ok && d.weights != nil {
				recipe = d.node(index)
			}
			if recipe.DType != slot.DType || !slices.Equal(recipe.Shape, sym.Consts(slot.Shape...)) {
				graph.Failf("the recipe of slot %d does not make a %v", i, slot)
			}
			g.Slots = append(g.Slots, graph.Slot{Recipe: recipe})
		}
		g.Dims = each(d.file.Dims, func(s *graphpb.Dim) graph.Dim {
			return graph.Dim{Var: d.expr(s.Variable), Input: int(s.Input), Axis: int(s.Axis), Scale: s.Scale, Offset: s.Offset}
		})
		g.Guards = each(d.file.Guards, func(s *graphpb.Guard) graph.Guard {
			return graph.Guard{Slack: d.expr(s.Slack), Message: string(s.Message)}
		})
		g.Inputs, g.Outputs = each(d.file.Inputs, d.port), each(d.file.Outputs, d.port)
		g.Entries, g.Effects = d.file.Entries, each(d.file.Effects, d.node)
		if err := g.Check(); err != nil {
			graph.Failf("%v", err)
		}
	})
}

func (d *decoder) readExprs() {
	for _, stored := range d.file.Exprs {
		d.exprs = append(d.exprs, d.makeExpr(stored))
	}
}

func (d *decoder) makeExpr(s *graphpb.Expr) sym.Expr {
	switch s.Op {
	case graphpb.Expr_CONST:
		return sym.Const(at(s.Values, 0))
	case graphpb.Expr_DIM:
		return sym.Dim(s.Name, sym.Range{Min: at(s.Values, 0), Typical: at(s.Values, 1), Max: at(s.Values, 2)})
	case graphpb.Expr_INDEX:
		return sym.Index(s.Name, d.expr(s.A))
	}
	for op, stored := range storedOps {
		if stored == s.Op {
			return sym.Apply(op, d.expr(s.A), d.expr(s.B))
		}
	}
	graph.Failf("the integer operation %v is unknown: upgrade aotpack", s.Op)
	return sym.Expr{}
}

func (d *decoder) expr(index uint32) sym.Expr { return at(d.exprs, index) }

func (d *decoder) port(s *graphpb.Port) graph.Port {
	return graph.Port{Name: s.Name, Position: int(s.Position), Node: d.node(s.Node), Entry: int(s.Entry), State: s.State}
}

func (d *decoder) node(index uint32) *graph.Node {
	if n := d.nodes[index]; n != nil {
		return n
	}
	stored := at(d.file.Nodes, index)
	if slices.ContainsFunc(stored.Args, func(arg uint32) bool { return arg >= index }) {
		graph.Failf("node %d reads a later node", index)
	}
	args := each(stored.Args, d.node)
	op := d.primitive(stored)
	dtype, shape := tensor.DType(stored.Dtype), each(stored.Shape, d.expr)
	d.builder.Origins, d.builder.Scope = convert[int](stored.Origins), int(stored.Scope)
	for _, origin := range stored.Origins {
		at(d.file.Sources, origin)
	}
	switch op := op.(type) {
	case graph.Weight:
		if slot := at(d.builder.Graph.Slots, uint32(op.Slot)); d.packed {
			d.nodes[index] = d.builder.Node(op, dtype, shape)
		} else {
			d.nodes[index] = d.weight(slot.Recipe, dtype, shape, convert[int](stored.Order))
		}
	case graph.Constant:
		if op.Data == nil {
			op.Data = d.weights[op.Name]
		}
		d.nodes[index] = d.constant(op)
	default:
		d.nodes[index] = d.builder.Node(op, dtype, shape, args...)
	}
	return d.nodes[index]
}

func (d *decoder) primitive(stored *graphpb.Node) graph.Op {
	i := slices.IndexFunc(primitives, func(p primitive) bool { return p.name == stored.Primitive })
	if i < 0 {
		graph.Failf("the primitive %q is unknown: upgrade aotpack", stored.Primitive)
	}
	fields, result := primitives[i].open(nil)
	for name, attribute := range stored.Attributes {
		if fields[name] == nil {
			graph.Failf("the attribute %q of %s is unknown: upgrade aotpack", name, stored.Primitive)
		}
		d.attribute(attribute, fields[name])
	}
	return result()
}

func (d *decoder) constant(op graph.Constant) *graph.Node {
	if op.Data == nil || op.Data.Check() != nil {
		graph.Failf("the constant %q does not have the data that its shape calls for", op.Name)
	}
	return d.builder.Node(op, op.Data.DType, sym.Consts(op.Data.Shape...))
}

// weight reads a slot, which holds the tensor's axes in the given order.
func (d *decoder) weight(slot *graph.Node, dtype tensor.DType, shape graph.Shape, order []int) *graph.Node {
	if order == nil {
		order = graph.Axes(0, len(shape))
	}
	if !slices.Equal(slices.Sorted(slices.Values(order)), graph.Axes(0, len(shape))) {
		graph.Failf("%v is not an order of %d axes", order, len(shape))
	}
	n := d.builder.Reshape(slot, graph.Permute(shape, order))
	return d.builder.Cast(d.builder.Transpose(n, graph.Unpermute(graph.Axes(0, len(shape)), order)), dtype)
}
