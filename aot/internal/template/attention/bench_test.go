package attention

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
)

type workload struct {
	batch, heads, length int64
	headSize             int
	mask                 string // "none", "causal", or "keys" for an additive one
}

// String is the form that testdata/sdpa.py reads.
func (w workload) String() string {
	return fmt.Sprintf("%d_%d_%d_%d_%s", w.batch, w.heads, w.length, w.headSize, w.mask)
}

var workloads = []workload{
	{1, 12, 128, 64, "keys"}, {1, 9, 128, 64, "causal"}, {32, 12, 128, 64, "none"}, {32, 12, 128, 64, "keys"}, {32, 16, 128, 128, "none"},
	{32, 12, 197, 64, "none"}, {32, 16, 257, 64, "none"}, {2, 8, 2048, 192, "causal"}, {2, 8, 2048, 256, "causal"},
	{1, 12, 512, 64, "causal"}, {16, 12, 512, 64, "none"}, {16, 12, 512, 64, "keys"}, {16, 12, 512, 64, "causal"},
	{8, 16, 512, 128, "none"}, {8, 16, 512, 128, "causal"},
	{2, 16, 4096, 64, "none"}, {2, 16, 4096, 64, "causal"}, {2, 16, 4096, 128, "none"}, {2, 16, 4096, 128, "causal"},
}

// kernels returns the best candidate with its sizes compiled in, and under -every all the
// candidates without.
func (w workload) kernels(s size, dtype tensor.DType) []instance {
	k := instance{BiasByKey: true, Literal: &s}
	k.Problem = Problem{DType: dtype, SplitFloats: true, HeadSize: w.headSize, ValueSize: w.headSize, Group: 1, MaxLanes: 8, Causal: w.mask == "causal"}
	if w.mask == "keys" {
		k.ScoreLanes, k.ScoreCost = 2, 2
	}
	configs := Candidates(k.at(s), hopper)
	k.Config = configs[0]
	kernels := []instance{k}
	if k.Literal = nil; *every {
		for _, k.Config = range configs {
			kernels = append(kernels, k)
		}
	}
	return kernels
}

// BenchmarkAttention reports the device's time for one of ten launches in a graph, which do not
// overlap. It checks a sample of each kernel's rows. Run it with -benchtime 1x.
func BenchmarkAttention(b *testing.B) { benchmark(b, tensor.Float16, workloads) }

// BenchmarkFloat32 is the same for attention_bf16x6_mma.cuh.
func BenchmarkFloat32(b *testing.B) {
	benchmark(b, tensor.Float32, []workload{{32, 12, 128, 64, "keys"}, {1, 12, 512, 64, "causal"}, {8, 16, 512, 128, "none"}})
}

func benchmark(b *testing.B, dtype tensor.DType, workloads []workload) {
	const launches, sampledRows = 10, 5
	if device, _ := plantest.Target(hopper.String()); device == "sim" {
		b.Skip("needs a Hopper GPU")
	}
	// This model keeps the context alive from one kernel to the next.
	sms := int64(plantest.New("idle").Load(b, hopper.String()).Device().Multiprocessors)
	for _, w := range workloads {
		b.Run(w.String(), func(b *testing.B) {
			s := size{w.batch, w.heads, w.length, w.length}
			kernels := w.kernels(s, dtype)
			o, inputs, plans := kernels[0].randomOperands(s), map[string]*tensor.Tensor{}, make([]*plantest.Plan, len(kernels))
			var compiling sync.WaitGroup
			for i, k := range kernels {
				plans[i] = k.plan(b)
				launch := k.launch(plans[i], s, o, inputs, sms)
				launch.Programmatic = false
				for range launches {
					plans[i].Launch(launch)
				}
				compiling.Go(func() { plans[i].Compile(b, hopper.String()) })
			}
			compiling.Wait()
			for i, k := range kernels {
				name := k.Name()
				if k.Literal != nil {
					name = "chosen_" + name
				}
				b.Run(name, func(b *testing.B) {
					session := plans[i].Session(b, hopper.String())
					timing, err := session.Benchmark(b.Context(), inputs, 15*time.Millisecond)
					if err != nil {
						b.Fatal(err)
					}
					outputs, err := session.Run(b.Context(), inputs)
					if err != nil {
						b.Fatal(err)
					}
					k.compare(b, s, o, outputs[s.String()], s.Batch*s.Heads*s.Queries/sampledRows+1)
					b.ReportMetric(float64(timing.Median)/launches, "ns/op")
				})
			}
		})
	}
}
