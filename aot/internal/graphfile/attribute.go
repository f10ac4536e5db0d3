package graphfile

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/graphfile/graphpb"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// attribute returns the stored form of the field that pointer points at.
func (e *encoder) attribute(pointer any) *graphpb.Attribute {
	a := new(graphpb.Attribute)
	switch field := pointer.(type) {
	case *string:
		a.Data = []byte(*field)
	case *graph.Fn:
		a.Data = []byte(*field)
	case *bool:
		if *field {
			a.Integers = []int64{1}
		}
	case *int:
		a.Integers = []int64{int64(*field)}
	case *int64:
		a.Integers = []int64{*field}
	case *float64:
		a.Integers = []int64{int64(math.Float64bits(*field))}
	case *[]int:
		a.Integers = convert[int64](*field)
	case *[]int64:
		a.Integers = *field
	case *sym.Expr:
		a.Integers = []int64{int64(e.expr(*field))}
	case *[]sym.Expr:
		a.Integers = convert[int64](each(*field, e.expr))
	case *[]tensor.DType:
		a.Integers = convert[int64](*field)
	case *[]graph.Shape:
		a.Items = each(*field, func(shape graph.Shape) *graphpb.Attribute { return e.attribute(&shape) })
	case **graph.Node:
		a.Integers = []int64{int64(e.node(*field))}
	case *graph.Scalar:
		a.Integers = []int64{int64(field.DType), int64(field.Bits)}
	case **tensor.Tensor:
		a.Integers, a.Data = append([]int64{int64((*field).DType)}, (*field).Shape...), (*field).Data
	default:
		graph.Failf("an attribute of type %T cannot be stored", pointer)
	}
	return a
}

// attribute is the inverse of the encoder's.
func (d *decoder) attribute(a *graphpb.Attribute, pointer any) {
	switch field := pointer.(type) {
	case *string:
		*field = string(a.Data)
	case *graph.Fn:
		*field = graph.Fn(a.Data)
	case *bool:
		*field = len(a.Integers) > 0
	case *int:
		*field = int(at(a.Integers, 0))
	case *int64:
		*field = at(a.Integers, 0)
	case *float64:
		*field = math.Float64frombits(uint64(at(a.Integers, 0)))
	case *[]int:
		*field = convert[int](a.Integers)
	case *[]int64:
		*field = a.Integers
	case *sym.Expr:
		*field = d.expr(uint32(at(a.Integers, 0)))
	case *[]sym.Expr:
		*field = each(convert[uint32](a.Integers), d.expr)
	case *[]tensor.DType:
		*field = convert[tensor.DType](a.Integers)
	case *[]graph.Shape:
		*field = each(a.Items, func(item *graphpb.Attribute) graph.Shape { return each(convert[uint32](item.Integers), d.expr) })
	case **graph.Node: // It lies behind the arguments, which are made first.
		*field = d.nodes[uint32(at(a.Integers, 0))]
	case *graph.Scalar:
		*field = graph.Scalar{DType: tensor.DType(at(a.Integers, 0)), Bits: uint64(at(a.Integers, 1))}
	case **tensor.Tensor:
		*field = &tensor.Tensor{DType: tensor.DType(at(a.Integers, 0)), Shape: a.Integers[1:], Data: a.Data}
	}
}

// each maps a list, and keeps an empty one nil.
func each[From, To any](list []From, f func(From) To) []To {
	var result []To
	for _, item := range list {
		result = append(result, f(item))
	}
	return result
}

func convert[To, From int | int64 | uint32 | tensor.DType](list []From) []To {
	return each(list, func(n From) To { return To(n) })
}

// at indexes a list by a stored number.
func at[T any](list []T, index uint32) T {
	if int(index) >= len(list) {
		graph.Failf("entry %d of a list of %d does not exist", index, len(list))
	}
	return list[index]
}
