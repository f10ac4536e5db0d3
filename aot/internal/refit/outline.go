// Package refit tells whether another ONNX model differs from a package's in its weights alone,
// and which of its tensors takes the place of each.
package refit

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/tensor"
)

// An Outline is a model without its weights. A package stores one, and [Match] compares a
// fine-tuned model with it. It is ONNX and not a graph of primitives, so that a package can be
// refitted by a release that imports operators in another way.
//
// An outline is valid until the imported graph is released.
type Outline struct {
	file         source
	initializers map[string]*onnxpb.Tensor
	// baked names the initializers whose values decided a shape or an attribute.
	baked map[string]bool
}

// Record takes the model that is about to be imported, and gives each use of an initializer its own.
func (o *Outline) Record(f *onnx.File, consts map[string]*tensor.Tensor) {
	model, fixed := f.Model, slices.Collect(maps.Keys(consts))
	hoistConstants(model.Graph)
	separateUses(model.Graph, fixed)
	*o = Outline{source{f}, initializersOf(model.Graph, fixed), map[string]bool{}}
}

// Bake notes that the importer has read n's value.
func (o *Outline) Bake(n *graph.Node) {
	for _, leaf := range graph.Reachable(n) {
		if constant, ok := leaf.Op.(graph.Constant); ok {
			o.baked[constant.Name] = true
		}
	}
}

// Replaceable reports whether c is an initializer whose value the importer did not look at.
func (o *Outline) Replaceable(c graph.Constant) bool {
	stored := o.initializers[c.Name]
	if stored == nil || o.baked[c.Name] {
		return false
	}
	// A constant inside a function can have the same name.
	t, err := o.file.Tensor(stored)
	return err == nil && equalTensors(graph.AsStored(t), c.Data)
}

// Encode returns the stored form. Of the initializers in weights it keeps the type and shape, and of
// every other tensor enough to tell whether it has changed.
func (o *Outline) Encode(weights map[string]bool) ([]byte, error) {
	g := o.file.Model.Graph
	outline := &onnxpb.Model{OpsetImport: o.file.Model.OpsetImport, Graph: &onnxpb.Graph{Input: g.Input, Output: g.Output}}
	err := graph.Catch(func() {
		read := namesRead(g)
		for _, stored := range g.Initializer {
			brief := &onnxpb.Tensor{DataType: stored.DataType, Dims: stored.Dims}
			if name := stored.GetName(); read[name] && !weights[name] {
				brief = o.file.abridge(stored)
			}
			brief.Name = stored.Name
			outline.Graph.Initializer = append(outline.Graph.Initializer, brief)
		}
		outline.Graph.Node = lists.Each(g.Node, o.file.abridgeNode)
		outline.Functions = lists.Each(o.file.Model.Functions, o.file.abridgeFunction)
	})
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(outline)
}

// A source is a file whose tensors can be abridged.
type source struct{ *onnx.File }

// An abridged tensor keeps a value that is short enough for a message, and otherwise has its hash
// as the one entry of external_data.
const (
	shortTensorBytes = 64
	hashKey          = "sha256"
)

func (f source) abridge(stored *onnxpb.Tensor) *onnxpb.Tensor {
	brief := &onnxpb.Tensor{DataType: stored.DataType, Dims: stored.Dims}
	if isAbridged(stored) {
		brief.ExternalData = stored.ExternalData
		return brief
	}
	// A tensor that cannot be read was not imported: it is in a branch that is never taken.
	switch t, err := f.Tensor(stored); {
	case err != nil:
	case len(t.Data) <= shortTensorBytes:
		brief.RawData = append([]byte{}, t.Data...)
	default:
		brief.ExternalData = []*onnxpb.Entry{{Key: new(hashKey), Value: new(fmt.Sprintf("%x", sha256.Sum256(t.Data)))}}
	}
	return brief
}

func isAbridged(stored *onnxpb.Tensor) bool {
	return !onnxpb.IsExternal(stored) && len(stored.ExternalData) == 1 && stored.ExternalData[0].GetKey() == hashKey
}

// abridgeNode returns a copy of the node, with the tensors in and below its attributes abridged.
func (f source) abridgeNode(node *onnxpb.Node) *onnxpb.Node {
	node = proto.CloneOf(node)
	f.abridgeAttributes(node.Attribute)
	return node
}

func (f source) abridgeFunction(function *onnxpb.Function) *onnxpb.Function {
	function = proto.CloneOf(function)
	f.abridgeAttributes(function.AttributeProto)
	for _, node := range function.Node {
		f.abridgeAttributes(node.Attribute)
	}
	return function
}

func (f source) abridgeAttributes(attributes []*onnxpb.Attribute) {
	for _, a := range attributes {
		if a.T != nil {
			a.T = f.abridge(a.T)
		}
		for i, stored := range a.GetG().GetInitializer() {
			a.G.Initializer[i] = f.abridge(stored)
			a.G.Initializer[i].Name = stored.Name
		}
		for _, node := range a.GetG().GetNode() {
			f.abridgeAttributes(node.Attribute)
		}
	}
}

func equalTensors(a, b *tensor.Tensor) bool {
	return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) && bytes.Equal(a.Data, b.Data)
}
