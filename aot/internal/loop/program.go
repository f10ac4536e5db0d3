package loop

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
)

// A Program computes a graph's outputs.
type Program struct {
	Pool    *Pool
	Steps   []Step // each ends before the next starts
	Sources []graph.Source
}

// A Step is a Kernel, a Parallel, a *Repeat, a *Choice or a *Measure.
type Step interface {
	// Kernels returns all that the step may launch, each after those that write what it reads.
	Kernels() []Kernel
}

// A Kernel is one launch: a nest, or several that do not depend on each other.
type Kernel []*Nest

// A Parallel is a group of branches that do not depend on each other. Each runs its kernels in order.
type Parallel [][]Kernel

// Kernels returns k alone.
func (k Kernel) Kernels() []Kernel { return []Kernel{k} }

// Kernels returns one branch after another.
func (p Parallel) Kernels() []Kernel { return slices.Concat(p...) }

// Kernels returns those of all steps, in an order in which they could run.
func (p *Program) Kernels() []Kernel { return KernelsOf(p.Steps) }

// Origins returns the ONNX nodes that k computes.
func (k Kernel) Origins() []int {
	var origins []int
	for _, n := range k {
		origins = graph.MergeOrigins(origins, n.Origins)
	}
	return origins
}
