// Package onnx reads an ONNX model into a graph.
//
// Each operator is a short function onto the graph's primitives, listed in operators.go. Nothing
// is folded: arithmetic on weights stays in the graph, and only the values that decide a shape or
// an attribute are worked out, by symbolic.go.
package onnx

import (
	"fmt"
	"unicode/utf8"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Options give what a model's file leaves open.
type Options struct {
	// Dims has the range of each symbolic dimension, keyed by its name or by "INPUT:AXIS".
	Dims map[string]Dim
	// Shapes gives inputs, by name, their shapes, whatever their labels say. A dimension in them
	// becomes one of the graph's if some axis reveals it, and is what other inputs' labels mean by its name.
	Shapes map[string]graph.Shape
	// Consts fixes inputs, by name.
	Consts map[string]*tensor.Tensor
	// Custom defines operators, keyed "domain::Name" or, in the standard domain, "Name". They
	// outrank the table and the model's own functions.
	Custom map[string]Custom
	// Outline, if not nil, is filled in with what refitting needs to know of the model.
	Outline *Outline
}

// A Dim is the range of a dimension, both ends included.
type Dim struct{ Min, Typical, Max int64 }

// Import reads the model at path. The graph's constants may point into mapped files, so they and
// whatever shares their memory are valid only until its Release is called.
func Import(path string, options Options) (*graph.Graph, error) {
	model, files, err := readModel(path)
	if err != nil {
		return nil, err
	}
	g, err := importModel(model, files, options)
	if err != nil {
		files.release()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return g, nil
}

func importModel(model *onnxpb.Model, files *dataFiles, options Options) (*graph.Graph, error) {
	options.Outline.record(model, files, options.Consts)
	im := &importer{
		Builder:   graph.NewBuilder(&graph.Graph{Release: files.release}),
		operators: operators,
		custom:    options.Custom,
		functions: functionsOf(model),
		files:     files,
		symbolic:  newSymbolic(options.Outline),
		census:    census{seen: map[*onnxpb.Node]bool{}, unsupported: map[string]*sighting{}},
	}
	return im.Graph, graph.Catch(func() { im.model(model, options) })
}

// An importer's methods fail by graph.Failf.
type importer struct {
	*graph.Builder
	operators map[string]operator // a field, since If refers back to the table
	custom    map[string]Custom
	functions map[functionID]*onnxpb.Function
	files     *dataFiles
	symbolic  *symbolic
	census    census
}

func (im *importer) model(model *onnxpb.Model, options Options) {
	top := im.newScope(model.Graph.Node, opsetsOf(model.OpsetImport))
	top.addInitializers(model.Graph)
	top.survey()
	if len(model.Graph.Output) > maxVariadic {
		graph.Failf("the model has more than the limit of %d outputs", maxVariadic)
	}
	im.declareInputs(top, model.Graph.Input, options)
	top.runAll()

	if len(model.Graph.Output) == 0 {
		graph.Failf("the model has no outputs")
	}
	seen := map[string]bool{}
	for position, output := range model.Graph.Output {
		name := output.GetName()
		if seen[name] {
			continue
		}
		seen[name] = true
		n := top.lookup(name)
		im.Origins = n.Origins
		n = im.use(n)
		portType(n.DType)
		if declared := output.GetType().GetTensorType().GetElemType(); declared != 0 && int32(n.DType) != declared {
			graph.Failf("output %q is declared as %s but is computed as %v", name, typeName(int64(declared)), n.DType)
		}
		im.Graph.Outputs = append(im.Graph.Outputs, graph.Port{Name: needText(name), Position: position, Node: n})
	}
}

// from makes source the origin of the nodes made next.
func (im *importer) from(source graph.Source) {
	needText(source.Name)
	im.Origins = []int{len(im.Graph.Sources)}
	im.Graph.Sources = append(im.Graph.Sources, source)
}

// needText checks a name that the manifest will hold.
func needText(name string) string {
	if !utf8.ValidString(name) {
		graph.Failf("%q is not UTF-8, as ONNX's text must be; the file may be damaged", name)
	}
	return name
}

// use gives each reader of stored data a node of its own, so that a plan does not depend on which
// equal tensors an exporter merged.
func (im *importer) use(n *graph.Node) *graph.Node {
	if n == nil || !graph.Is[graph.Constant](n) {
		return n
	}
	constant := n.Op.(graph.Constant)
	data := *constant.Data
	return im.Constant(constant.Name, &data)
}

// within prefixes f's failure with the place where it happened.
func within(place string, f func()) {
	if err := graph.Catch(f); err != nil {
		graph.Failf("%s: %v", place, err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		graph.Failf("%v", err)
	}
	return value
}
