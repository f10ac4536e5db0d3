package onnxpb

import (
	"cmp"

	"github.com/aotpack/aotpack/aot/internal/lists"
)

// This file says what the messages' fields mean, for all that read them.

// NodeName names a node that has no name after its first output.
func NodeName(node *Node) string {
	if len(node.Output) == 0 {
		return cmp.Or(node.GetName(), node.GetOpType())
	}
	return cmp.Or(node.GetName(), node.Output[0], node.GetOpType())
}

// CanonicalDomain gives the standard domain its one name, "".
func CanonicalDomain(domain string) string {
	if domain == "ai.onnx" {
		return ""
	}
	return domain
}

// OperatorName returns "Relu" for a standard operator and "domain::Name" for any other.
func OperatorName(node *Node) string {
	if domain := CanonicalDomain(node.GetDomain()); domain != "" {
		return domain + "::" + node.GetOpType()
	}
	return node.GetOpType()
}

// OpsetsOf returns the version of each domain.
func OpsetsOf(imports []*Opset) map[string]int64 {
	opsets := map[string]int64{}
	for _, opset := range imports {
		opsets[CanonicalDomain(opset.GetDomain())] = opset.GetVersion()
	}
	return opsets
}

// A FunctionID tells functions apart.
type FunctionID struct{ domain, name, overload string }

// IDOf returns the ID of a function, or of the one that a node would call.
func IDOf(domain, name, overload string) FunctionID {
	return FunctionID{CanonicalDomain(domain), name, overload}
}

// FunctionsOf returns the functions that a model defines.
func FunctionsOf(model *Model) map[FunctionID]*Function {
	functions := map[FunctionID]*Function{}
	for _, f := range model.Functions {
		functions[IDOf(f.GetDomain(), f.GetName(), f.GetOverload())] = f
	}
	return functions
}

// AxesOf returns the axes that a value declares.
func AxesOf(v *Value) []*Dimension {
	return v.GetType().GetTensorType().GetShape().GetDim()
}

// FixedSize returns the size of an axis that has one. Some converters write -1 for "any".
func FixedSize(dim *Dimension) (int64, bool) {
	return dim.GetDimValue(), dim.DimValue != nil && dim.GetDimValue() >= 0
}

// ValueNames returns the names of values, in order.
func ValueNames(values []*Value) []string {
	return lists.Each(values, (*Value).GetName)
}

// IsExternal reports whether the data is in another file.
func IsExternal(stored *Tensor) bool { return stored.GetDataLocation() == 1 }
