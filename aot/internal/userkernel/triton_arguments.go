package userkernel

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/triton"
	"github.com/aotpack/aotpack/aot/tensor"
)

// passesAs reports whether the tensor is the argument of any of the parameters.
func (k *kernel) passesAs(tensor string, parameters []string) bool {
	sources := k.tritonSources()
	return slices.ContainsFunc(parameters, func(parameter string) bool {
		source, given := sources[parameter]
		if table, ok := source.(map[string]any); ok {
			source = table["descriptor"]
		}
		text, _ := source.(string)
		return strings.TrimSpace(text) == tensor || !given && parameter == tensor
	})
}

// bindTritonArguments passes whatever has a parameter's name, unless args says otherwise. The rest
// are left to the configs, the heuristics and the function's defaults.
func (s *Site) bindTritonArguments(b *graph.Builder) {
	sources := s.tritonSources()
	for _, p := range s.description.Parameters {
		source, given := sources[p.Name]
		if _, inScope := s.scope[p.Name]; !given && !inScope {
			continue
		} else if !given {
			source = p.Name
		}
		arg := s.argument(b, p.Name, source)
		switch {
		case p.Constant && arg.tensor != nil:
			graph.Failf("the parameter %s is a tl.constexpr, but is given a tensor", p.Name)
		case p.Constant:
			arg.value = untyped(arg.value)
			if e, ok := arg.value.(sym.Expr); ok {
				pyexpr.Known(e, "the tl.constexpr "+p.Name)
			}
		default:
			if number, ok := typeForTriton(arg.value, p); ok {
				s.requireFits(b, p.Name, number)
				arg.value = number
			}
		}
		s.args = append(s.args, arg)
	}
}

func untyped(value any) any {
	if number, ok := value.(typed); ok {
		return number.value
	}
	return value
}

// typeForTriton types a number as Triton's launcher does, but for the whole of its range.
func typeForTriton(value any, p triton.Parameter) (typed, bool) {
	number, isTyped := value.(typed)
	switch v := value.(type) {
	case sym.Expr:
		number = typed{tensor.Int32, v}
		if low, high := v.Bounds(); low < math.MinInt32 || high > math.MaxInt32 {
			number.dtype = tensor.Int64
		}
	case float64:
		number = typed{tensor.Float32, v}
	case bool:
		number = typed{tensor.Bool, boolValue(v)}
	case string, nil:
		return typed{}, false
	}
	for dtype, name := range tritonTypes {
		if name != p.Type {
			continue
		}
		e, isInteger := number.value.(sym.Expr)
		if isTyped && dtype != number.dtype || !isInteger && !dtype.IsFloat() {
			graph.Failf("the parameter %s is annotated as %v, but is given %v", p.Name, dtype, number.dtype)
		}
		if number.dtype = dtype; isInteger && dtype.IsFloat() {
			number.value = float64(pyexpr.Known(e, "the floating-point value of "+p.Name))
		}
	}
	return number, true
}

// tritonCall describes the site. Descriptors get their types only once there is a config.
func (s *Site) tritonCall(c *config) triton.Call {
	call := triton.Call{Arguments: map[string]triton.Value{}, Settings: s.tritonConstants(s.evaluate(s.Options))}
	for name := range s.Constants {
		if !slices.ContainsFunc(s.args, func(arg argument) bool { return arg.name == name }) {
			call.Settings[name] = s.tritonConstant(name, s.scope[name])
		}
	}
	for _, table := range s.Configs {
		call.Configs = append(call.Configs, s.tritonConstants(s.evaluate(table)))
	}
	for _, arg := range s.args {
		v := s.tritonValue(untyped(arg.value))
		if number, ok := arg.value.(typed); ok {
			v.Type = tritonTypes[number.dtype]
		}
		if t := arg.tensor; t != nil {
			shape := t.shape
			v = triton.Value{Type: "*" + tritonTypes[t.dtype], ItemSize: t.dtype.Size()}
			if arg.descriptor != nil && c != nil {
				block, _ := json.Marshal(arg.descriptor.blockSizes(s.scope.with(c.values)))
				v.Type = fmt.Sprintf("tensordesc<%s%s>", tritonTypes[t.dtype], block)
			}
			if arg.descriptor != nil {
				shape = arg.descriptor.shape
			}
			for _, size := range shape {
				v.Shape = append(v.Shape, s.tritonValue(size))
			}
		}
		call.Arguments[arg.name] = v
	}
	return call
}

func (s *Site) tritonValue(value any) triton.Value {
	v := triton.Value{Type: "constexpr", Value: value}
	switch value := value.(type) {
	case sym.Expr:
		n, isKnown := value.Const()
		if v.Value, v.Multiple = n, s.multiple(value); !isKnown {
			v.Value, v.Expression = nil, value.String()
		}
	case float64:
		// As text, since JSON has no infinity.
		v.Value, v.Float = strconv.FormatFloat(value, 'g', -1, 64), true
	}
	return v
}

func (s *Site) tritonConstant(name string, value any) triton.Value {
	macro(name, untyped(value)) // Fails unless it is known and plain.
	return s.tritonValue(untyped(value))
}

func (s *Site) tritonConstants(values map[string]any) map[string]triton.Value {
	table := map[string]triton.Value{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		table[name] = s.tritonConstant(name, values[name])
	}
	return table
}
