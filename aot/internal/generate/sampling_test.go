package generate_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/generate"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// writeLookup saves a decoder whose logits after token i are rows[i % len(rows)].
func writeLookup(t *testing.T, tokens any, rows ...[]float32) string {
	m, count := onnxtest.New(23), int64(len(rows))
	ids := m.Input("input_ids", tensor.Int64, "batch", tokens)
	table := m.Weight("table", must(tensor.Of(slices.Concat(rows...), count, int64(len(rows[0]))))(t))
	m.Output("logits", m.Op("Gather", table, m.Op("Mod", ids, m.Scalar(tensor.Int64, float64(count)))))
	m.Output("present", m.Op("Concat", m.Input("past", tensor.Float32, "batch", "length"), m.Op("Cast", ids, onnxtest.Attrs{"to": tensor.Float32}), onnxtest.Attrs{"axis": 1}))
	path := m.Save(t)
	must(0, os.WriteFile(filepath.Join(filepath.Dir(path), "config.json"), []byte(`{"n_positions": 1024}`), 0o644))(t)
	return path
}

// chances is the distribution that transformers samples from.
func chances(logits []float32, temperature float64, topK int, topP, penalty float64, seen []int64) []float64 {
	p, order := make([]float64, len(logits)), make([]int, len(logits))
	for i, logit := range logits {
		score := float64(logit)
		if slices.Contains(seen, int64(i)) {
			score = min(score*penalty, score/penalty)
		}
		p[i], order[i] = math.Exp(score/temperature), i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(p[b], p[a]) })
	normalize := func() {
		total := 0.0
		for _, x := range p {
			total += x
		}
		for i := range p {
			p[i] /= total
		}
	}
	for _, i := range order[cmp.Or(topK, len(p)):] {
		p[i] = 0
	}
	normalize()
	before := 0.0
	for _, i := range order {
		if before += p[i]; before-p[i] >= topP {
			p[i] = 0
		}
	}
	normalize()
	return p
}

// fits is Pearson's test, at a level of about one in a thousand.
func fits(draws []int64, p []float64) bool {
	counts, statistic, freedom := make([]float64, len(p)), 0.0, -1.0
	for _, id := range draws {
		counts[id]++
	}
	for i, count := range counts {
		if expected := p[i] * float64(len(draws)); expected > 0 || count > 0 {
			statistic, freedom = statistic+(count-expected)*(count-expected)/expected, freedom+1
		}
	}
	spread := 2 / (9 * freedom) // Wilson and Hilferty's approximation
	return statistic < freedom*math.Pow(1-spread+3.09*math.Sqrt(spread), 3)
}

func TestSamplingFollowsTheDistribution(t *testing.T) {
	const draws = 500
	logits := []float32{0.3, -1.2, 1.5, 0.9, -0.4, 1.1, -0.8, 0.1, 0.6, -0.1, 1.3}
	batch := newBatch(t, load(t, writeLookup(t, "tokens", logits), "sm_80", aot.Options{}), 1)
	draw := func(prompt []int64, o runtime.GenerateOptions) (ids []int64) {
		for token, err := range batch.Generate(t.Context(), prompt, &o) {
			ids = append(ids, must(token, err)(t).ID)
		}
		return ids
	}
	for _, c := range []struct {
		temperature float64
		topK        int
		topP        float64
	}{{1, 0, 1}, {0.5, 4, 1}, {2, 0, 0.6}, {0.8, 7, 0.8}} {
		ids := draw([]int64{0}, runtime.GenerateOptions{Temperature: &c.temperature, TopK: &c.topK, TopP: &c.topP, MaxTokens: new(draws)})
		if !fits(ids, chances(logits, c.temperature, c.topK, c.topP, 1, nil)) {
			t.Errorf("%+v: the tokens do not follow the distribution", c)
		}
		if fits(ids, chances(logits, 4*c.temperature, c.topK, c.topP, 1, nil)) {
			t.Errorf("%+v: the tokens fit another distribution too", c)
		}
	}

	// A penalty changes with each token, so these are first tokens, which also shows that seeds are independent.
	seen, ids := []int64{2, 4, 10, 2}, []int64(nil)
	for seed := range int64(draws) {
		ids = append(ids, draw(seen, runtime.GenerateOptions{Temperature: new(1.0), RepetitionPenalty: new(2.5), Seed: seed, MaxTokens: new(1)})...)
	}
	if !fits(ids, chances(logits, 1, 0, 1, 2.5, seen)) || fits(ids, chances(logits, 1, 0, 1, 1, nil)) {
		t.Error("the tokens do not follow the penalized distribution")
	}
}

func TestTheKernelDrawsWhatTheEvaluatorDoes(t *testing.T) {
	for _, vocabulary := range []int{2500, 4999} {
		t.Run(fmt.Sprint(vocabulary), func(t *testing.T) {
			random, inf := rand.New(rand.NewPCG(1, 2)), math.Inf(1)
			var rows [][]float32
			for _, logit := range []func() float64{
				func() float64 { return 3 * random.NormFloat64() },
				func() float64 { return math.Round(2 * random.NormFloat64()) },
				func() float64 { return -100 + random.Float64()/1000 },
				func() float64 { return []float64{-inf, math.NaN(), random.NormFloat64()}[random.IntN(3)] },
				func() float64 { return map[bool]float64{true: inf, false: 1}[random.IntN(500) == 0] },
			} {
				row := make([]float32, vocabulary)
				for i := range row {
					row[i] = float32(logit())
				}
				rows = append(rows, row)
			}
			path := writeLookup(t, "tokens", rows...)
			call, state := caller(t, load(t, path, "sm_80", aot.Options{NoSamples: true}))
			m := must(build(t, path, 0))(t)
			for seed := range int64(24 * len(rows)) {
				temperature, topK, topP := []float32{0, 0.7, 3}[min(seed%7, 1+seed%2)], []int64{0, 1, 40, 1500}[seed/5%4], []float32{1, 0.9, 0.05}[seed/20%3]
				inputs := prompt([]int64{seed % 5}, temperature, topK, topP, seed)
				must(0, state.Reset())(t)
				if got, want := call("prefill", inputs)["next"].Int(0), run(t, m, generate.Prefill, inputs, inputs["ids"])["next"].Int(0); got != want {
					t.Errorf("row %d at temperature %v, top-k %d and top-p %v: token %d, want %d", seed%5, temperature, topK, topP, got, want)
				}
			}
		})
	}
}
