package gemm

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
)

var every = flag.Bool("every", false, "test every configuration, and not one of each family")

// A layout is a way for a problem's operands to lie.
type layout struct {
	dtype            tensor.DType
	aKMajor, bKMajor bool
	lanes            int
	constantA        bool // and not B
	fewRows          bool
	fewTiles         bool // so that a block has just one
	// Of y, for twins.
	out        tensor.DType
	transposed bool
}

var (
	halfLayouts = []layout{
		{dtype: tensor.Float16, aKMajor: true, bKMajor: true, lanes: 8},
		{dtype: tensor.Float16, aKMajor: true, bKMajor: true, lanes: 4, fewRows: true},
		{dtype: tensor.BFloat16, lanes: 4, constantA: true},
		{dtype: tensor.Float16, aKMajor: true, lanes: 2},
		{dtype: tensor.BFloat16, bKMajor: true, lanes: 1},
	}
	oneTileLayouts = []layout{
		{dtype: tensor.Float16, aKMajor: true, bKMajor: true, lanes: 8, fewTiles: true},
		{dtype: tensor.BFloat16, lanes: 2, fewTiles: true},
	}
	floatLayouts = []layout{
		{dtype: tensor.Float32, aKMajor: true, lanes: 8},
		{dtype: tensor.Float32, bKMajor: true, lanes: 1, constantA: true},
	}
	bf16x6Layouts = []layout{
		{dtype: tensor.Float32, aKMajor: true, bKMajor: true, lanes: 8},
		{dtype: tensor.Float32, bKMajor: true, lanes: 1, constantA: true},
		{dtype: tensor.Float32, aKMajor: true, bKMajor: true, lanes: 2},
	}
	float8Layouts = []layout{{dtype: tensor.Float8E4M3, aKMajor: true, bKMajor: true, lanes: 8}}
	int8Layouts   = []layout{{dtype: tensor.Int8, aKMajor: true, bKMajor: true, lanes: 8, out: tensor.Int32}}
	simtLayouts   = []layout{
		{dtype: tensor.Float32, aKMajor: true, lanes: 8},
		{dtype: tensor.Float64, bKMajor: true, lanes: 2},
		{dtype: tensor.Int64, aKMajor: true, bKMajor: true, lanes: 1},
		{dtype: tensor.Float16, lanes: 4},
	}
	twinLayouts = []layout{
		{dtype: tensor.Float16, aKMajor: true, bKMajor: true, lanes: 8, out: tensor.Float16},
		{dtype: tensor.Float8E4M3, aKMajor: true, bKMajor: true, lanes: 8, out: tensor.Float16, transposed: true},
		{dtype: tensor.Float16, aKMajor: true, bKMajor: true, lanes: 2, fewRows: true},
		{dtype: tensor.BFloat16, lanes: 4, constantA: true, transposed: true},
	}
	testImage = &image{Side: 7, Channels: 24}
)

// A suite is the configurations of one template for one kind of problem.
type suite struct {
	name     string
	template string
	arch     target.Target
	layouts  []layout
	families bool // test each way of sharing the work, and not only each layout
	gathered bool // A is not affine
	twins    bool // in place of the configurations that store from registers
	only     func(specimen) bool
	image    *image
}

var suites = []suite{
	{name: "simt", template: SIMT, arch: turing, layouts: simtLayouts},
	{name: "mma", template: MMA, arch: ampere, layouts: halfLayouts[1:]},
	{name: "tf32", template: MMA, arch: ampere, layouts: floatLayouts},
	{name: "bf16x6_mma", template: BF16x6MMA, arch: ampere, layouts: floatLayouts},
	{name: "bf16x6_wgmma", template: BF16x6WGMMA, arch: hopper, layouts: bf16x6Layouts, families: true},
	{name: "bf16x6_conv", template: BF16x6WGMMA, arch: hopper, layouts: bf16x6Layouts[:1], gathered: true, image: testImage},
	{name: "wgmma", template: WGMMA, arch: hopper, layouts: halfLayouts, families: true},
	{name: "wgmma_direct", template: WGMMA, arch: hopper, layouts: halfLayouts[:1], families: true, only: func(c specimen) bool { return c.B.Interleaved }},
	{name: "wgmma_one_tile", template: WGMMA, arch: hopper, layouts: oneTileLayouts, only: func(c specimen) bool { return c.FewBlocks && c.tileN <= 64 }},
	{name: "wgmma_gather", template: WGMMA, arch: hopper, layouts: halfLayouts[2:3], gathered: true},
	{name: "wgmma_conv", template: WGMMA, arch: hopper, layouts: halfLayouts[:1], families: true, gathered: true, image: testImage},
	{name: "wgmma_tma", template: WGMMA, arch: hopper, layouts: twinLayouts, families: true, twins: true},
	{name: "wgmma_conv_tma", template: WGMMA, arch: hopper, layouts: twinLayouts[:1], gathered: true, twins: true, image: testImage},
	{name: "tma_mma", template: TMAMMA, arch: standIn, layouts: halfLayouts},
	{name: "tma_mma_types", template: TMAMMA, arch: standIn, layouts: slices.Concat(floatLayouts[:1], int8Layouts, float8Layouts)},
	{name: "tma_mma_conv", template: TMAMMA, arch: standIn, layouts: halfLayouts[:1], gathered: true, image: testImage},
	{name: "tma_mma_sm120", template: TMAMMA, arch: geforce, layouts: halfLayouts[:1]},
	{name: "tcgen05", template: TCGEN05, arch: b200a, layouts: halfLayouts},
	{name: "tcgen05_bytes", template: TCGEN05, arch: b200a, layouts: slices.Concat(int8Layouts, float8Layouts)},
	{name: "tcgen05_tma", template: TCGEN05, arch: b200a, layouts: twinLayouts[:2], twins: true},
	{name: "tcgen05_conv", template: TCGEN05, arch: b200a, layouts: halfLayouts[:1], gathered: true, image: testImage},
	{name: "mma_float8", template: MMA, arch: ampere, layouts: float8Layouts},
	{name: "wgmma_float8", template: WGMMA, arch: hopper, layouts: float8Layouts},
	{name: "mma_int8", template: MMA, arch: ampere, layouts: int8Layouts},
	{name: "wgmma_int8", template: WGMMA, arch: hopper, layouts: int8Layouts},
	{name: "mma_conv", template: MMA, arch: ampere, layouts: halfLayouts[:1], gathered: true, image: testImage},
}

func (s suite) configs(l layout) []specimen {
	p := size{1, 4096, 4096, 4096}.problem(l.dtype)
	if l.fewTiles {
		p.M, p.N = sym.Const(128), sym.Const(256)
	}
	if l.fewRows {
		p.M = sym.Dim("rows", sym.Range{Min: 1, Typical: 9, Max: 4096})
	}
	p.TF32, p.SplitFloats, p.MaxLanes = true, true, l.lanes
	p.A.KMajor, p.B.KMajor = l.aKMajor, l.bKMajor
	p.A.Constant, p.B.Constant = l.constantA, !l.constantA
	p.A.Affine = !s.gathered
	configs := specimensOf(map[string]func(Problem, target.Target) []Config{
		SIMT: simtConfigs, MMA: mmaConfigs, TMAMMA: tmaMMAConfigs, WGMMA: wgmmaConfigs, TCGEN05: tcgen05Configs,
		BF16x6MMA: bf16x6MMAConfigs, BF16x6WGMMA: bf16x6WGMMAConfigs,
	}[s.template](p, s.arch))
	return slices.DeleteFunc(withTwins(configs), func(c specimen) bool { return c.StoresByTMA() != s.twins || s.only != nil && !s.only(c) })
}

// products returns kernels that between them have every layout and every way of sharing the work.
func (s suite) products() []product {
	type family struct {
		threads, teams, clusterM, clusterN int
		split                              bool
	}
	var products []product
	seen := map[family]bool{}
	for i, c := range s.configs(s.layouts[0]) {
		f := family{c.Threads, c.teams, c.clusterM, c.clusterN, c.splits > 1}
		if s.twins { // share their originals' main loops, so fewer will do
			f = family{teams: c.teams, clusterN: c.clusterN}
		} else if s.only != nil {
			f = family{teams: c.teams, clusterM: c.clusterM}
		}
		if *every || s.families && !seen[f] || !s.families && i < len(s.layouts) {
			l := s.layouts[len(products)%len(s.layouts)]
			configs := s.configs(l)
			products = append(products, product{
				Config: configs[i%len(configs)], Image: s.image, Skip: true, OneStep: len(products)%3 == 2,
				Transposed: l.transposed, out: l.out, programmatic: s.arch.DependentLaunch,
			})
		}
		seen[f] = true
	}
	return products
}

// sizes returns ragged problems: a tiny one, one of many tiles, and one deeper than the ring.
func (k product) sizes() []size {
	c := k.Config
	m, n, depth := int64(c.tileM*c.clusterM), int64(c.tileN*c.clusterN), int64(c.tileK*c.splits)
	sizes := []size{{1, 1, 1, depth - int64(c.tileK) + 1}, {2, m + 3, 2*n - 5, 2*depth + 5}, {1, 19, n + 1, depth*int64(c.stages+2) - 9}}
	if c.B.Route != template.ByTMA {
		sizes = append(sizes, size{1, 5, 3, 0})
	}
	if c.StoresByTMA() {
		// The last tiles move back over some of their neighbours' parts, and each warp's ring wraps.
		sizes = append(sizes, size{1, 2*m + 40, 2*n + 40, 16})
	}
	if k.Image != nil {
		pixels := k.Image.Side * k.Image.Side
		sizes = []size{{1, 6 * pixels, n + 1, 9 * k.Image.Channels}}
	}
	vector := 16 / c.dtype.Size()
	wholeVectors := func(n int64) int64 { return ceilDiv(n, vector) * int64(vector) }
	for i := range sizes {
		s := &sizes[i]
		s.n = ceilDiv(s.n, c.Lanes) * int64(c.Lanes)
		if c.StoresByTMA() {
			line, _ := k.contiguousFirst(s)
			*line = int64(roundUp(int(*line), 16/k.outType().Size()))
		}
		if c.Template != SIMT && k.Image == nil {
			majorA, _ := majorFirst(c.A, &s.m, &s.k)
			majorB, _ := majorFirst(c.B, &s.n, &s.k)
			*majorA, *majorB = wholeVectors(*majorA), wholeVectors(*majorB)
		}
	}
	return sizes
}

// smallIntegers returns values whose products sum exactly in every type and order.
func smallIntegers(random *rand.Rand, dtype tensor.DType, count int64) *tensor.Tensor {
	most := 7
	if dtype == tensor.Float8E4M3 {
		most = 2 // its sums have fewer bits
	}
	if dtype == tensor.Int8 {
		return filled(dtype, count, func(int64) float64 { return float64(int8(random.Uint32())) })
	}
	return filled(dtype, count, func(int64) float64 { return float64(random.IntN(2*most+1) - most) })
}

func floats(t *tensor.Tensor) []float64 {
	values := make([]float64, t.Len())
	for i := range values {
		values[i] = t.Float(i)
	}
	return values
}

// row returns the elements along k of one row of an operand.
func row(f feed, values []float64, rows, depth, batch, r int64) []float64 {
	line := make([]float64, depth)
	extent, _ := majorFirst(f, rows, depth)
	for k := range depth {
		major, minor := majorFirst(f, r, k)
		line[k] = values[batch*rows*depth+minor*extent+major]
	}
	return line
}

// patch returns the 3 × 3 pixels around one.
func (im *image) patch(values []float64, pixel int64) (line []float64) {
	for tap := range int64(9) {
		dy, dx := tap/3-1, tap%3-1
		channels := make([]float64, im.Channels)
		if y, x := pixel/im.Side%im.Side+dy, pixel%im.Side+dx; min(y, x) >= 0 && max(y, x) < im.Side {
			copy(channels, values[(pixel+dy*im.Side+dx)*im.Channels:])
		}
		line = append(line, channels...)
	}
	return line
}

func (k product) reference(s size, a, b, bias, skip []float64) []float64 {
	y := tensor.New(k.outType(), int64(len(skip)))
	for batch := range s.batch {
		columns := make([][]float64, s.n)
		for n := range s.n {
			columns[n] = row(k.Config.B, b, s.n, s.k, batch, n)
		}
		for m := range s.m {
			var line []float64
			if k.Image != nil {
				line = k.Image.patch(a, m)
			} else {
				line = row(k.Config.A, a, s.m, s.k, batch, m)
			}
			for n := range s.n {
				at := (batch*s.m+m)*s.n + n
				sum := bias[n] + skip[at]
				for i, x := range line {
					sum += x * columns[n][i]
				}
				if k.Transposed {
					at = (batch*s.n+n)*s.m + m
				}
				y.SetFloat(int(at), sum)
			}
		}
	}
	return floats(y)
}

// check runs the kernel at each of its sizes, on so few blocks that each has several tiles.
func (k product) check(t *testing.T, arch target.Target) {
	const sms = 2
	p, random := k.plan(t), rand.New(rand.NewPCG(1, 2))
	inputs, want := map[string]*tensor.Tensor{}, map[string][]float64{}
	for _, s := range k.sizes() {
		var values [][]float64
		input := func(name string, dtype tensor.DType, count int64) plantest.Buffer {
			name += s.String()
			inputs[name] = smallIntegers(random, dtype, count)
			values = append(values, floats(inputs[name]))
			return p.Input(name, dtype, count)
		}
		k.launch(p, s, buffers{
			input("a", k.Config.dtype, k.elementsOfA(s)), input("b", k.Config.dtype, s.batch*s.n*s.k),
			input("bias", k.outType(), s.n), input("skip", k.outType(), s.batch*s.m*s.n),
			p.Output(s.String(), k.outType(), s.batch*s.m*s.n),
		}, sms)
		want[s.String()] = k.reference(s, values[0], values[1], values[2], values[3])
	}
	outputs, err := p.Session(t, arch.String()).Run(t.Context(), inputs)
	if err != nil {
		t.Fatal(err)
	}
	for name, values := range want {
		for i, got := range floats(outputs[name]) {
			if got != values[i] {
				t.Errorf("size %s: element %d is %v, want %v", name, i, got, values[i])
				break
			}
		}
	}
}

func TestProducts(t *testing.T) {
	for _, s := range suites {
		for i, k := range s.products() {
			if testing.Short() && (i > 0 || s.name != "wgmma") {
				continue
			}
			t.Run(fmt.Sprint(s.name, "/", k.Name()), func(t *testing.T) {
				t.Parallel()
				if k.Image != nil && k.Config.splits > int(ceilDiv(9*k.Image.Channels, k.Config.tileK)) {
					k.Image = &image{Side: 3, Channels: 64}
				}
				k.check(t, s.arch)
			})
		}
	}
}

// The simulator runs threads in one order, which can hide a missing barrier.
func TestProductsInReverseOrder(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestProducts$", fmt.Sprint("-test.short=", testing.Short()))
	cmd.Env = append(os.Environ(), "AOTPACK_TEST_DEVICE=sim", "AOTPACK_SIM_ORDER=reverse")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func filled(dtype tensor.DType, count int64, value func(i int64) float64) *tensor.Tensor {
	t := tensor.New(dtype, count)
	for i := range count {
		t.SetFloat(int(i), value(i))
	}
	return t
}

// Each launch may start before the one before it has written its operand. Every layer moves the
// columns along by one and adds 1.
func TestLaunchesWaitForEachOther(t *testing.T) {
	if testing.Short() {
		return
	}
	const layers = 6
	s := size{1, 40, 256, 256}
	configs := withTwins(append(specimens(s.problem(tensor.Float16), hopper), specimens(s.problem(tensor.Float16), standIn)...))
	for _, kind := range []string{"simt_", "mma_", "tma_mma_", "wgmma_", "wgmma_.*_tma"} {
		k := product{out: tensor.Float16, programmatic: true, Literal: []int64{s.batch, s.m, s.n, s.k}}
		k.Config = configs[slices.IndexFunc(configs, func(c specimen) bool { return regexp.MustCompile("^" + kind).MatchString(c.String()) })]
		t.Run(k.Name(), func(t *testing.T) {
			t.Parallel()
			p := k.plan(t)
			at := buffers{
				y:    p.Input("x", tensor.Float16, s.m*s.k),
				bias: p.Weight("one", filled(tensor.Float16, s.n, func(int64) float64 { return 1 })),
				b: p.Weight("shift", filled(tensor.Float16, s.n*s.k, func(i int64) float64 {
					return map[bool]float64{true: 1}[(i/s.k+1)%s.k == i%s.k]
				})),
			}
			turns := []plantest.Buffer{p.Scratch("even", tensor.Float16, s.m*s.n), p.Output("y", tensor.Float16, s.m*s.n)}
			for layer := range layers {
				at.a, at.y = at.y, turns[layer%2]
				k.launch(p, s, at, hopper.Costs.Multiprocessors)
			}
			x := smallIntegers(rand.New(rand.NewPCG(3, 4)), tensor.Float16, s.m*s.k)
			outputs, err := p.Session(t, hopper.String()).Run(t.Context(), map[string]*tensor.Tensor{"x": x})
			if err != nil {
				t.Fatal(err)
			}
			want := filled(tensor.Float16, s.m*s.n, func(i int64) float64 { return x.Float(int(i/s.n*s.n+(i+layers)%s.n)) + layers })
			if !slices.Equal(floats(outputs["y"]), floats(want)) {
				t.Error("the last layer's output is wrong")
			}
		})
	}
}

func TestTF32RoundsToNearest(t *testing.T) {
	if testing.Short() {
		return
	}
	k, s := suites[slices.IndexFunc(suites, func(s suite) bool { return s.name == "tf32" })].products()[0], size{1, 1, 8, 8}
	p := k.plan(t)
	constant := func(count int64, value float64) plantest.Buffer {
		return p.Weight(fmt.Sprint(count, value), filled(tensor.Float32, count, func(int64) float64 { return value }))
	}
	ulp, zeros := math.Ldexp(1, -10), constant(s.n, 0)
	k.launch(p, s, buffers{constant(s.k, 1+0.75*ulp), constant(s.k*s.n, 1+0.25*ulp), zeros, zeros, p.Output("y", tensor.Float32, s.n)}, 1)
	outputs, err := p.Session(t, ampere.String()).Run(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := outputs["y"].Float(0), float64(s.k)*(1+ulp); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
