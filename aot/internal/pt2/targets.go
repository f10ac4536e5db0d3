package pt2

// This file finds the operator that a node calls.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/aten"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A synonym is a function that is one of ATen's operators under another name.
type synonym struct {
	operator   string
	parameters string       // ATen's names, in the function's order
	result     tensor.DType // of a function of numbers; 0 follows the operands
}

const oneNumber, twoNumbers = "self", "self other"

// pythonFunctions are those that Python applies to numbers.
var pythonFunctions = map[string]synonym{
	"add": {"add", twoNumbers, 0}, "sub": {"sub", twoNumbers, 0}, "mul": {"mul", twoNumbers, 0}, "pow": {"pow", "self exponent", 0},
	"floordiv": {"floor_divide", twoNumbers, 0}, "mod": {"remainder", twoNumbers, 0},
	"and_": {"bitwise_and", twoNumbers, 0}, "or_": {"bitwise_or", twoNumbers, 0},
	"lshift": {"bitwise_left_shift", twoNumbers, 0}, "rshift": {"bitwise_right_shift", twoNumbers, 0},
	"neg": {"neg", oneNumber, 0}, "pos": {"alias", oneNumber, 0}, "abs": {"abs", oneNumber, 0},
	"sym_max": {"maximum", twoNumbers, 0}, "sym_min": {"minimum", twoNumbers, 0}, "sym_ite": {"where", "condition self other", 0},

	"eq": {"eq", twoNumbers, tensor.Bool}, "ne": {"ne", twoNumbers, tensor.Bool}, "sym_not": {"logical_not", oneNumber, tensor.Bool},
	"lt": {"lt", twoNumbers, tensor.Bool}, "le": {"le", twoNumbers, tensor.Bool}, "gt": {"gt", twoNumbers, tensor.Bool}, "ge": {"ge", twoNumbers, tensor.Bool},

	"floor": {"floor", oneNumber, tensor.Int64}, "ceil": {"ceil", oneNumber, tensor.Int64}, "round": {"round", oneNumber, tensor.Int64},
	"trunc": {"_to_copy", oneNumber, tensor.Int64}, "sym_int": {"_to_copy", oneNumber, tensor.Int64},

	"truediv": {"div", twoNumbers, tensor.Float64}, "sym_float": {"_to_copy", oneNumber, tensor.Float64},
	"sqrt": {"sqrt", oneNumber, tensor.Float64}, "sym_sqrt": {"sqrt", oneNumber, tensor.Float64}, "_sym_sqrt": {"sqrt", oneNumber, tensor.Float64},
}

// libraryOperators stand in for ATen's where PyTorch has no kernel for a type or a device.
var libraryOperators = map[string]synonym{
	"torch.ops.transformers.grouped_mm_fallback.default": {operator: "_grouped_mm", parameters: "self mat2 offs"},
}

// operationOf reads a node's target, such as "torch.ops.aten.add.Tensor" or "_operator.add", and its arguments.
func operationOf(s *scope, node fxNode) operation {
	if len(node.Target) > maxName {
		graph.Failf("a name must have from 1 to %d bytes, not %d", maxName, len(node.Target))
	}
	op, path := operation{arguments: arguments{}}, strings.Split(node.Target, ".")
	var names []string
	if f, ok := libraryOperators[node.Target]; ok {
		op.operator, names = f.operator, strings.Fields(f.parameters)
	} else if len(path) > 3 && strings.HasPrefix(node.Target, "torch.ops.") {
		op.domain, op.operator, op.overload = cmp.Or(path[2], "torch"), path[3], strings.Join(path[4:], ".")
	} else if f, ok := pythonFunctions[path[len(path)-1]]; ok && len(path) == 2 && slices.Contains([]string{"_operator", "math", "torch"}, path[0]) {
		op.operator, names = f.operator, strings.Fields(f.parameters)
	} else {
		op.domain, op.operator = "python", node.Target
	}
	if op.domain == aten.Domain {
		op.domain = ""
	}
	for i, input := range node.Inputs {
		name := cmp.Or(input.Name, fmt.Sprint(i))
		if i < len(names) {
			name = names[i]
		} else if name == "input" && op.domain == "" {
			name = "self"
		}
		if !slices.Contains(immaterial, name) {
			op.arguments[name], op.order = s.resolve(input.Argument.value), append(op.order, name)
		}
	}
	return op
}

// python applies one of pythonFunctions. With more operands than it takes, it folds them.
func (t *translator) python(function string, operands []any) any {
	f := pythonFunctions[function]
	names := strings.Fields(f.parameters)
	if len(operands) > len(names) && len(names) == 2 {
		operands = []any{operands[0], t.python(function, operands[1:])}
	} else if len(operands) != len(names) {
		graph.Failf("%s takes %d numbers, not %d", function, len(names), len(operands))
	}
	given, widest := arguments{}, tensor.Bool
	for i, operand := range operands {
		if given[names[i]] = operand; widest == tensor.Bool || numberType(operand) == tensor.Float64 {
			widest = numberType(operand)
		}
	}
	return t.number(f.operator, cmp.Or(f.result, widest), given)
}

func numberType(item any) tensor.DType {
	switch item := item.(type) {
	case bool:
		return tensor.Bool
	case int64:
		return tensor.Int64
	case float64:
		return tensor.Float64
	case *value:
		if item.number != 0 {
			return item.number
		}
	}
	graph.Failf("a number is expected, not a %T", item)
	return 0
}
