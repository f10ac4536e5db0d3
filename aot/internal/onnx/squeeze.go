package onnx

// A Squeeze without axes drops an axis in the runs in which its size is 1, but a node has one rank.
// The axis is kept, which is right if the nodes that follow would make up for its absence. If they
// would not, those runs are refused.

import (
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A keptAxis is one that a Squeeze drops in some runs.
type keptAxis struct {
	size    sym.Expr
	isFirst bool
	origins []int
}

// Of these operators, the first work on single elements, and the others also broadcast.
var (
	pointwise = strings.Fields(`Abs Cast Ceil Celu Clip Cos Dropout Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN
		LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Tanh`)
	broadcasting = strings.Fields("Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor")
)

func squeezesAll(use ops.Call) bool {
	return use.Operator == "Squeeze" && len(use.Attributes) == 0 && len(use.Inputs) > 0 && use.Inputs[0] != nil &&
		!slices.ContainsFunc(use.Inputs[1:], func(axes *graph.Node) bool { return axes != nil })
}

// squeezeFixed drops only the axes that are 1 in every run.
func (im *importer) squeezeFixed(use ops.Call) []*graph.Node {
	var dropped []int64
	for axis, size := range use.Inputs[0].Shape {
		switch lo, hi := size.Bounds(); {
		case size == sym.One:
			dropped = append(dropped, int64(axis))
		case lo <= 1 && hi >= 1:
			im.kept[use.Outputs[0]] = append(im.kept[use.Outputs[0]], keptAxis{size, axis == len(dropped), im.Origins})
		}
	}
	if dropped == nil {
		return use.Inputs[:1]
	}
	use.Attributes = map[string]any{"axes": dropped}
	return im.Builder.Apply(use)
}

// guardKeptAxes follows each kept axis through the model's nodes, up to its outputs.
func (im *importer) guardKeptAxes(outputs []string) {
	if len(im.kept) == 0 {
		return
	}
	followed := map[*onnxpb.Node]bool{nil: true}
	var follow func(node *onnxpb.Node)
	follow = func(node *onnxpb.Node) {
		if !followed[node] {
			followed[node] = true
			for _, name := range namesRead(node) {
				follow(im.top.producers[name])
			}
			im.passKeptAxes(node)
		}
	}
	for _, node := range im.top.nodes {
		follow(node)
	}
	for _, name := range outputs {
		for _, axis := range im.kept[name] {
			im.needAxis(axis)
		}
	}
}

func (im *importer) passKeptAxes(node *onnxpb.Node) {
	for i, name := range namesRead(node) {
		for _, axis := range im.kept[name] {
			switch im.fateOf(axis, node, i) {
			case matters:
				im.needAxis(axis)
			case carried:
				for _, output := range node.Output {
					if output != "" && !slices.ContainsFunc(im.kept[output], axis.is) {
						im.kept[output] = append(im.kept[output], axis)
					}
				}
			}
		}
	}
}

func (a keptAxis) is(b keptAxis) bool { return a.size == b.size && a.isFirst == b.isFirst }

func (im *importer) needAxis(axis keptAxis) {
	im.Origins = axis.origins
	im.RequireNotSqueezed(axis.size)
}

// A fate is what a node would do if its input lacked an axis of size 1.
type fate int

const (
	matters  fate = iota // give another result
	carried              // give the same result, without that axis
	restored             // give the same result
)

func (im *importer) fateOf(axis keptAxis, node *onnxpb.Node, input int) fate {
	operator := onnxpb.OperatorName(node)
	linesUpByAxis := slices.ContainsFunc(node.Attribute, func(a *onnxpb.Attribute) bool { return a.GetName() == "broadcast" })
	if linesUpByAxis || input >= len(node.Input) || im.custom[operator] != nil {
		return matters
	}
	rank := func(name string) int { return im.top.values[name].Rank() }
	own := rank(node.Input[input])
	switch {
	case slices.Contains(pointwise, operator) && input == 0:
		return carried
	case operator == "Reshape" && input == 0 && len(node.Input) == 2 && !im.CopiesSizes(im.top.values[node.Input[1]]):
		return restored
	case !axis.isFirst:
	case slices.Contains(broadcasting, operator):
		if slices.ContainsFunc(node.Input, func(other string) bool { return rank(other) > own || (rank(other) == own && im.kept[other] == nil) }) {
			return restored
		}
		return carried
	case operator == "MatMul" && input == 0 && own > 1 && rank(node.Input[1]) == 2 && im.kept[node.Input[1]] == nil:
		return carried
	case slices.Contains([]string{"LayerNormalization", "LogSoftmax", "Softmax"}, operator) && input == 0:
		for _, a := range node.Attribute {
			if a.GetName() == "axis" && a.GetI() < 0 && a.GetI() > int64(-own) {
				return carried
			}
		}
	}
	return matters
}

// namesRead returns a node's inputs, and then every name that its subgraphs read.
func namesRead(node *onnxpb.Node) []string {
	names := slices.Clone(node.Input)
	for _, a := range node.Attribute {
		names = append(names, onnxpb.ValueNames(a.GetG().GetOutput())...)
		for _, inner := range a.GetG().GetNode() {
			names = append(names, namesRead(inner)...)
		}
	}
	return names
}
