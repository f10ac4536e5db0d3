package eval

import (
	"cmp"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

func bounded(x *array, most int64) *array {
	bound := func(v int64) *array { return splat(graph.Int(tensor.Int64, v), x.shape) }
	return apply(graph.Min, tensor.Int64, apply(graph.Max, tensor.Int64, x, bound(0)), bound(most))
}

func sample(args []*array, shape []int) *array {
	scores, temperature, topK, topP, key := args[0].tensor(tensor.Float32), args[1].tensor(tensor.Float32),
		args[2].tensor(tensor.Int64), args[3].tensor(tensor.Float32), args[4].tensor(tensor.Int64)
	tokens, length := tensor.New(tensor.Int64, toInt64s(shape)...), args[0].shape[1]
	for row := range tokens.Len() {
		candidates := make([]candidate, length)
		for i := range candidates {
			// NaN counts for nothing, and infinity for the largest number.
			if candidates[i] = (candidate{i, min(scores.Float(row*length+i), math.MaxFloat32)}); math.IsNaN(candidates[i].score) {
				candidates[i].score = math.Inf(-1)
			}
		}
		slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
		token := candidates[0].token
		if t := temperature.Float(row); t > 0 && !math.IsInf(candidates[0].score, -1) {
			token = draw(likeliest(candidates, t, topK.Int(row), topP.Float(row)), t, uint64(key.Int(row)))
		}
		tokens.SetInt(row, int64(token))
	}
	return fromTensor(tokens)
}

type candidate struct {
	token int
	score float64
}

// likeliest cuts sorted candidates to the first topK, and those to the fewest that have topP of their weight.
func likeliest(sorted []candidate, temperature float64, topK int64, topP float64) []candidate {
	withTies := func(count int) []candidate {
		for count < len(sorted) && sorted[count].score == sorted[count-1].score {
			count++
		}
		return sorted[:count]
	}
	if topK > 0 && topK < int64(len(sorted)) {
		sorted = withTies(int(topK))
	}
	sums, total := make([]float64, len(sorted)), 0.0
	for i, c := range sorted {
		total += math.Exp((c.score - sorted[0].score) / temperature)
		sums[i] = total
	}
	if topP < 1 {
		last, _ := slices.BinarySearch(sums, topP*total)
		return withTies(last + 1)
	}
	return sorted
}

// draw lets the candidates race: each arrives after an exponential time, sooner by its weight.
func draw(sorted []candidate, temperature float64, key uint64) (winner int) {
	const golden = 0x9e3779b97f4a7c15
	best := math.Inf(-1)
	for _, c := range sorted {
		uniform := (float64(mix(mix(key)+golden*uint64(c.token+1))>>24) + 0.5) * 0x1p-40
		if lead := (c.score-sorted[0].score)/temperature - math.Log(-math.Log1p(-uniform)); lead > best {
			best, winner = lead, c.token
		}
	}
	return winner
}

// mix is SplitMix64's finalizer.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
