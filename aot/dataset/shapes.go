package dataset

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
)

// A Shape is a size for each of a package's dimensions, with the reason for trying it.
type Shape struct {
	Label string
	Dims  []int64
}

func minimumDims(entry *plan.Entry) []int64 { return dimsAt(entry, (*plan.Dim).GetMin) }
func typicalDims(entry *plan.Entry) []int64 { return dimsAt(entry, (*plan.Dim).GetTypical) }
func maximumDims(entry *plan.Entry) []int64 { return dimsAt(entry, (*plan.Dim).GetMax) }

func dimsAt(entry *plan.Entry, size func(*plan.Dim) int64) []int64 {
	dims := make([]int64, len(entry.Dims))
	for i, dim := range entry.Dims {
		dims[i] = size(dim)
	}
	return dims
}

// SmallDims returns sizes at which a model is quick to evaluate. They are above 1 and unlike each
// other where the ranges allow, so that a confusion of two axes shows.
func SmallDims(entry *plan.Entry) (dims []int64, found bool) {
	sizes := []int64{2, 7, 5, 3, 6}
	for i, dim := range entry.Dims {
		dims = append(dims, min(max(sizes[i%len(sizes)], dim.Min), dim.Max))
	}
	return nearestDims(entry, dims, anyDims)
}

// TypicalDims returns the typical sizes, moved as little as the guards demand.
func TypicalDims(entry *plan.Entry) []int64 {
	if dims, found := nearestDims(entry, typicalDims(entry), anyDims); found {
		return dims
	}
	return typicalDims(entry)
}

// variantAt returns the variant that a run takes. The choice never depends on the SM count.
func variantAt(entry *plan.Entry, arch string, dims []int64) *plan.Variant {
	return entry.VariantFor(arch, entry.Evaluate(dims, 1))
}

// AllShapes returns the minimum, typical and maximum shapes, each moved as little as the guards
// demand, and one more for each variant of arch that those three miss.
func AllShapes(entry *plan.Entry, arch string) []Shape {
	var shapes []Shape
	add := func(label string, target []int64, accept func([]int64) bool) {
		dims, found := nearestDims(entry, target, accept)
		if found && !slices.ContainsFunc(shapes, func(s Shape) bool { return slices.Equal(s.Dims, dims) }) {
			shapes = append(shapes, Shape{label, dims})
		}
	}
	add("minimum shape", minimumDims(entry), anyDims)
	add("typical shape", typicalDims(entry), anyDims)
	if largest := maximumDims(entry); runBytes(entry, arch, largest) <= mostBytes {
		add("maximum shape", largest, anyDims)
	} else {
		add("large shape", largeDims(entry, arch), anyDims)
	}
	for _, variant := range entry.Variants {
		takesVariant := func(dims []int64) bool { return variantAt(entry, arch, dims) == variant }
		if slices.Contains(variant.Architectures, arch) &&
			!slices.ContainsFunc(shapes, func(s Shape) bool { return takesVariant(s.Dims) }) {
			add("shape for "+variant.Name, typicalDims(entry), takesVariant)
		}
	}
	return shapes
}

// A maximum shape beyond mostBytes would keep the evaluator for hours, so one of largeBytes stands in.
const mostBytes, largeBytes = 4 << 30, 64 << 20

// runBytes adds up the workspace and the ports of a run.
func runBytes(entry *plan.Entry, arch string, dims []int64) (bytes float64) {
	values := entry.Evaluate(dims, 1)
	if variant := entry.VariantFor(arch, values); variant != nil {
		bytes = float64(values[variant.WorkspaceBytes])
	}
	for _, port := range slices.Concat(entry.Inputs, entry.Outputs) {
		size := float64(port.Type().Size())
		for _, extent := range plan.Select(values, port.Shape) {
			size *= float64(extent)
		}
		bytes += size
	}
	return bytes
}

// largeDims halves the maximum shape, but not below the typical one, until it fits largeBytes.
func largeDims(entry *plan.Entry, arch string) []int64 {
	dims, typical := maximumDims(entry), typicalDims(entry)
	for runBytes(entry, arch, dims) > largeBytes && !slices.Equal(dims, typical) {
		for i := range dims {
			dims[i] = max(dims[i]/2, typical[i])
		}
	}
	return dims
}

func anyDims([]int64) bool { return true }

// nearestDims returns sizes close to target that pass the guards and accept. Guards are arbitrary
// integer expressions, so this is a seeded search and may miss a rare solution.
func nearestDims(entry *plan.Entry, target []int64, accept func([]int64) bool) (best []int64, found bool) {
	random := rand.New(rand.NewPCG(1, 1))
	bestDistance := math.Inf(1)
	dims := slices.Clone(target)
	for try := 0; try < 20000 && bestDistance > 0; try++ {
		distance := 0.0
		for i := range dims {
			distance += math.Abs(math.Log(float64(dims[i]+1) / float64(target[i]+1)))
		}
		if distance < bestDistance && entry.CheckDims(dims) == nil && accept(dims) {
			best, bestDistance, found = slices.Clone(dims), distance, true
		}
		for i, dim := range entry.Dims {
			dims[i] = min(max(drawSize(random, dim, target[i]), dim.Min), dim.Max)
		}
	}
	return best, found
}

// drawSize favours the sizes that conditions tend to ask for: near the target or an end of the
// range, and multiples of powers of two.
func drawSize(random *rand.Rand, dim *plan.Dim, target int64) int64 {
	size := []int64{target, target, dim.Min, dim.Max}[random.IntN(4)]
	reach := int64(1) << random.IntN(min(40, 2+int(math.Log2(float64(dim.Max-dim.Min)+1))))
	size += random.Int64N(2*reach-1) - (reach - 1)
	if random.IntN(4) == 0 {
		size &^= 1<<random.IntN(9) - 1
	}
	return size
}
