package pt2

// This file has the parts of PyTorch's schema (torch/_export/serde/schema.py) that are read.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/tensor"
)

// schemaMajor is raised by PyTorch with each change that an older reader would get wrong.
const schemaMajor = 8

type exportedProgram struct {
	Module struct {
		Graph     fxGraph `json:"graph"`
		Signature struct {
			// Each has one key, which says what the graph's input or output in that place is.
			Inputs  []map[string]portSpec `json:"input_specs"`
			Outputs []map[string]portSpec `json:"output_specs"`
		} `json:"signature"`
		Calls []struct {
			Signature struct {
				Names []string `json:"forward_arg_names"`
			} `json:"signature"`
		} `json:"module_call_graph"`
	} `json:"graph_module"`
	Ranges map[string]struct {
		Min *int64 `json:"min_val"`
		Max *int64 `json:"max_val"`
	} `json:"range_constraints"`
	Guards []string `json:"guards_code"`
}

type portSpec struct {
	Parameter string `json:"parameter_name"`
	Buffer    string `json:"buffer_name"`
	Constant  string `json:"tensor_constant_name"`
	UserInput string `json:"user_input_name"`
}

// name is that of the module's attribute, or of the input that an output changes.
func (s portSpec) name() string { return cmp.Or(s.Parameter, s.Buffer, s.Constant, s.UserInput) }

type fxGraph struct {
	Inputs  []argument             `json:"inputs"`
	Outputs []argument             `json:"outputs"`
	Nodes   []fxNode               `json:"nodes"`
	Tensors map[string]*tensorMeta `json:"tensor_values"`
}

type fxNode struct {
	Target string `json:"target"`
	Inputs []struct {
		Name     string   `json:"name"`
		Argument argument `json:"arg"`
	} `json:"inputs"`
	Outputs []argument `json:"outputs"`
}

type tensorMeta struct {
	DType   int64                 `json:"dtype"`
	Sizes   []symInt              `json:"sizes"`
	Strides []symInt              `json:"strides"`
	Offset  symInt                `json:"storage_offset"`
	Layout  int64                 `json:"layout"`
	Device  struct{ Type string } `json:"device"`
	// isComplex says that the last axis holds the parts of complex numbers, whose type DType is.
	isComplex bool
}

// Some of PyTorch's numbers for types and layouts.
const (
	longType      = 5
	stridedLayout = 7
)

// elementTypes has ONNX's number for each of PyTorch's. Those without a name are refused by one later.
var elementTypes = map[int64]tensor.DType{
	1: tensor.Uint8, 2: tensor.Int8, 3: tensor.Int16, 4: tensor.Int32, 5: tensor.Int64, 6: tensor.Float16, 7: tensor.Float32, 8: tensor.Float64,
	12: tensor.Bool, 13: tensor.BFloat16, 28: tensor.Uint16, 29: tensor.Float8E4M3, 34: tensor.Uint32, 35: tensor.Uint64,
	30: 19, 31: 18, 32: 20, 33: 24,
}

// A symInt is a number, or else a formula as SymPy's constructors spell it.
type symInt struct {
	Int     int64 `json:"as_int"`
	Formula *struct {
		Text string `json:"expr_str"`
		Hint *struct {
			Int int64 `json:"as_int"`
		} `json:"hint"`
	} `json:"as_expr"`
}

// example returns the value that the export saw. For one that depends on data, any above 1 will do.
func (s symInt) example() int64 {
	switch {
	case s.Formula == nil:
		return s.Int
	case s.Formula.Hint == nil:
		return 2
	}
	return s.Formula.Hint.Int
}

type payloads struct {
	Config map[string]struct {
		Path      string      `json:"path_name"`
		IsPickled bool        `json:"use_pickle"`
		Meta      *tensorMeta `json:"tensor_meta"`
	} `json:"config"`
}

// An argument holds nil, a bool, an int64, a float64, a string, a reference, a *fxGraph, an
// unsupported, or a []any of these.
type argument struct{ value any }

// A reference names a value of the graph: a tensor, or else a Python number of the given type.
type reference struct {
	name   string
	number tensor.DType
}

// An unsupported is an argument of a kind that no operator takes.
type unsupported string

func (a *argument) UnmarshalJSON(text []byte) error {
	var union map[string]json.RawMessage
	if err := json.Unmarshal(text, &union); err != nil {
		return err
	} else if len(union) != 1 {
		return fmt.Errorf("an argument has %d kinds", len(union))
	}
	for kind, contents := range union {
		var err error
		if a.value, err = decodeArgument(strings.TrimPrefix(kind, "as_"), contents); err != nil {
			return err
		}
	}
	return nil
}

func decodeArgument(kind string, text json.RawMessage) (any, error) {
	switch kind {
	case "none", "device", "layout", "memory_format", "scalar_type": // A result's type is recorded with it.
		return nil, nil
	case "bool":
		return decoded[bool](text)
	case "int":
		return decoded[int64](text)
	case "float": // An infinity or a NaN is in quotes.
		return strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	case "string":
		return decoded[string](text)
	case "name":
		name, err := decoded[string](text)
		return reference{name: name}, err
	case "tensor":
		named, err := decoded[struct{ Name string }](text)
		return reference{name: named.Name}, err
	case "graph":
		holder, err := decoded[struct{ Graph fxGraph }](text)
		return &holder.Graph, err
	case "optional_tensor", "sym_int", "sym_float", "sym_bool":
		inner, err := decoded[argument](text)
		if named, ok := inner.value.(reference); ok {
			named.number = map[string]tensor.DType{"sym_int": tensor.Int64, "sym_float": tensor.Float64, "sym_bool": tensor.Bool}[kind]
			return named, err
		}
		return inner.value, err
	case "bools", "ints", "floats", "tensors", "optional_tensors", "sym_ints", "sym_floats", "sym_bools":
		items, err := decoded[[]json.RawMessage](text)
		return lists.Each(items, func(item json.RawMessage) any {
			value, itemErr := decodeArgument(strings.TrimSuffix(kind, "s"), item)
			err = cmp.Or(err, itemErr)
			return value
		}), err
	}
	return unsupported(kind), nil
}

func decoded[T any](text json.RawMessage) (value T, err error) {
	err = json.Unmarshal(text, &value)
	return value, err
}

// flattened returns the items of arguments, with those of lists in their place.
func flattened(arguments []argument) (items []any) {
	for _, a := range arguments {
		if list, ok := a.value.([]any); ok {
			items = append(items, list...)
		} else {
			items = append(items, a.value)
		}
	}
	return items
}
