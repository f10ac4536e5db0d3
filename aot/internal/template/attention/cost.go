package attention

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/target"
)

// shortSequence is a common number of keys in a cache, whatever its capacity.
const shortSequence = 1024

// A pace is what the cost model knows of a config. All constants are fitted to BenchmarkAttention on
// an H200. Other targets are taken to differ only in their number of multiprocessors.
type pace struct {
	tiles
	blocksPerSM float64 // that are needed to keep one busy
	newBlock    float64 // what starting a block for each tile costs
	persistent  bool
	// step returns what a step of so many keys takes while so many warpgroups share a multiprocessor,
	// for heads of so many times 128 elements in K and V. Warps hide each other's latencies, so the first few cost the most.
	step func(keys int, groups, width float64) float64
}

func (c pace) microseconds(d *target.Costs, p Problem) float64 {
	sms := float64(d.Multiprocessors)
	heads := float64(max(p.Batch.Typical()*p.Heads.Typical(), 1))
	queries, keys := float64(max(p.Queries.Typical(), 1)), float64(max(p.Keys.Typical(), 1))
	if p.HasLength && p.Causal { // A prompt seldom finds much in its cache.
		keys = min(keys, max(queries, shortSequence))
	}
	perHead := math.Ceil(queries / float64(c.tileQueries))
	tilesPerSM := math.Ceil(heads * perHead / sms)

	// Warpgroups that take turns hide less of the latency of a score hook's loads than separate blocks do.
	hookCost := 0.2 * float64(p.ScoreCost)
	if c.blocksPerSM > 1 && !p.PureScores {
		hookCost *= 0.75
	}
	// What one tile adds to its multiprocessor's time, if it sees so many keys.
	tile := func(keys float64, sharers float64) float64 {
		steps := math.Ceil(keys/float64(c.tileKeys)) * c.stepTime(c.tileKeys, sharers) * (1 + hookCost)
		// Starting and finishing cost about as much as 96 keys.
		return steps + c.stepTime(96, sharers) + c.newBlock/sharers/sharers
	}
	sharers := min(tilesPerSM, c.blocksPerSM)
	if !p.Causal {
		return tilesPerSM * tile(keys, sharers)
	}
	firstKeys := max(keys-queries, 0) + min(float64(c.tileQueries), queries)
	longest, shortest := tile(keys, sharers), tile(min(firstKeys, keys), sharers)
	time := max(tilesPerSM*(longest+shortest)/2, tile(keys, 1))
	if c.persistent {
		// A fixed schedule evens out the tiles of one band, but not those of several.
		const bandBytes = 16 << 20
		bands := math.Ceil(heads * keys * float64((c.headSize+c.valueSize)*elementBytes) / bandBytes)
		time += math.Sqrt(bands-1) * (longest - shortest) * sharers / 2
	}
	return time
}

// stepTime returns what one step of so many keys adds to the time of a multiprocessor that so many blocks share.
func (c pace) stepTime(keys int, sharers float64) float64 {
	return c.step(keys, float64(c.tileQueries)/groupQueries*sharers, c.width()) / sharers
}

// width returns how many times 128 elements a key has in K and V.
func (t tiles) width() float64 { return float64(t.headSize+t.valueSize) / 128 }
