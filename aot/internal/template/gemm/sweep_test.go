package gemm

import (
	_ "embed"
	"flag"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
)

var (
	slack = flag.Float64("slack", 1, "benchmark the configurations estimated to take up to this many times the best")

	//go:embed testdata/noise.cu
	noiseSource string
)

// A workload is a product with its epilogue.
type workload struct {
	size
	epilogue string // a key of epilogues
	image    *image
	best     string // that the operands allow
	float8   bool
	float32  bool // on tensor cores
}

var epilogues = map[string]struct {
	activation string
	skip       bool
	cost       int
}{
	"bias": {"x", false, 2},
	"skip": {"x", true, 4},
	"gelu": {"gelu(x)", false, 12},
	"erff": {"0.5f * x * (1 + erff(x * 0.70710678f))", false, 28},
}

func linear(m, n, k int64, epilogue string) workload {
	return workload{size: size{1, m, n, k}, epilogue: epilogue, best: WGMMA}
}

func convolution(images, side, channels int64) workload {
	w := linear(images*side*side, channels, 9*channels, "bias")
	w.image = &image{side, channels}
	return w
}

func (w workload) on(t string) workload {
	w.best = t
	return w
}

func (w workload) quantized() workload {
	w.float8 = true
	return w
}

func (w workload) inFloat32() workload {
	w.float32 = true
	return w
}

var workloads = []workload{
	linear(4096, 4096, 4096, "bias"), linear(4096, 4096, 4096, "gelu"), linear(4096, 4096, 4096, "erff"), linear(8192, 1024, 8192, "bias"),
	linear(4096, 2304, 768, "bias"), linear(4096, 768, 768, "skip"), linear(4096, 3072, 768, "gelu"), linear(4096, 768, 3072, "skip"),
	linear(6304, 768, 3072, "skip"), linear(2048, 2048, 2048, "bias"), linear(1000, 1000, 1000, "bias"),
	linear(512, 2304, 768, "bias"), linear(512, 768, 768, "skip"), linear(512, 3072, 768, "gelu"), linear(512, 768, 3072, "skip"),
	linear(128, 2304, 768, "bias"), linear(128, 768, 768, "skip"), linear(128, 3072, 768, "gelu"), linear(128, 768, 3072, "skip"),
	linear(128, 960, 576, "bias"), linear(128, 576, 1536, "skip"), linear(128, 49152, 576, "bias"),
	linear(1, 4096, 4096, "bias"), linear(16, 11008, 4096, "bias"), linear(32, 1000, 2048, "bias"),
	linear(100352, 256, 64, "skip"), linear(100352, 64, 256, "bias"), linear(25088, 512, 128, "skip"), linear(6272, 1024, 256, "skip"),
	linear(1568, 512, 2048, "bias"), linear(3136, 256, 64, "skip"), linear(196, 256, 1024, "bias"), linear(49, 2048, 512, "skip"),
	convolution(32, 56, 64), convolution(32, 28, 128), convolution(32, 14, 256), convolution(32, 7, 512),
	convolution(1, 56, 64), convolution(1, 28, 128), convolution(1, 14, 256), convolution(1, 7, 512),
	linear(4096, 4096, 4096, "bias").quantized(), linear(4096, 3072, 768, "bias").quantized(), linear(128, 3072, 768, "bias").quantized(),
	linear(4096, 3072, 768, "bias").on(MMA), linear(512, 768, 768, "bias").on(MMA), linear(128, 768, 3072, "bias").on(MMA),
	linear(4096, 3072, 768, "bias").on(TMAMMA), linear(512, 768, 768, "bias").on(TMAMMA), linear(128, 768, 3072, "bias").on(TMAMMA),
	linear(4096, 3072, 768, "bias").on(SIMT), linear(512, 768, 768, "bias").on(SIMT), linear(128, 768, 768, "bias").on(SIMT),
	linear(1, 1000, 2048, "bias").on(SIMT), linear(16, 768, 768, "bias").on(SIMT), linear(16384, 2, 256, "bias").on(SIMT),
	linear(1536, 128, 64, "bias").on(SIMT),
	linear(4096, 2304, 768, "bias").inFloat32(), linear(4096, 3072, 768, "erff").inFloat32(), linear(4096, 768, 3072, "skip").inFloat32(),
	linear(100352, 256, 64, "skip").inFloat32(), linear(6272, 1024, 256, "skip").inFloat32(),
	convolution(32, 56, 64).inFloat32(), convolution(32, 14, 256).inFloat32(), convolution(32, 7, 512).inFloat32(),
	linear(128, 768, 768, "skip").inFloat32(), linear(16, 768, 768, "bias").inFloat32(), convolution(1, 14, 256).inFloat32(),
}

func (w workload) String() string {
	if w.float32 {
		w.float32 = false
		return w.String() + "_float32"
	}
	if w.image != nil {
		return fmt.Sprint(w.size, "_conv")
	}
	if w.float8 {
		return fmt.Sprint(w.size, "_float8")
	}
	if w.best != WGMMA {
		return fmt.Sprint(w.size, "_", w.best)
	}
	return fmt.Sprint(w.size, "_", w.epilogue)
}

func (w workload) dtype() tensor.DType {
	if w.best == SIMT || w.float32 {
		return tensor.Float32
	}
	return tensor.Float16
}

func (w workload) problem() Problem {
	p := w.size.problem(w.dtype())
	p.A.Affine, p.B.Affine, p.B.Aligned = w.image == nil, w.best == WGMMA || w.best == TMAMMA, w.best != SIMT
	if w.float8 {
		p.DType = tensor.Float8E4M3
	}
	p.SplitFloats = w.float32
	p.EpilogueCost = epilogues[w.epilogue].cost
	return p
}

func (w workload) product(c specimen) product {
	e := epilogues[w.epilogue]
	return product{Config: c, Image: w.image, Activation: e.activation, Skip: e.skip, out: w.dtype(), programmatic: true}
}

// contenders returns the candidates that the cost model puts within the slack of its favourite,
// and their twins.
func (w workload) contenders() (products []product) {
	p, d := w.problem(), hopper.Costs
	configs := specimens(p, hopper)
	if w.best == TMAMMA {
		configs = specimens(p, standIn)
	}
	seen := map[string]bool{}
	for _, c := range configs {
		rival := w.float32 && !seen[c.Template] // the favourite of each main loop
		seen[c.Template] = true
		if rival || c.Template == w.best && w.best != WGMMA || c.nanoseconds(d, p) <= *slack*configs[0].nanoseconds(d, p) {
			for _, c := range withTwins([]specimen{c}) {
				products = append(products, w.product(c))
			}
		}
	}
	return products
}

// layers returns how many launches in a row, each with its own weights, keep those out of L2.
func (w workload) layers() int {
	const moreThanL2, workOfAMillisecond = 100 << 20, 300e9
	return int(max(2, min(moreThanL2/(w.n*w.k*int64(w.problem().DType.Size()))+1, workOfAMillisecond/(w.m*w.n*w.k), 96)))
}

// plan returns a plan whose input's length picks a contender. One more fills the buffers.
func (w workload) plan(b testing.TB, contenders []product) *plantest.Plan {
	p := plantest.New("sweep")
	choice := p.Dim("choice", 0, 0, int64(len(contenders)))
	p.Input("choice", tensor.Uint8, choice)
	p.Kernel("noise", noiseSource)
	operand, result := int32(w.problem().DType.Size()), int32(w.dtype().Size())
	var fills []plantest.Launch
	noisy := func(count int64, scale float64, bytes int32) plantest.Buffer {
		buffer := p.Scratch("noise", w.dtype(), count)
		fills = append(fills, plantest.Launch{Kernel: "noise", Grid: []any{256}, Block: []uint32{512}, Args: []any{buffer, count, float32(scale), bytes}})
		return buffer
	}
	at := buffers{
		a: noisy(contenders[0].elementsOfA(w.size), 1, operand), bias: noisy(w.n, 1, result), skip: noisy(w.m*w.n, 1, result),
		y: p.Output("y", w.dtype(), w.m*w.n),
	}
	weights := make([]plantest.Buffer, w.layers())
	for i := range weights {
		weights[i] = noisy(w.n*w.k, 1/math.Sqrt(float64(w.k)), operand)
	}
	for i, k := range contenders {
		k.addTo(b, p)
		for _, at.b = range weights {
			k.launch(p, w.size, at, hopper.Costs.Multiprocessors)
		}
		p.Unless(p.Size(i).Sub(choice))
	}
	for _, fill := range fills {
		p.Launch(fill)
	}
	return p
}

// BenchmarkSweep gives the measurements to which the cost model is fitted: for each configuration,
// the time of one launch among others like it, and the model's estimate. Use -benchtime 1x.
func BenchmarkSweep(b *testing.B) {
	if device, _ := plantest.Target(hopper.String()); device == "sim" {
		b.Skip("needs a Hopper GPU")
	}
	choose := func(i int) map[string]*tensor.Tensor {
		return map[string]*tensor.Tensor{"choice": tensor.New(tensor.Uint8, int64(i))}
	}
	// One model stays loaded, so that the driver keeps its context.
	workloads[0].plan(b, workloads[0].contenders()[:1]).Load(b, hopper.String())
	for _, w := range workloads {
		b.Run(w.String(), func(b *testing.B) {
			contenders := w.contenders()
			var compiling sync.WaitGroup
			for _, k := range contenders {
				compiling.Go(func() { k.plan(b).Compile(b, hopper.String()) })
			}
			compiling.Wait()
			session := w.plan(b, contenders).Session(b, hopper.String())
			if _, err := session.Benchmark(b.Context(), choose(len(contenders)), 0); err != nil {
				b.Fatal(err)
			}
			for i, k := range contenders {
				b.Run(k.Name(), func(b *testing.B) {
					timing, err := session.Benchmark(b.Context(), choose(i), 3*time.Millisecond)
					if err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(float64(timing.Median)/float64(w.layers()), "ns/op")
					if !k.Config.StoresByTMA() {
						b.ReportMetric(k.Config.nanoseconds(hopper.Costs, w.problem()), "estimated-ns")
					}
				})
			}
		})
	}
}
