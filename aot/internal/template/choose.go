package template

import (
	"cmp"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/policy"
)

// MaxCandidates is how far down a cost model's ranking the tuner looks.
const MaxCandidates = 16

// First returns at most the first n items.
func First[T any](n int, items []T) []T { return slices.Clip(items[:min(len(items), n)]) }

// Rank sorts configs by their estimated times, keeping the order of equals.
func Rank[C comparable](configs []C, time func(C) float64) []C {
	times := make(map[C]float64, len(configs))
	for _, config := range configs {
		times[config] = time(config)
	}
	slices.SortStableFunc(configs, func(a, b C) int { return cmp.Compare(times[a], times[b]) })
	return configs
}

// Choose returns the first of a family's configs for a shape, unless tuning found a better one.
// Tuning files hold family and shape.
func Choose[C Config](c *Context, family, shape string, configs []C) C {
	var names []string
	for _, config := range configs {
		names = append(names, config.String())
	}
	var index int
	index, c.Tuned = c.Policy.Choose(policy.Decision{Kernel: family, Shape: shape, Architecture: c.Target.String()}, names)
	return configs[index]
}
