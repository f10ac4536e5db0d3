// Package cuda prints scheduled kernels as CUDA C++. It decides nothing.
package cuda

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A File is a kernel's source code. It names nothing of the model, so that launches which do the
// same to different buffers have the same source.
type File struct {
	kernel      *kernel.Kernel
	params      []Param
	headers     []string
	definitions string
	// The body is the pieces, with a number between each two.
	pieces  []string
	numbers []number
}

// Print returns k's file.
func Print(k *kernel.Kernel) (*File, error) {
	p := &printer{File: File{kernel: k}, indexType: "int", code: &strings.Builder{}, depth: 1, counters: map[string]int{}, spelling: map[sym.Expr]string{}}
	if k.WideIndices {
		p.indexType = "i64"
	}
	if p.include("aotpack/math.cuh"); k.Float8 {
		p.include("aotpack/float8.cuh")
	}
	if call, ok := k.Parts[0].Body.(*kernel.Call); ok {
		p.call(call)
	} else {
		p.parts(k.Parts)
	}
	file := p.File
	file.pieces, file.numbers = p.cut(p.code.String())
	slices.SortStableFunc(file.params, func(a, b Param) int { return int(a.Kind) - int(b.Kind) })
	return &file, p.err
}

// parts gives each a range of the blocks, within which the variable "block" counts from 0.
func (p *printer) parts(parts []kernel.Part) {
	p.linef("follow_prior_grid();")
	p.linef("const int thread = threadIdx.x;")
	if len(parts) == 1 {
		p.linef("const %s block = blockIdx.x;", p.indexType)
		p.part(parts[0].Body)
		return
	}
	p.linef("%s block = blockIdx.x;", p.indexType)
	for i, part := range parts {
		// Parameters come in the order in which the body uses them.
		body := p.aside(func() { p.part(part.Body) })
		p.braces(fmt.Sprintf("if (block < %s)", p.index(part.Blocks)), func() {
			p.code.WriteString(body)
			p.linef("return;")
		})
		if i < len(parts)-1 {
			p.linef("block -= %s;", p.index(part.Blocks))
		}
	}
}

func (p *printer) part(body kernel.Body) {
	switch body := body.(type) {
	case *kernel.Pointwise:
		p.pointwise(body)
	case *kernel.Coarsened:
		p.coarsened(body)
	case *kernel.Tiled:
		p.tiled(body)
	case *kernel.Boxed:
		p.boxed(body)
	case *kernel.Reduction:
		p.reduction(body)
	case *kernel.RowCall:
		p.rowCall(body)
	default:
		panic(fmt.Sprintf("cuda: a %T cannot share its kernel", body))
	}
}

// HasMainLoop reports whether the kernel instantiates a product or an attention, which is slow to compile.
func (f *File) HasMainLoop() bool {
	_, ok := f.kernel.Parts[0].Body.(*kernel.Call)
	return ok
}

// Macros returns compiler options that spare it reading what the kernel does not use. The file
// compiles to the same code without them.
func (f *File) Macros() []string {
	call, ok := f.kernel.Parts[0].Body.(*kernel.Call)
	if !ok || call.WGMMAWidths == nil {
		return nil
	}
	widths := make([]string, len(call.WGMMAWidths))
	for i, n := range call.WGMMAWidths {
		widths[i] = fmt.Sprint("AOTPACK_WGMMA_", n)
	}
	return []string{"-DAOTPACK_WGMMA_WIDTHS=" + strings.Join(widths, " ")}
}

// Params returns the kernel's parameters.
func (f *File) Params() []Param { return f.params }

// Source returns the text, with name for its entry point.
func (f *File) Source(name string) string {
	return f.source(name, func(n number) string { return n.text })
}

func (f *File) source(name string, spell func(number) string) string {
	var out strings.Builder
	for _, header := range slices.Sorted(slices.Values(f.headers)) {
		fmt.Fprintf(&out, "#include %q\n", header)
	}
	fmt.Fprintf(&out, "\nusing namespace aotpack;\n\n%s", f.definitions)
	bounds := fmt.Sprint(f.kernel.Threads)
	if f.kernel.MinBlocks > 0 {
		bounds += fmt.Sprint(", ", f.kernel.MinBlocks)
	}
	fmt.Fprintf(&out, "extern \"C\" __global__ void __launch_bounds__(%s) %s(", bounds, name)
	for i, param := range f.params {
		if i > 0 {
			out.WriteByte(',')
		}
		fmt.Fprintf(&out, "\n    %s %s", param.cType, param.name)
	}
	out.WriteString(") {\n")
	for i, n := range f.numbers {
		if text := spell(n); text == "" {
			out.WriteString(strings.TrimSuffix(f.pieces[i], plus))
		} else {
			out.WriteString(f.pieces[i] + text)
		}
	}
	out.WriteString(f.pieces[len(f.numbers)] + "}\n")
	return out.String()
}
