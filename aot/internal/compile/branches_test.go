package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/memplan"
	"github.com/aotpack/aotpack/aot/internal/policy"
)

// towers returns a model of independent stacks of linear layers, written a layer of each at a time,
// and of one more layer over all their results.
func towers(t *testing.T, count, depth int, width int64) *model {
	m := newModel(t)
	rows, tops := m.dim("rows", 0, width, width), make([]any, count)
	for i := range tops {
		tops[i] = m.Input(fmt.Sprint("x", i), f16, rows, width)
	}
	for range depth {
		for i, x := range tops {
			tops[i] = m.Op("Tanh", m.linear(x.(string), f16, width, width))
		}
	}
	m.Output("y", m.linear(m.Op("Concat", slices.Concat(tops, []any{attrs{"axis": 1}})...), f16, int64(count)*width, width))
	return m
}

// forks lists the lengths of each parallel step's branches.
func (s listing) forks() (forks [][]int) {
	for _, step := range s.Steps {
		if parallel, ok := step.(loop.Parallel); ok {
			var lengths []int
			for _, branch := range parallel {
				lengths = append(lengths, len(branch))
			}
			forks = append(forks, lengths)
		}
	}
	return forks
}

func TestWhichBranchesRunSideBySide(t *testing.T) {
	for name, c := range map[string]struct {
		count, depth int
		width        int64
		disabled     []policy.Pass
		want         [][]int
	}{
		"short kernels":         {3, 4, 64, nil, [][]int{{4, 4, 4}}},
		"switched off":          {3, 4, 64, []policy.Pass{policy.Branches}, nil},
		"a chain":               {1, 8, 64, nil, nil},
		"one launch to save":    {2, 1, 64, nil, [][]int{{1, 1}}},
		"each fills the device": {2, 3, 2048, nil, nil},
	} {
		if got := towers(t, c.count, c.depth, c.width).schedule(c.disabled...).forks(); !slices.EqualFunc(got, c.want, slices.Equal) {
			t.Errorf("%s: the forks are %v, want %v", name, got, c.want)
		}
	}
}

func TestASmallSavingIsNotWorthABranch(t *testing.T) {
	m := towers(t, 2, 1, 64)
	m.Output("large", m.linear(m.Input("z", f16, 1<<16, 1024), f16, 1024, 1024))
	if s := m.schedule(); s.forks() != nil || !strings.Contains(s.explanation, "would save about 1000 ns") {
		t.Errorf("the forks are %v:\n%s", s.forks(), s.explanation)
	}
}

func TestNoBranchesWhereTheLargestShapeNeedsMuchWorkspace(t *testing.T) {
	m := towers(t, 3, 4, 64)
	m.dim("rows", 1, 64, 1<<20)
	if forks := m.schedule().forks(); forks != nil {
		t.Errorf("the forks are %v", forks)
	}
}

func TestBranchesReuseOnlyTheirOwnMemory(t *testing.T) {
	const count, width = 3, 64
	s := towers(t, count, 6, width).schedule()
	// Each tower goes back and forth between two buffers, and then writes its part of the concatenation.
	if got, want := memplan.Plan(s.Program, policy.Policy{}).Bytes.Typical(), int64(count*3*width*width*2); got != want {
		t.Errorf("the arena has %d bytes, want %d", got, want)
	}
}

func TestBranchesGiveTheRightResults(t *testing.T) {
	slow(t)
	m := towers(t, 3, 4, 64)
	session := m.load("sm_90a")
	for _, rows := range []int64{64, 0, 5} {
		m.compare(session, 1e-2, nil, rows)
	}
}
