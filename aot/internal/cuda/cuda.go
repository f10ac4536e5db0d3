// Package cuda prints loop nests as CUDA C++, and decides how their work is spread over threads.
package cuda

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/embed"
)

// Multiprocessors stands for the device's number of them in a grid.
var Multiprocessors = sym.Dim("multiprocessors", sym.Range{Min: 1, Typical: 132, Max: math.MaxInt16})

// A Kernel is source code and how to launch it. The code names nothing of the model, so that
// launches which do the same to different buffers have the same source.
type Kernel struct {
	Params                        []Param
	Blocks                        sym.Expr
	Threads, Cluster, SharedBytes int
	// HoldsRows is set if the kernel would need fewer registers without persistent reductions.
	HoldsRows bool
	// Portable is set if the kernel would be the same for any other architecture.
	Portable bool
	// Tuned is set if tuning chose the kernel's config.
	Tuned *policy.Decision

	headers     []string
	definitions string
	minBlocks   int
	body        string
}

// Emit prints one of program's kernels for arch.
func Emit(program *loop.Program, nests loop.Kernel, arch embed.Arch, p policy.Policy) (*Kernel, error) {
	var notes strings.Builder
	quiet := p
	if p.Explain != nil {
		quiet.Explain = &notes
	}
	// Indices have 32 bits unless printing them shows that some may need more.
	e := newEmitter(program, nests, arch, quiet, "int")
	if e.emit(); e.overflows {
		notes.Reset()
		e = newEmitter(program, nests, arch, quiet, "i64")
		e.emit()
	}
	if e.err != nil {
		return nil, fmt.Errorf("%s: %w", e.subject, e.err)
	}
	if p.Explain != nil {
		_, _ = p.Explain.Write([]byte(notes.String()))
	}
	return e.finish(), nil
}

func (e *emitter) emit() {
	switch n := e.nests[0]; {
	case len(e.nests) > 1:
		e.combo()
	case loop.Is[loop.Contraction](n):
		e.contraction(e.withFloat8(e.withQuickActivations(n)))
	case loop.Is[loop.Attention](n):
		e.attention(e.withFloat8(e.withQuickActivations(n)))
	default:
		e.open()
		e.linef("const %s block = blockIdx.x;", e.indexType)
		e.Blocks = e.nest(n)
	}
}

// open starts a kernel that has no main loop.
func (e *emitter) open() {
	e.linef("follow_prior_grid();")
	e.linef("const int thread = threadIdx.x;")
}

// nest prints the work of one block, numbered by the variable "block", and returns how many there are.
func (e *emitter) nest(n *loop.Nest) (blocks sym.Expr) {
	e.subject = loop.Describe(e.program.Sources, n.Origins)
	if runs := e.inRuns(n); runs != nil {
		return e.window(runs)
	}
	switch n = e.withFloat8(e.withQuickActivations(n)); n.Kind.(type) {
	case loop.Reduction:
		return e.reduction(n)
	case loop.Scan:
		return e.scan(n)
	case loop.Sort:
		return e.sort(n)
	}
	return e.pointwise(n)
}

// combo gives each nest a range of the blocks.
func (e *emitter) combo() {
	e.open()
	e.linef("%s block = blockIdx.x;", e.indexType)
	for i, n := range e.nests {
		// The body decides the number of blocks, which the condition before it needs.
		var blocks sym.Expr
		body := e.aside(func() { blocks = e.nest(n) })
		e.braces(fmt.Sprintf("if (block < %s)", e.index(blocks)), func() {
			e.code.WriteString(body)
			e.linef("return;")
		})
		if e.Blocks = e.Blocks.Add(blocks); i < len(e.nests)-1 {
			e.linef("block -= %s;", e.index(blocks))
		}
	}
	e.measure(e.Blocks)
}

// Source returns the kernel's file, with name for its entry point.
func (k *Kernel) Source(name string) string {
	var out strings.Builder
	for _, header := range slices.Sorted(slices.Values(k.headers)) {
		fmt.Fprintf(&out, "#include %q\n", header)
	}
	fmt.Fprintf(&out, "\nusing namespace aotpack;\n\n%s", k.definitions)
	bounds := fmt.Sprint(k.Threads)
	if k.minBlocks > 0 {
		bounds += fmt.Sprint(", ", k.minBlocks)
	}
	fmt.Fprintf(&out, "extern \"C\" __global__ void __launch_bounds__(%s) %s(", bounds, name)
	for i, param := range k.Params {
		if i > 0 {
			out.WriteByte(',')
		}
		fmt.Fprintf(&out, "\n    %s %s", param.cType, param.name)
	}
	fmt.Fprintf(&out, ") {\n%s}\n", k.body)
	return out.String()
}
