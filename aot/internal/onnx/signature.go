package onnx

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Port is an input or output as the file declares it.
type Port struct {
	Name  string
	DType tensor.DType // not Valid if it is undeclared or unsupported
	Axes  []Axis       // nil if the rank is undeclared
}

// An Axis has a fixed size, or else a label, which may be empty.
type Axis struct {
	Size  int64 // -1 unless it is fixed
	Label string
}

// Signature returns the ports that the model at path declares, without reading its weights or
// importing its nodes. An input that has an initializer is a weight, and is left out.
func Signature(path string) (inputs, outputs []Port, err error) {
	f, err := Read(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Release()
	model, weights := f.Model, map[string]bool{}
	for _, stored := range model.Graph.Initializer {
		weights[stored.GetName()] = true
	}
	plain := slices.DeleteFunc(model.Graph.Input, func(v *onnxpb.Value) bool { return weights[v.GetName()] })
	return lists.Each(plain, portOf), lists.Each(model.Graph.Output, portOf), nil
}

func portOf(v *onnxpb.Value) Port {
	declared := v.GetType().GetTensorType()
	port := Port{Name: v.GetName()}
	port.DType, _ = ops.ElementType(int64(declared.GetElemType()))
	if declared.GetShape() != nil {
		port.Axes = lists.Each(onnxpb.AxesOf(v), func(dim *onnxpb.Dimension) Axis {
			if size, fixed := onnxpb.FixedSize(dim); fixed {
				return Axis{Size: size}
			}
			return Axis{Size: -1, Label: dim.GetDimParam()}
		})
	}
	return port
}
