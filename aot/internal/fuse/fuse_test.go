package fuse

import (
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	f32    = tensor.Float32
	arena  = plan.Buffer_ARENA
	output = plan.Buffer_OUTPUT
)

// A program is built by hand, one nest in each step.
type program struct {
	*loop.Program
	t *testing.T
}

func newProgram(t *testing.T) program { return program{&loop.Program{Pool: loop.NewPool()}, t} }

func input(size int64) *loop.Buffer {
	return &loop.Buffer{DType: f32, Size: sym.Const(size), Space: plan.Buffer_INPUT}
}

func (p program) load(x *loop.Buffer, index sym.Expr) *loop.Value {
	return p.Pool.Load(x, f32, index, loop.Mask{})
}

// add completes n with a store of v to a new buffer.
func (p program) add(n loop.Nest, space plan.Buffer_Space, v *loop.Value) *loop.Buffer {
	y := &loop.Buffer{DType: f32, Size: loop.Size(n.Axes), Space: space}
	n.Stores = []loop.Store{{Buffer: y, Index: loop.Position(n.Axes), Value: v}}
	p.Steps = append(p.Steps, loop.Kernel{&n})
	return y
}

// sines takes the sine of x so many times.
func (p program) sines(space plan.Buffer_Space, x *loop.Buffer, times int) *loop.Buffer {
	i := sym.Index("i", x.Size)
	v := p.load(x, i)
	for range times {
		v = p.Pool.Apply(graph.Sin, f32, v)
	}
	return p.add(loop.Nest{Kind: loop.Pointwise{}, Axes: []sym.Expr{i}}, space, v)
}

// square multiplies an 8 × 8 matrix by itself.
func (p program) square(space plan.Buffer_Space, x *loop.Buffer) *loop.Buffer {
	m, n, k := sym.Index("m", sym.Const(8)), sym.Index("n", sym.Const(8)), sym.Index("k", sym.Const(8))
	axes, operands := []sym.Expr{{}, m, n}, []*loop.Value{p.load(x, m.Scale(8).Add(k)), p.load(x, k.Scale(8).Add(n))}
	return p.add(loop.Nest{Kind: loop.Contraction{}, Axes: axes, Inner: k, Operands: operands}, space, p.Pool.Result(f32, loop.Position(axes)))
}

// want runs a pass, and expects kernels that write so many buffers each.
func (p program) want(pass func(*loop.Program, policy.Policy), writes ...int) {
	p.t.Helper()
	pass(p.Program, policy.Policy{})
	var got []int
	for _, kernel := range p.Kernels() {
		count := 0
		for _, n := range kernel {
			count += len(n.Writes())
		}
		got = append(got, count)
	}
	if err := p.Check(); err != nil || !slices.Equal(got, writes) {
		p.t.Fatalf("got %v and %v, want %v:\n%v", got, err, writes, p.Program)
	}
}

func TestAnEpilogueFusesAndAnOperandDoesNot(t *testing.T) {
	p := newProgram(t)
	p.sines(output, p.square(arena, p.sines(arena, input(64), 1)), 1)
	p.want(Producers, 1, 1)
	if !loop.Is[loop.Contraction](p.Kernels()[1][0]) {
		t.Errorf("the product is not last:\n%v", p.Program)
	}
}

func TestAFusedBufferStaysIfAnotherKernelReadsIt(t *testing.T) {
	p := newProgram(t)
	shared := p.sines(arena, input(64), 1)
	p.sines(output, shared, 1)
	p.square(output, shared)
	p.want(Producers, 2, 1)
}

func TestNoFusionWithWhatAnotherThreadWrites(t *testing.T) {
	p := newProgram(t)
	x, i := p.sines(arena, input(64), 1), sym.Index("i", sym.Const(64))
	p.add(loop.Nest{Kind: loop.Pointwise{}, Axes: []sym.Expr{i}}, output, p.Pool.Apply(graph.Sub, f32, p.load(x, i), p.load(x, sym.Expr{})))
	p.want(Producers, 1, 1)
}

func TestACallIsOrderedByWhatItStatesAndNeverFused(t *testing.T) {
	p := newProgram(t)
	x, y := p.sines(arena, input(64), 1), &loop.Buffer{DType: f32, Size: sym.Const(64)}
	p.Steps = append(p.Steps, loop.Kernel{{Kind: loop.Call{Buffers: []*loop.Buffer{x, y}, Reads: []*loop.Buffer{x}, Results: []loop.Content{{}}}}})
	p.sines(output, y, 1)
	for _, pass := range []func(*loop.Program, policy.Policy){Producers, Siblings, Combo, Branches} {
		p.want(pass, 1, 1, 1)
	}
	if p.Steps = p.Steps[1:]; p.Check() == nil {
		t.Error("the call may read what nothing writes")
	}
}

func TestSiblingsShareTheirLoads(t *testing.T) {
	p, x := newProgram(t), input(64)
	p.sines(output, x, 1)
	p.sines(output, x, 2)
	p.sines(output, input(64), 1)
	p.want(Producers, 1, 1, 1)
	p.want(Siblings, 2, 1)
}

func TestComboTakesOnlySmallIndependentNests(t *testing.T) {
	p := newProgram(t)
	first := p.sines(arena, input(3), 1)
	p.sines(output, input(5), 1)
	p.sines(output, input(1<<20), 1)
	p.sines(output, first, 1)
	p.want(Combo, 2, 1, 1)
}

func TestNestsWithManyFunctionsDoNotAllShareALaunch(t *testing.T) {
	for sines, want := range map[int][]int{10: {4}, 200: {2, 2}} {
		p := newProgram(t)
		for i := range int64(4) {
			p.sines(output, input(3+i), sines)
		}
		p.want(Combo, want...)
	}
}

func TestIndependentChainsBecomeBranches(t *testing.T) {
	p := newProgram(t)
	a, b := p.square(arena, input(64)), p.square(arena, input(64))
	a, b = p.square(output, a), p.square(output, b)
	p.want(Branches, 1, 1, 1, 1)
	branches, _ := p.Steps[0].(loop.Parallel)
	if len(branches) != 2 || branches[0][1][0].Writes()[0] != a || branches[1][1][0].Writes()[0] != b {
		t.Fatalf("want a branch for each chain:\n%v", p.Program)
	}
	if branches[0][1], branches[1][1] = branches[1][1], branches[0][1]; p.Check() == nil {
		t.Error("a branch may read what another writes")
	}
}
