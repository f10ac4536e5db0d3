package report

import (
	"slices"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/plan"
)

// A run is all that turns a plan's expressions into numbers.
type run struct {
	entry           *plan.Entry
	arch            string
	dims            []int64
	multiprocessors int
}

func (r run) evaluate() []int64      { return r.entry.Evaluate(r.dims, r.multiprocessors) }
func (r run) variant() *plan.Variant { return r.entry.VariantFor(r.arch, r.evaluate()) }

// TypicalMultiprocessors sizes grids where no device is known. It is an H100's count.
const TypicalMultiprocessors = 132

// typicalRun prefers the architecture with the most kinds of kernel to show.
func typicalRun(m *plan.Manifest) run {
	r := run{arch: m.Architectures[0], multiprocessors: TypicalMultiprocessors}
	for _, arch := range []string{"sm_80", "sm_90a"} {
		if slices.Contains(m.Architectures, arch) {
			r.arch = arch
		}
	}
	return r.of(m.Main())
}

// of returns r, or else another entry's typical run on the same device.
func (r run) of(entry *plan.Entry) run {
	if entry != r.entry {
		r.entry, r.dims = entry, dataset.TypicalDims(entry)
	}
	return r
}

// taking returns r, or else a run like it, that takes v. The search for a shape can fail.
func (r run) taking(v *plan.Variant) (_ run, found bool) {
	if !slices.Contains(v.Architectures, r.arch) {
		r.arch = v.Architectures[0]
	}
	if r.variant() == v {
		return r, true
	}
	for _, shape := range dataset.AllShapes(r.entry, r.arch) {
		if other := (run{r.entry, r.arch, shape.Dims, r.multiprocessors}); other.variant() == v {
			return other, true
		}
	}
	return r, false
}

// A variant is one of the plan's, evaluated at Dims.
type variant struct {
	Entry         int      `json:"entry"` // its place among the summary's
	Name          string   `json:"name"`
	Architectures []string `json:"architectures"`
	Conditions    []string `json:"conditions"`

	Dims            []int64 `json:"dims"`
	Multiprocessors int     `json:"multiprocessors"`
	// Taken is false if a run at Dims would take another variant.
	Taken bool `json:"taken"`

	InputBytes  []int64  `json:"inputBytes"`
	OutputBytes []int64  `json:"outputBytes"`
	StateBytes  []int64  `json:"stateBytes"`
	Workspace   int64    `json:"workspace"`
	Buffers     []buffer `json:"buffers"`
	Launches    []launch `json:"launches"`
}

type buffer struct {
	Name   string `json:"name"`
	Space  string `json:"space"`
	Offset int64  `json:"offset"`
	Bytes  int64  `json:"bytes"`
}

type launch struct {
	Kernel       uint32   `json:"kernel"`
	Nodes        []uint32 `json:"nodes"`
	Buffers      []uint32 `json:"buffers"`
	Grid         []int64  `json:"grid"`
	GridFormula  string   `json:"gridFormula"`
	Block        []uint32 `json:"block"`
	Cluster      []uint32 `json:"cluster,omitempty"`
	Shared       int64    `json:"shared"`
	Programmatic bool     `json:"programmatic,omitempty"`
	Skipped      bool     `json:"skipped,omitempty"`
	Flops        int64    `json:"flops"`
	Bytes        int64    `json:"bytes"`
	// Lines are those of the package's C++.
	Lines span `json:"lines,omitzero"`
}

func newVariant(entry int, v *plan.Variant, near run, lines []span) variant {
	at, taken := near.taking(v)
	values := at.evaluate()
	sizes := func(ports []*plan.Port) []int64 {
		return each(ports, func(p *plan.Port) int64 { return p.Bytes(values) })
	}
	result := variant{
		Entry: entry, Name: v.Name, Architectures: v.Architectures, Conditions: each(v.Conditions, at.entry.Format),
		Dims: append([]int64{}, at.dims...), Multiprocessors: at.multiprocessors, Taken: taken,
		InputBytes: sizes(at.entry.Inputs), OutputBytes: sizes(at.entry.Outputs), StateBytes: sizes(at.entry.States),
		Workspace: slices.Max(each(v.Stages(), func(s plan.Stage) int64 { return values[s.WorkspaceBytes] })),
		Buffers: each(v.Buffers, func(b *plan.Buffer) buffer {
			return buffer{b.Name, b.Space.String(), values[b.Offset], values[b.Bytes]}
		}),
		Launches: each(v.Launches(), func(l *plan.Launch) launch {
			return launch{
				Kernel: l.Kernel, Nodes: append([]uint32{}, l.Nodes...), Buffers: l.Buffers(),
				Grid: plan.Select(values, l.Grid), GridFormula: at.entry.FormatShape(l.Grid), Block: l.Block, Cluster: l.Cluster,
				Shared: values[l.SharedBytes], Programmatic: l.Programmatic, Skipped: l.Skipped(values),
				Flops: values[l.Flops], Bytes: values[l.BytesMoved],
			}
		}),
	}
	if len(lines) == len(v.Launches()) {
		for i := range lines {
			result.Launches[i].Lines = lines[i]
		}
	}
	return result
}

// each never returns nil, which JSON would make null.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
