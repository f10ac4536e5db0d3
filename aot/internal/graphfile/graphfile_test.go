package graphfile

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/graphfile/graphpb"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func counting(dtype tensor.DType, shape ...int64) *tensor.Tensor {
	t := tensor.New(dtype, shape...)
	for i := range t.Len() {
		t.SetFloat(i, float64(i%7))
	}
	return t
}

// example uses every primitive of format 1. weights is a float32 [3, 4].
func example(weights func(*graph.Builder) *graph.Node) *graph.Graph {
	g := &graph.Graph{Sources: []graph.Source{{Name: "not \xff UTF-8", OpType: "Assert"}}}
	b := graph.NewBuilder(g)
	b.Origins = []int{0}
	n := sym.Dim("n", sym.Range{Min: 2, Typical: 4, Max: 8})
	x := b.Node(graph.Input{}, tensor.Float32, graph.Shape{n, sym.Const(3)})
	g.Dims, g.Inputs = []graph.Dim{{Var: n, Scale: 1}}, []graph.Port{{Name: "x", Node: x}}
	b.Require(n.Mod(sym.Const(2)).Scale(-1), "n must be even")
	b.Assert(b.Map(graph.Less, x, b.Number(tensor.Float32, 100)), "x is too large")

	product := b.MatMul(x, weights(b))
	padded := b.Padded(product, graph.Shape{n.Offset(2), sym.Const(4)}, graph.Float(tensor.Float32, -1),
		func(i []sym.Expr) []sym.Expr { return []sym.Expr{i[0].Offset(-1), i[1]} })
	flat := b.Reshape(b.Concat(0, padded, b.Scan(product, 1)), graph.Shape{n.Scale(8).Offset(8)})
	order := b.Sort(flat, 0, sym.Const(3), true)
	halves := graph.Shape{sym.Const(3)}
	places := b.Iota(halves, sym.Min(graph.Coords(halves)[0].Div(sym.Const(2)), n))
	image := b.Reshape(b.Scatter(graph.Add, flat, b.Gather(flat, order), places), graph.Shape{sym.One, sym.One, flat.Shape[0]})
	conv := graph.Conv{Strides: []int64{2}, Dilations: []int64{1}, Pads: sym.Consts(0), Groups: 1}
	filtered := b.Conv(image, b.Constant("", counting(tensor.Float32, 2, 1, 2)), conv, graph.Shape{n.Scale(4).Offset(4)})
	g.Outputs = []graph.Port{{Name: "y", Node: b.Reduce(graph.Max, filtered, 1)}, {Name: "echo", Position: 1, Node: x}}
	return g
}

// The slot is float16, and holds the weights column by column.
func packedExample() (*graph.Graph, []*tensor.Tensor) {
	return example(func(*graph.Builder) *graph.Node {
		return &graph.Node{Op: graph.Weight{}, DType: tensor.Float32, Shape: sym.Consts(3, 4), Order: []int{1, 0}}
	}), []*tensor.Tensor{counting(tensor.Float16, 4, 3)}
}

func decode(data []byte, slots []*tensor.Tensor) (*graph.Graph, error) {
	file, err := Parse(data)
	if err != nil {
		return nil, err
	}
	return file.Graph(slots)
}

func TestStoredGraphsComputeTheSame(t *testing.T) {
	packed, slots := packedExample()
	fresh, err := Encode(packed, nil)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := Encode(packed, nil); !bytes.Equal(again, fresh) {
		t.Error("two encodings differ")
	}
	// This file was written by the first release. Never regenerate it.
	first, err := os.ReadFile("testdata/format1.pb")
	if err != nil {
		t.Fatal(err)
	}
	plain := example(func(b *graph.Builder) *graph.Node {
		return b.Transpose(b.Constant("", counting(tensor.Float32, 4, 3)), []int{1, 0})
	})
	run := func(g *graph.Graph, x *tensor.Tensor) (map[string]*tensor.Tensor, error) {
		return eval.Run(t.Context(), g, sym.Env{g.Dims[0].Var: x.Shape[0]}, map[string]*tensor.Tensor{"x": x})
	}
	x, large := counting(tensor.Float32, 4, 3), counting(tensor.Float32, 2, 3)
	large.SetFloat(0, 1000)
	want, err := run(plain, x)
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{"fresh": fresh, "first": first} {
		g, err := decode(data, slots)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, err := run(g, x); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
		for message, x := range map[string]*tensor.Tensor{"n must be even": counting(tensor.Float32, 3, 3), "x is too large": large} {
			if _, err := run(g, x); err == nil || !strings.Contains(err.Error(), message) {
				t.Errorf("%s: got %v, want %q", name, err, message)
			}
		}
	}
}

func TestLaterAndBrokenFiles(t *testing.T) {
	packed, slots := packedExample()
	data, err := Encode(packed, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		want string
		edit func(*graphpb.File)
	}{
		{"upgrade aotpack", func(f *graphpb.File) { f.FormatVersion++ }},
		{"upgrade aotpack", func(f *graphpb.File) { f.Nodes[0].Primitive = "future" }},
		{"upgrade aotpack", func(f *graphpb.File) { f.Nodes[0].Attributes = map[string]*graphpb.Attribute{"future": {}} }},
		{"upgrade aotpack", func(f *graphpb.File) { f.Exprs[1].Op = 99 }},
		{"not an aotpack graph", func(f *graphpb.File) { f.Reset() }},
		{"does not exist", func(f *graphpb.File) { f.Outputs[0].Node = 9999 }},
		{"does not exist", func(f *graphpb.File) { f.Sources = nil }},
		{"is not the graph's", func(f *graphpb.File) { f.Inputs = nil }},
		{"not an order", func(f *graphpb.File) {
			for _, n := range f.Nodes {
				n.Order = []uint32{7}
			}
		}},
		{"reads a later node", func(f *graphpb.File) { f.Nodes[0].Args = []uint32{0} }},
	} {
		file := new(graphpb.File)
		if err := proto.Unmarshal(data, file); err != nil {
			t.Fatal(err)
		}
		c.edit(file)
		edited, _ := proto.Marshal(file)
		if _, err := decode(edited, slots); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestEveryPrimitiveAndAttributeIsStored(t *testing.T) {
	paths, _ := filepath.Glob("../graph/*.go")
	var declared, stored []string
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Name.Name == "primitive" {
				declared = append(declared, f.Recv.List[0].Type.(*ast.Ident).Name)
			}
		}
	}
	for _, p := range primitives {
		stored = append(stored, p.goType.Name())
		if fields, _ := p.open(nil); len(fields) != p.goType.NumField() {
			t.Errorf("%s stores %d of its %d attributes", p.name, len(fields), p.goType.NumField())
		}
	}
	slices.Sort(declared)
	slices.Sort(stored)
	if !slices.Equal(declared, stored) {
		t.Errorf("the primitives are %v, and primitives.go has %v", declared, stored)
	}
}
