package compile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/memplan"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestWrittenOutNormsCrossMemoryOnce(t *testing.T) {
	const rows, cols = 4096, 1024
	mean := func(m *model, x string) string { return m.Op("ReduceMean", x, m.Ints(-1)) }
	scaled := func(m *model, x string) string {
		deviation := m.Op("Sqrt", m.Op("Add", mean(m, m.Op("Pow", x, m.Scalar(f32, 2))), m.Scalar(f32, 1e-5)))
		return m.Op("Mul", m.Op("Div", x, deviation), m.weight(f32, cols))
	}
	for name, c := range map[string]struct {
		norm    func(*model, string) string
		vectors int64
	}{
		"RMSNorm": {scaled, 1},
		"LayerNorm": {func(m *model, x string) string {
			return m.Op("Add", scaled(m, m.Op("Sub", x, mean(m, x))), m.weight(f32, cols))
		}, 2},
		"softmax": {func(m *model, x string) string {
			exp := m.Op("Exp", m.Op("Sub", x, m.Op("ReduceMax", x, m.Ints(-1))))
			return m.Op("Div", exp, m.Op("ReduceSum", exp, m.Ints(-1)))
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			n := m.dim("rows", 1, rows, rows)
			m.Output("y", c.norm(m, m.Op("Add", m.Input("x", f32, n, cols), m.Input("residual", f32, n, cols))))
			fused := m.wantLaunches(1)
			if got, want := fused.bytesMoved(), 4*(3*rows+c.vectors)*cols; got != want {
				t.Errorf("it moves %d bytes, want %d", got, want)
			}
			if apart := m.schedule(policy.Fuse, policy.FuseSiblings); len(apart.Kernels()) < 3 || apart.bytesMoved() <= fused.bytesMoved() {
				t.Errorf("unfused, it has %d launches and moves %d bytes", len(apart.Kernels()), apart.bytesMoved())
			}
		})
	}
}

func TestSiblingsShareTheirInput(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", f32, 2048, 2048)
	m.Output("sum", m.Op("ReduceSum", x, m.Ints(1)))
	m.Output("max", m.Op("ReduceMax", x, m.Ints(1)))
	m.Output("abs", m.Op("Abs", x))
	if got, want := m.wantLaunches(1).bytesMoved(), int64(4*(2*2048*2048+2*2048)); got != want {
		t.Errorf("it moves %d bytes, want %d", got, want)
	}
	m.wantLaunches(3, policy.FuseSiblings)
}

func TestViewsConcatAndGatherNeedNoKernel(t *testing.T) {
	m := newModel(t)
	rows := m.Op("Gather", m.weight(f32, 100, 64), m.Input("ids", tensor.Int64, m.dim("n", 1, 50, 50)))
	joined := m.Op("Concat", rows, m.transpose(m.Input("x", f32, 32, "n"), 1, 0), attrs{"axis": 1})
	m.Output("y", m.Op("ReduceSum", m.Op("Relu", joined), m.Ints(1)))
	m.wantLaunches(1)
}

func TestEpilogueTakesBiasActivationAndResidual(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", f16, 256, 512)
	m.Output("y", m.Op("Add", x, m.Op("Gelu", m.linear(x, f16, 512, 512))))
	if s := m.wantLaunches(1); !s.prints("gemm_wgmma") {
		t.Errorf("it is not on the tensor cores:\n%s", s.sources[0])
	}
}

func TestRefusalsAreExplained(t *testing.T) {
	m := newModel(t)
	m.Output("y", m.Op("Softmax", m.Op("MatMul", m.Input("x", f32, 64, 64), m.weight(f32, 64, 64))))
	if s := m.wantLaunches(2); !strings.Contains(s.explanation, "stay apart: a contraction and a reduction cannot share their loops") {
		t.Errorf("the explanation lacks the reason:\n%s", s.explanation)
	}
}

func TestSmallIndependentKernelsShareALaunch(t *testing.T) {
	build := func(typical int64) *model {
		m := newModel(t)
		for i, op := range strings.Fields("Relu Exp Neg Abs Softmax Sigmoid Tanh LogSoftmax") {
			m.Output(fmt.Sprint("y", i), m.Op(op, m.Input(fmt.Sprint("x", i), f32, m.dim(fmt.Sprint("n", i), 0, typical, 1<<20), 24+i)))
		}
		return m
	}
	m := build(10)
	m.wantLaunches(1)
	m.wantLaunches(8, policy.Combo)
	build(0).wantLaunches(1)
	build(1 << 20).wantLaunches(8)
	m.compare(m.load("sm_80"), 1e-5, nil, 3, 0, 700, 1, 41, 0, 2, 9)
}

func TestLongChainsAreCut(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", f32, 64)
	for range 2000 {
		x = m.Op("Sin", x)
	}
	m.Output("y", x)
	for _, kernel := range m.schedule().Kernels() {
		if size := len(kernel[0].Values()); size > 512 {
			t.Errorf("a kernel has %d operations", size)
		}
	}
}

func TestArenaIsReused(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", f32, m.dim("n", 1, 64, 64), 64)
	for range 9 {
		x = m.Op("MatMul", x, m.weight(f32, 64, 64))
	}
	m.Output("y", x)
	const buffer = 64 * 64 * 4
	program := m.schedule().Program
	if got := memplan.Plan(program, policy.Policy{}).Bytes.Typical(); got != 2*buffer {
		t.Errorf("a chain takes %d bytes, want two buffers of %d", got, buffer)
	}
	if got := memplan.Plan(program, policy.Policy{}.Without(policy.ReuseMemory)).Bytes.Typical(); got != 8*buffer {
		t.Errorf("without reuse it takes %d bytes, want eight buffers of %d", got, buffer)
	}
}
