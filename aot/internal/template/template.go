// Package template has what the families of hand-written main loops share. Each folder below it is a
// family: its configs, their costs, and the hooks that join its .cuh files to a nest.
package template

import (
	"fmt"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Family turns a nest of its kind into a call of one of its main loops.
type Family func(c *Context, n *loop.Nest) (kernel.Part, kernel.Block)

// A Context is the scheduling of one kernel.
type Context struct {
	Pool   *loop.Pool
	Target target.Target
	Policy policy.Policy
	// Subject is what explanations call the nest.
	Subject string
	// Tuned is set if tuning chose the kernel's config.
	Tuned *policy.Decision
	// Hungry is a pass without which the kernel would need fewer registers, if there is one.
	Hungry policy.Pass
	// Prologue spreads a reduction, whose one store is of elements, over a block that takes so many rows.
	Prologue func(n *loop.Nest, threads, rows int64) *kernel.RowHook
	// InTeam spreads a reduction of short rows, whose stores are for whole rows, over so many lanes of a warp.
	InTeam func(n *loop.Nest, lanes, team int64) *kernel.Reduction
}

// Explainf records a decision about the nest.
func (c *Context) Explainf(pass policy.Pass, format string, args ...any) {
	c.Policy.Explainf(pass, "%s: %s", c.Subject, fmt.Sprintf(format, args...))
}

// Focus restates sizes for the range of shapes that the kernel is meant for.
func (c *Context) Focus(sizes ...*sym.Expr) {
	for _, size := range sizes {
		*size = size.Subst(c.Policy.Focus)
	}
}

// A Config is a main loop with all its parameters. Equal Configs give equal kernels.
type Config interface {
	// String names it in tuning files, uniquely among the candidates for a problem.
	String() string
	// Function returns the function template to call, for which its header is named.
	Function() string
	// Struct returns the C++ definition of the struct, named Config, that Function takes.
	// It needs namespace aotpack's names in scope.
	Struct() string
}

// Call returns a call of config's main loop that has no hooks yet.
func Call(config Config, sizes ...sym.Expr) *kernel.Call {
	call := &kernel.Call{Header: "aotpack/" + config.Function() + ".cuh", Function: config.Function(), Config: config.Struct(), Sizes: sizes}
	if config, ok := config.(interface{ WGMMAWidths() []int }); ok {
		call.WGMMAWidths = config.WGMMAWidths()
	}
	return call
}

// Struct returns the definition of a Config that has the given members, and then those of block.
func Struct(block kernel.Block, members ...string) string {
	last := Ints("kThreads = %d, kMinBlocks = %d, kSharedBytes = %d", block.Threads, block.MinBlocks, block.SharedBytes)
	return "struct Config {\n  " + strings.Join(append(members, last), ";\n  ") + ";\n};\n"
}

// Ints returns a member that defines integers.
func Ints(format string, args ...any) string {
	return fmt.Sprintf("static constexpr int "+format, args...)
}

// Bools returns a member that defines flags.
func Bools(format string, args ...any) string {
	return fmt.Sprintf("static constexpr bool "+format, args...)
}

// Type returns a member that names the type of elements in memory.
func Type(name string, dtype tensor.DType) string {
	return "using " + name + " = " + kernel.StoredType(dtype)
}
