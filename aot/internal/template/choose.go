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
// The tuner times the favourites, and a tuning file, which holds family and shape, may name any.
func Choose[C interface {
	comparable
	Config
}](c *Context, family, shape string, favourites, all []C) C {
	configs := slices.Concat(favourites, slices.DeleteFunc(slices.Clone(all), func(config C) bool { return slices.Contains(favourites, config) }))
	var names []string
	for _, config := range configs {
		names = append(names, config.String())
	}
	var index int
	index, c.Tuned = c.Policy.Choose(policy.Decision{Kernel: family, Shape: shape, Architecture: c.Target.String()}, names, len(favourites))
	return configs[index]
}
