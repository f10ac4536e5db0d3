package cuda

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/tensor"
)

// widen converts text, an element of type stored, to a value of type t.
func widen(text string, stored, t tensor.DType) string {
	switch {
	case kernel.IsNarrow(stored):
		return "to_float(" + text + ")"
	case kernel.StoredType(stored) != kernel.ValueType(t):
		return kernel.ValueType(t) + "(" + text + ")"
	}
	return text
}

// literal prints c with exactly the C++ type of its values.
func literal(c graph.Scalar) string {
	text, cType := c.String(), kernel.ValueType(c.DType)
	switch v := c.Float(); {
	case cType == "bool" || (cType == "i32" && c.Int() != math.MinInt32):
		return text
	case cType == "i64" && c.Int() == math.MinInt64:
		return "i64(1ull << 63)"
	case cType == "i64":
		return text + "ll"
	case cType == "u64":
		return text + "ull"
	case !c.DType.IsFloat():
		return cType + "(" + text + ")"
	case math.IsNaN(v) || math.IsInf(v, 0):
		text = strings.NewReplacer("NaN", "not_a_number()", "+Inf", "infinity()", "Inf", "infinity()").Replace(strconv.FormatFloat(v, 'g', -1, 64))
		return widen(text, tensor.Float32, c.DType)
	case !strings.ContainsAny(text, ".e"):
		text += ".0"
	}
	if cType == "float" {
		text += "f"
	}
	return text
}

var operators = map[graph.Fn]string{
	graph.Add: "+", graph.Sub: "-", graph.Mul: "*", graph.Div: "/", graph.And: "&", graph.Or: "|", graph.Xor: "^",
	graph.Equal: "==", graph.Less: "<", graph.LessEqual: "<=",
}

var integerFunctions = map[graph.Fn]string{
	graph.Abs: "magnitude", graph.Div: "quotient", graph.Rem: "residue", graph.Pow: "power", graph.Shl: "shift_left", graph.Shr: "shift_right",
}

// Overloaded for every type that they take.
var genericFunctions = map[graph.Fn]string{
	graph.Min: "minimum", graph.Max: "maximum", graph.Sigmoid: "sigmoid", graph.IsNaN: "isnan",
	kernel.ErfStep: "erf_step", kernel.OnePlusTanh: "one_plus_tanh", kernel.QuickSigmoid: "quick_sigmoid",
	kernel.QuickExp: "quick_exp", kernel.DivideByConstant: "divide_by_constant", kernel.ToByte: "to_byte",
	kernel.NaNToZero: "nan_to_zero",
}

// libdevice's names, where they are not the primitive's own.
var libdeviceNames = map[graph.Fn]string{graph.Round: "rint", graph.Abs: "fabs", graph.Rem: "fmod"}

var approximations = map[graph.Fn]string{
	graph.Exp: "__expf", graph.Log: "__logf", graph.Sin: "__sinf", graph.Cos: "__cosf", graph.Div: "__fdividef",
	graph.Tanh: "tanh_approx",
}

// apply prints v, an Apply, given the texts of its operands.
func (p *printer) apply(v *loop.Value, args []string) string {
	operand := v.Operands()[0]
	cType := kernel.ValueType(operand.DType)
	call := func(function string) string { return function + "(" + strings.Join(args, ", ") + ")" }
	switch fn := v.Fn; {
	case fn == graph.Retype:
		return args[0]
	case fn == graph.Cast:
		return cast(args[0], operand.DType, v.DType)
	case fn == graph.Bitcast:
		return bitcast(args[0], operand.DType, v.DType)
	case fn == graph.Select:
		return fmt.Sprintf("%s ? %s : %s", args[0], args[1], args[2])
	case fn == graph.Neg:
		return call("-")
	case fn == graph.Not && cType == "bool":
		return "!" + args[0]
	case fn == graph.Not:
		return "~" + args[0]
	case fn == graph.Sub && cType == "float" && operand.Is(graph.Mul) && v.Operands()[1].Op == loop.Reduce:
		// Contracted into a multiply-add, x * scale - max would not be 0 at the maximum.
		return call("__fsub_rn")
	case p.kernel.Approximate && cType == "float" && approximations[fn] != "":
		return call(approximations[fn])
	case genericFunctions[fn] != "":
		return call(genericFunctions[fn])
	case !operand.DType.IsFloat() && integerFunctions[fn] != "":
		return call(integerFunctions[fn])
	case operators[fn] != "":
		p.divides = p.divides || fn == graph.Div
		return args[0] + " " + operators[fn] + " " + args[1]
	}
	name, renamed := libdeviceNames[v.Fn]
	if !renamed {
		name = string(v.Fn)
	}
	if cType == "float" {
		name += "f"
	}
	return call(name)
}

func cast(text string, from, to tensor.DType) string {
	switch {
	case to == tensor.Float8E4M3:
		return "to_float(to_e4m3(" + text + "))"
	case (from == tensor.Int8 || from == tensor.Uint8) && kernel.ValueType(to) == "float": // which holds it exactly
		return "byte_to_float(" + text + ")"
	case kernel.IsNarrow(to):
		return fmt.Sprintf("round_to<%s>(%s)", kernel.StoredType(to), text)
	case to == tensor.Bool:
		return text + " != 0"
	case from.IsFloat() && !to.IsFloat():
		return fmt.Sprintf("to_integer<%s>(%s)", kernel.ValueType(to), text)
	case kernel.ValueType(from) == kernel.ValueType(to):
		return text
	}
	return kernel.ValueType(to) + "(" + text + ")"
}

func bitcast(text string, from, to tensor.DType) string {
	if kernel.IsNarrow(from) {
		text = fmt.Sprintf("to_%s(%s)", kernel.StoredType(from), text)
	}
	return widen(fmt.Sprintf("bit_cast<%s>(%s)", kernel.StoredType(to), text), to, to)
}

// functor names the type in reduce.cuh that applies fn.
func functor(fn graph.Fn) string { return strings.ToUpper(string(fn[:1])) + string(fn[1:]) }
