package onnxtest

import (
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Body returns a subgraph with so many inputs, whose declared types mean nothing.
func (m *Model) Body(inputs int, define func(b *Model, in []string) []string) *Model {
	b := m.Branch()
	in := lists.Each(make([]int, inputs), func(int) string { return b.Input(b.fresh("in"), tensor.Float32) })
	for _, value := range define(b, in) {
		b.Output(b.fresh("out"), value)
	}
	return b
}

// If adds an If of one result.
func (m *Model) If(condition string, then, otherwise func(b *Model) string) string {
	side := func(define func(*Model) string) *Model {
		return m.Body(0, func(b *Model, _ []string) []string { return []string{define(b)} })
	}
	return m.Op("If", condition, Attrs{"then_branch": side(then), "else_branch": side(otherwise)})
}

// Loop adds a Loop that stacks so many values. Its body returns a condition, or "" to pass on the one
// that it was given, and then the carried values and the rows.
func (m *Model) Loop(count, condition string, initial []string, stacks int, body func(b *Model, trip string, in []string) (string, []string)) []string {
	g := m.Body(2+len(initial), func(b *Model, in []string) []string {
		goesOn, values := body(b, in[0], in[2:])
		if goesOn == "" {
			goesOn = in[1]
		}
		return append([]string{goesOn}, values...)
	})
	args := []any{count, condition, Attrs{"body": g}}
	for _, value := range initial {
		args = append(args, value)
	}
	return m.Ops(len(initial)+stacks, "Loop", args...)
}
