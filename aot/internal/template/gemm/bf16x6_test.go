package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A filler gives the element at k of a row of A or a column of B.
type filler func(random *rand.Rand, row, k int64) float64

func normal(random *rand.Rand, _, _ int64) float64   { return random.NormFloat64() }
func positive(random *rand.Rand, _, _ int64) float64 { return random.Float64() }

// scaled returns normal values times 2 to a power.
func scaled(power func(random *rand.Rand, row, k int64) int64) filler {
	return func(random *rand.Rand, row, k int64) float64 {
		return math.Ldexp(random.NormFloat64(), int(power(random, row, k)))
	}
}

func near(power int64) filler { return scaled(func(*rand.Rand, int64, int64) int64 { return power }) }

// sprinkled returns normal values, with one of the others in about every eighth row.
func sprinkled(depth int, others ...float64) filler {
	return func(random *rand.Rand, _, _ int64) float64 {
		if random.IntN(8*depth) == 0 {
			return others[random.IntN(len(others))]
		}
		return random.NormFloat64()
	}
}

type hardInput struct {
	name string
	a, b filler
}

func hardInputs(depth int) []hardInput {
	anyOf := func(most int64) filler {
		return scaled(func(random *rand.Rand, _, _ int64) int64 { return random.Int64N(2*most+1) - most })
	}
	alongK := func(sign int64) filler {
		return scaled(func(_ *rand.Rand, _, k int64) int64 { return sign * (k*7%101 - 50) })
	}
	byRow := scaled(func(_ *rand.Rand, row, _ int64) int64 { return row*5%101 - 50 })
	cancelling := func(random *rand.Rand, _, k int64) float64 { return float64(1-k%2*2) * (1 + random.Float64()/1024) }
	greatest := func(random *rand.Rand, _, _ int64) float64 { return math.MaxFloat32 * (1 - random.Float64()/4096) }
	whole := func(random *rand.Rand, _, _ int64) float64 { return float64(random.IntN(5) - 2) }
	isHot := func(row, k int64) int64 { return map[bool]int64{true: 1}[k == row*37%int64(depth)] }
	oneHot := func(_ *rand.Rand, row, k int64) float64 { return float64(isHot(row, k)) }
	dominant := func(power int64) filler {
		return scaled(func(_ *rand.Rand, row, k int64) int64 { return power * isHot(row, k) })
	}
	special := sprinkled(depth, math.Inf(1), math.Inf(-1), math.Inf(1), math.NaN(), float64(math.Float32frombits(0x7fffffff)))
	return []hardInput{
		{"normal", normal, normal},
		{"positive", positive, positive},
		{"rectified", func(random *rand.Rand, _, _ int64) float64 { return max(random.NormFloat64(), 0) }, normal},
		{"cancelling", cancelling, func(random *rand.Rand, _, _ int64) float64 { return 1 + random.Float64()/1024 }},
		{"one-hot A", oneHot, anyOf(50)}, // Ordinary cores have no error, so there may be none.
		{"one-hot B", anyOf(50), oneHot},
		{"one-hot, and the least that is split", oneHot, func(random *rand.Rand, _, _ int64) float64 { return math.Ldexp(1+random.Float64(), -110) }},
		{"one-hot, and less than that", oneHot, func(random *rand.Rand, _, _ int64) float64 { return math.Ldexp(1+random.Float64(), -111) }},
		{"a dominant term", dominant(12), normal},
		{"a term that leaves the others one bit", normal, dominant(24)},
		{"any magnitude", anyOf(12), anyOf(12)},
		{"magnitudes far apart", anyOf(50), anyOf(50)},
		{"magnitudes by row", byRow, byRow},
		{"opposite magnitudes along k", alongK(1), alongK(-1)},
		{"subnormal A", near(-135), near(50)},
		{"subnormal B", near(50), near(-135)},
		{"subnormal low parts", near(-118), normal},
		{"subnormal results", near(-68), near(-68)},
		{"some subnormals", sprinkled(depth, 1e-40), sprinkled(depth, -1e-44)},
		{"greatest A", greatest, near(-20)},
		{"greatest B", near(-20), greatest},
		{"results near overflow", near(59), near(59)},
		{"products that overflow", sprinkled(depth, 1e38, -1e38), near(60)},
		{"NaN and infinity in A", special, whole},
		{"NaN and infinity in B", whole, special},
		{"NaN and infinity in both", special, special},
	}
}

// multiply returns c's product of each pair of K-major operands.
func multiply(t *testing.T, c specimen, arch target.Target, s size, operands [][2]*tensor.Tensor) (results [][]float64) {
	k := product{Config: c}
	p, inputs := k.plan(t), map[string]*tensor.Tensor{}
	zeros := p.Weight("zeros", tensor.New(tensor.Float32, s.n))
	for i, pair := range operands {
		a, b := fmt.Sprint("a", i), fmt.Sprint("b", i)
		inputs[a], inputs[b] = pair[0], pair[1]
		k.launch(p, s, buffers{
			p.Input(a, tensor.Float32, s.m*s.k), p.Input(b, tensor.Float32, s.n*s.k), zeros, zeros, p.Output(fmt.Sprint("y", i), tensor.Float32, s.m*s.n),
		}, 2)
	}
	outputs, err := p.Session(t, arch.String()).Run(t.Context(), inputs)
	if err != nil {
		t.Fatal(err)
	}
	for i := range operands {
		results = append(results, floats(outputs[fmt.Sprint("y", i)]))
	}
	return results
}

func isFinite(x float64) bool { return x-x == 0 }

// errorsOf compares the finite results with float64's. Each error is relative to the sum of its terms'
// magnitudes, in units of 2⁻²⁴.
func errorsOf(results []float64, s size, a, b []float64) (mean, worst float64) {
	for i, got := range results {
		var sum, magnitudes float64
		for k := range s.k {
			term := a[int64(i)/s.n*s.k+k] * b[int64(i)%s.n*s.k+k]
			sum, magnitudes = sum+term, magnitudes+math.Abs(term)
		}
		if isFinite(got) && magnitudes > 0 {
			e := math.Ldexp(math.Abs(got-sum)/magnitudes, 24)
			mean, worst = mean+e*e/float64(len(results)), max(worst, e)
		}
	}
	return math.Sqrt(mean), worst
}

// Tensor cores may have twice the error of ordinary cores that add up the terms in order, both in
// the root mean square and at worst, and must have the same NaNs and infinities.
func TestFloat32IsAsAccurateOnTensorCores(t *testing.T) {
	depths := []int64{32, 64, 128, 256, 512, 4096}
	if testing.Short() {
		depths = depths[3:4]
	}
	for _, depth := range depths {
		s, random := size{1, 32, 32, depth}, rand.New(rand.NewPCG(9, uint64(depth)))
		inputs := hardInputs(int(depth))
		var operands [][2]*tensor.Tensor
		for _, in := range inputs {
			fill := func(rows int64, f filler) *tensor.Tensor {
				return filled(tensor.Float32, rows*depth, func(i int64) float64 { return f(random, i/depth, i%depth) })
			}
			operands = append(operands, [2]*tensor.Tensor{fill(s.m, in.a), fill(s.n, in.b)})
		}
		p := s.problem(tensor.Float32)
		p.SplitFloats = true
		run := func(t *testing.T, arch target.Target, mainLoop string) [][]float64 {
			configs := slices.DeleteFunc(specimens(p, arch), func(c specimen) bool {
				ordinary, _ := c.Config.(simt)
				return c.Template != mainLoop || c.splits > 1 || ordinary.splits > 1
			})
			smallest := slices.MinFunc(configs, func(a, b specimen) int { return a.tileM*a.tileN - b.tileM*b.tileN })
			return multiply(t, smallest, arch, s, operands)
		}
		for mainLoop, arch := range map[string]target.Target{BF16x6MMA: ampere, BF16x6WGMMA: hopper} {
			t.Run(fmt.Sprint(mainLoop, "/", depth), func(t *testing.T) {
				t.Parallel()
				got, ordinary := run(t, arch, mainLoop), run(t, arch, SIMT)
				for i, in := range inputs {
					for j, want := range ordinary[i] {
						if !(isFinite(want) && isFinite(got[i][j])) && fmt.Sprint(want) != fmt.Sprint(got[i][j]) {
							t.Errorf("%s: result %d is %v, want %v", in.name, j, got[i][j], want)
							break
						}
					}
					a, b := floats(operands[i][0]), floats(operands[i][1])
					mean, worst := errorsOf(got[i], s, a, b)
					ordinaryMean, ordinaryWorst := errorsOf(ordinary[i], s, a, b)
					report := t.Logf
					if holds := mean <= 2*ordinaryMean && worst <= 2*ordinaryWorst; !holds {
						report = t.Errorf
					}
					report("%s: errors of %.3g and at worst %.3g, where ordinary cores have %.3g and %.3g", in.name, mean, worst, ordinaryMean, ordinaryWorst)
				}
			})
		}
	}
}
