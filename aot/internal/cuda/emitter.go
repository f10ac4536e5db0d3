package cuda

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/embed"
)

// blockThreads is the size of a block, unless a kernel that has its launch to itself chooses another.
const blockThreads = 256

// An emitter prints one kernel.
type emitter struct {
	Kernel
	program *loop.Program
	nests   loop.Kernel
	arch    embed.Arch
	policy  policy.Policy
	subject string // what explanations call the nest being printed
	err     error

	laneLimit int64 // for the vectors of the nest being printed
	indexType string
	overflows bool // some index may not fit in 32 bits

	code     *strings.Builder
	depth    int
	counters map[string]int
	spelling map[sym.Expr]string // of checked coordinates
}

func newEmitter(program *loop.Program, nests loop.Kernel, arch embed.Arch, p policy.Policy, indexType string) *emitter {
	return &emitter{
		Kernel:  Kernel{Threads: blockThreads, Cluster: 1, Portable: true, headers: []string{"aotpack/math.cuh"}},
		program: program, nests: nests, arch: arch, policy: p, subject: loop.Describe(program.Sources, nests.Origins()),
		laneLimit: maxLanes, indexType: indexType, code: &strings.Builder{}, depth: 1, counters: map[string]int{}, spelling: map[sym.Expr]string{},
	}
}

func (e *emitter) finish() *Kernel {
	k := e.Kernel
	k.body = e.code.String()
	slices.SortStableFunc(k.Params, func(a, b Param) int { return int(a.Kind) - int(b.Kind) })
	return &k
}

// alone reports whether the nest being printed may choose the size of its blocks.
func (e *emitter) alone() bool { return len(e.nests) == 1 }

func (e *emitter) explainf(pass policy.Pass, format string, args ...any) {
	e.policy.Explainf(pass, "%s: %s", e.subject, fmt.Sprintf(format, args...))
}

func (e *emitter) include(header string) {
	if !slices.Contains(e.headers, header) {
		e.headers = append(e.headers, header)
	}
}

func (e *emitter) linef(format string, args ...any) {
	e.code.WriteString(strings.Repeat("  ", e.depth))
	fmt.Fprintf(e.code, format+"\n", args...)
}

// nested prints body, indented, between two lines.
func (e *emitter) nested(open, end string, body func()) {
	e.linef("%s", open)
	e.code.WriteString(e.aside(body))
	e.linef("%s", end)
}

func (e *emitter) braces(head string, body func()) { e.nested(head+" {", "}", body) }

// unrolled prints a loop of a fixed length.
func (e *emitter) unrolled(counter string, count int64, body func()) {
	e.linef("#pragma unroll")
	e.braces(fmt.Sprintf("for (%s %[2]s = 0; %[2]s < %d; ++%[2]s)", e.indexType, counter, count), body)
}

// aside returns what body prints, one level deeper.
func (e *emitter) aside(body func()) string {
	outer := e.code
	e.code = &strings.Builder{}
	e.depth++
	body()
	inner := e.code.String()
	e.code = outer
	e.depth--
	return inner
}

// fresh returns a name that the kernel does not have yet.
func (e *emitter) fresh(prefix string) string {
	e.counters[prefix]++
	return prefix + strconv.Itoa(e.counters[prefix]-1)
}

// declare gives the loop variable v its value. One of extent 1 is a constant, and needs none.
func (e *emitter) declare(v sym.Expr, format string, args ...any) {
	if !v.IsZero() {
		e.measure(v.Extent())
		e.linef("const %s %s = %s;", e.indexType, v.Name(), fmt.Sprintf(format, args...))
	}
}
