package gemm

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"testing"
	text "text/template"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

var (
	turing  = target.For(embed.Arch{Major: 7, Minor: 5})
	ampere  = target.For(embed.Arch{Major: 8})
	hopper  = target.For(embed.Arch{Major: 9, Suffix: "a"})
	b200    = target.For(embed.Arch{Major: 10})
	geforce = target.For(embed.Arch{Major: 12})
	b200a   = target.For(embed.Arch{Major: 10, Suffix: "a"})
	// standIn has Blackwell's main loops, and runs on Hopper.
	standIn = target.Target{Arch: hopper.Arch, Capabilities: b200.Capabilities, Costs: hopper.Costs}

	//go:embed testdata/product.cu.tmpl
	productText     string
	productTemplate = text.Must(text.New("product").Parse(productText))
)

// A product is a kernel of testdata/product.cu.tmpl. Its operands are dense.
type product struct {
	Config       specimen
	Image        *image // if set, A is the patches of a convolution
	Activation   string // an expression in x
	Skip         bool
	OneStep      bool    // the epilogue does not fetch ahead
	Transposed   bool    // y's columns are contiguous; only for a twin
	Literal      []int64 // the sizes, if they are compiled in
	out          tensor.DType
	programmatic bool
}

type image struct{ Side, Channels int64 }

// problem returns a product of dense, K-major operands, of which B is a weight.
func (s size) problem(dtype tensor.DType) Problem {
	return Problem{
		Batch: sym.Const(s.batch), M: sym.Const(s.m), N: sym.Const(s.n), K: sym.Const(s.k), DType: dtype,
		A:        template.Layout{KMajor: true, Aligned: true, Affine: true},
		B:        template.Layout{KMajor: true, Aligned: true, Affine: true, Constant: true},
		MaxLanes: int(min(s.n&-s.n, 8)), EpilogueCost: 2, MayInterleave: true,
	}
}

func (s size) String() string { return fmt.Sprintf("%dx%dx%dx%d", s.batch, s.m, s.n, s.k) }

func (k product) Name() string { return k.Config.String() }
func (k product) In() string   { return kernel.StoredType(k.Config.dtype) }
func (k product) Sum() string  { return kernel.StoredType(Accumulator(k.Config.dtype)) }
func (k product) Out() string  { return kernel.StoredType(k.outType()) }
func (k product) A() operand   { return newOperand(k.Config.A, "a", "m", "rows") }
func (k product) B() operand   { return newOperand(k.Config.B, "b", "n", "columns") }

func (k product) outType() tensor.DType { return cmp.Or(k.out, Accumulator(k.Config.dtype)) }

// Box returns nil unless TMA stores y.
func (k product) Box() *OutputBox {
	if _, boxes := k.staged(); boxes != nil {
		return &boxes[0]
	}
	return nil
}

func (k product) staged() (specimen, []OutputBox) {
	return k.Config.Stage([]Output{{k.outType(), k.Transposed}}, 1)
}

// withTwins returns configs, each followed by its twins.
func withTwins(configs []specimen) (all []specimen) {
	for _, c := range configs {
		all = append(append(all, c), c.Twins()...)
	}
	return all
}

type operand struct {
	TMA, Value, Interleaved                      bool
	Name, Major, Minor, MajorExtent, MinorExtent string
}

func newOperand(f feed, name, row, rows string) operand {
	o := operand{TMA: f.Route == template.ByTMA, Value: f.Route == template.ByValue, Interleaved: f.Interleaved, Name: name}
	o.Major, o.Minor = majorFirst(f, row, "k")
	o.MajorExtent, o.MinorExtent = majorFirst(f, rows, "depth")
	return o
}

func majorFirst[T any](f feed, row, k T) (major, minor T) {
	if f.kMajor {
		return k, row
	}
	return row, k
}

// plan returns a plan that has the kernel and no launches.
func (k product) plan(t testing.TB) *plantest.Plan {
	p := plantest.New("product")
	k.addTo(t, p)
	return p
}

func (k product) addTo(t testing.TB, p *plantest.Plan) { p.Kernel(k.Name(), k.source(t)) }

func (k product) source(t testing.TB) string {
	k.Activation = cmp.Or(k.Activation, "x")
	k.Config, _ = k.staged()
	var source strings.Builder
	if err := productTemplate.Execute(&source, k); err != nil {
		t.Error(err)
	}
	return source.String()
}

// elementsOfA returns how many elements A has in memory.
func (k product) elementsOfA(s size) int64 {
	if k.Image != nil {
		return s.m * k.Image.Channels
	}
	return s.batch * s.m * s.k
}

// contiguousFirst returns y's two extents.
func (k product) contiguousFirst(s *size) (major, minor *int64) {
	if k.Transposed {
		return &s.m, &s.n
	}
	return &s.n, &s.m
}

type buffers struct{ a, b, bias, skip, y plantest.Buffer }

// launch adds a launch whose grid is that for a device with sms multiprocessors.
func (k product) launch(p *plantest.Plan, s size, at buffers, sms int64) {
	c := k.Config
	matrices := func(buffer plantest.Buffer, dtype tensor.DType, major, minor int64, f feed) plantest.TensorMap {
		pitch := major * int64(dtype.Size())
		m := plantest.TensorMap{
			Buffer: buffer, DType: dtype, Dims: []any{major, minor, s.batch}, Strides: []any{pitch, pitch * minor},
			Box:          []uint32{uint32(f.BoxInner), uint32(f.BoxOuter), 1},
			SwizzleBytes: uint32(f.SwizzleBytes), L2PromotionBytes: uint32(f.L2PromotionBytes),
		}
		if f.Interleaved {
			m.Dims, m.Strides, m.Box = []any{major, 8, minor / 8, s.batch}, []any{pitch, 8 * pitch, pitch * minor}, slices.Insert(m.Box, 1, 2)
		}
		return m
	}
	argument := func(f feed, buffer plantest.Buffer, rows int64) any {
		if f.Route != template.ByTMA {
			return buffer
		}
		major, minor := majorFirst(f, rows, s.k)
		return matrices(buffer, c.dtype, major, minor, f)
	}
	var y any = at.y
	if b := k.Box(); b != nil {
		major, minor := k.contiguousFirst(&s)
		y = matrices(at.y, b.DType, *major, *minor, feed{Feed: template.Feed{BoxInner: b.Inner, BoxOuter: b.Outer, SwizzleBytes: b.SwizzleBytes}})
	}
	l := plantest.Launch{
		Kernel: k.Name(), Grid: []any{c.Grid(s.problem(c.dtype), sym.Const(sms)).Typical()}, Block: []uint32{uint32(c.Threads)},
		SharedBytes: c.SharedBytes, Programmatic: k.programmatic,
		Args: []any{
			argument(c.A, at.a, s.m), argument(c.B, at.b, s.n), y, at.bias, at.skip,
			int32(s.batch), int32(s.m), int32(s.n), int32(s.k),
		},
	}
	if c.Cluster > 1 {
		l.Cluster = []uint32{uint32(c.Cluster)}
	}
	p.Launch(l)
}
