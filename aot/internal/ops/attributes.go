package ops

import (
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/tensor"
)

func (c *call) has(name string) bool { return c.Attributes[name] != nil }

func required[T any](c *call, name string) T {
	if !c.has(name) {
		graph.Failf("the attribute %q is missing", name)
	}
	value, ok := c.Attributes[name].(T)
	if !ok {
		graph.Failf("the attribute %q must be of kind %v, not %v", name, kindOf(value), kindOf(c.Attributes[name]))
	}
	return value
}

// kindOf names an attribute's kind as ONNX does. A value of no known kind stands for itself.
func kindOf(value any) any {
	switch value.(type) {
	case int64:
		return "INT"
	case float64:
		return "FLOAT"
	case string:
		return "STRING"
	case []int64:
		return "INTS"
	case []float32:
		return "FLOATS"
	case []string:
		return "STRINGS"
	case *tensor.Tensor:
		return "TENSOR"
	case Subgraph:
		return "GRAPH"
	}
	return value
}

// anyInt returns a required attribute that may be too large for arithmetic.
func (c *call) anyInt(name string) int64 { return required[int64](c, name) }

func (c *call) requiredInt(name string) int64 { return checkMagnitude(name, c.anyInt(name)) }

func (c *call) int(name string, fallback int64) int64 {
	if !c.has(name) {
		return fallback
	}
	return c.requiredInt(name)
}

// count returns a required attribute that must be positive.
func (c *call) count(name string) int64 { return checkCount(name, c.requiredInt(name)) }

func (c *call) flag(name string) bool { return c.int(name, 0) != 0 }

// axis returns the attribute "axis" as an axis of x.
func (c *call) axis(x *graph.Node, fallback int64) int {
	return axis(c.int("axis", fallback), x.Rank())
}

// ints returns a list, which is nil if the attribute is absent.
func (c *call) ints(name string) []int64 {
	if !c.has(name) {
		return nil
	}
	return required[[]int64](c, name)
}

// perAxis returns a list of the given length, which is all fallback if the attribute is absent.
func (c *call) perAxis(name string, length int, fallback int64) []int64 {
	if len(c.ints(name)) == 0 {
		return slices.Repeat([]int64{fallback}, length)
	}
	return lists.Each(needLength(name, c.ints(name), length), func(v int64) int64 { return checkMagnitude(name, v) })
}

func (c *call) float(name string, fallback float64) float64 {
	if !c.has(name) {
		return fallback
	}
	return required[float64](c, name)
}

func (c *call) text(name, fallback string) string {
	if !c.has(name) {
		return fallback
	}
	return required[string](c, name)
}

// choice returns an attribute that is one of options, by default the first.
func (c *call) choice(name string, options ...string) string {
	value := c.text(name, options[0])
	if !slices.Contains(options, value) {
		graph.Failf("%s %q is not one of %s", name, value, strings.Join(options, ", "))
	}
	return value
}

// dtype returns an attribute that names an element type. 0 stands for none.
func (c *call) dtype(name string, fallback tensor.DType) tensor.DType {
	if code := c.int(name, 0); code != 0 {
		return must(ElementType(code))
	}
	return fallback
}

func (c *call) tensor(name string) *tensor.Tensor { return required[*tensor.Tensor](c, name) }

func checkMagnitude(what string, v int64) int64 {
	if v < -MaxElements || v > MaxElements {
		graph.Failf("%s has the value %d, which is beyond the limit of 2^44", what, v)
	}
	return v
}

func checkCount(what string, v int64) int64 {
	if v < 1 || v > MaxCount {
		graph.Failf("%s must be from 1 to %d, not %d", what, MaxCount, v)
	}
	return v
}
