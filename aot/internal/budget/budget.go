// Package budget estimates what the evaluator would spend on a graph, so that a small file cannot
// ask a build for a great deal of time, memory or disk.
package budget

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A Limit grows with the stored weights, since a large model has honest work to do.
type Limit struct {
	Unit            string
	Base, PerWeight int64
}

// The limits on folding all of a model's constants, and likewise on generating its sample.
var (
	Steps  = Limit{"steps", 1 << 33, 64}
	Memory = Limit{"bytes of memory", 1 << 30, 16}
	Folded = Limit{"elements", 1 << 30, 64}
)

func (l Limit) String() string {
	return fmt.Sprintf("%d, and %d for each stored element", l.Base, l.PerWeight)
}

// Check compares an amount with the limit for a model that stores so many elements.
func (l Limit) Check(amount, weights float64) error {
	if limit := float64(l.Base) + float64(l.PerWeight)*weights; amount > limit {
		return fmt.Errorf("would take %.0f %s, above the limit of %.0f", amount, l.Unit, limit)
	}
	return nil
}

// Weights counts the stored elements among nodes, once however often they are used.
func Weights(nodes []*graph.Node) (elements float64) {
	seen := map[*byte]bool{}
	for _, n := range nodes {
		if c, ok := n.Op.(graph.Constant); ok && !seen[unsafe.SliceData(c.Data.Data)] {
			seen[unsafe.SliceData(c.Data.Data)] = true
			elements += float64(c.Data.Len())
		}
	}
	return elements
}

// A Cost is counted in floats, which cannot overflow.
type Cost struct {
	// A step is an element that is computed or read, or productsInStep multiplications of a product.
	Steps float64
	// Memory is the most bytes that are held at once.
	Memory float64
}

const productsInStep = 32

// stepsInNode is what a node costs however small it is.
const stepsInNode = 256

// trips returns how often a region runs. A loop that tests a condition counts for one trip, since its count is only a limit.
func trips(r *graph.Region, dims sym.Env) float64 {
	times := 1.0
	for ; r != nil; r = r.Parent {
		if r.IsBody() && !r.Owner.Op.(graph.Loop).Tested {
			times *= max(elements(graph.Shape{r.Owner.Op.(graph.Loop).Count}, dims), 1)
		}
	}
	return times
}

// Estimate returns the cost of evaluating nodes, each of which comes after its arguments.
func Estimate(nodes []*graph.Node, dims sym.Env) (cost Cost) {
	isRead, lastUser := map[*graph.Node]bool{}, map[*graph.Node]*graph.Node{}
	for _, n := range nodes {
		for _, arg := range n.Args {
			isRead[arg], lastUser[arg.Base()] = true, n
		}
	}
	var held float64
	places := graph.Place(slices.DeleteFunc(slices.Clone(nodes), func(n *graph.Node) bool { return isRead[n] }), func(*graph.Node) bool { return false })
	sizes := map[*graph.Node]float64{}
	bytes := func(n *graph.Node) float64 { return sizes[n] * float64(graph.Arithmetic(n.DType).Size()) }
	for _, n := range nodes {
		sizes[n] = elements(n.Shape, dims)
		before := cost.Steps
		cost.Steps += stepsInNode
		if !isComputed(n) && isRead[n] {
			continue
		}
		held += bytes(n)
		cost.Steps += sizes[n] * (1 + depth(n, dims)/productsInStep)
		var copies, freed float64
		for i, arg := range n.Args {
			if readsWhole(n, i) {
				cost.Steps += sizes[arg]
				if !isComputed(arg) {
					copies += bytes(arg)
				}
			}
			if base := arg.Base(); lastUser[base] == n && isComputed(base) {
				freed += bytes(base)
				delete(lastUser, base)
			}
		}
		cost.Steps = before + (cost.Steps-before)*trips(places.Of[n], dims)
		cost.Memory = max(cost.Memory, held+copies)
		held -= freed
	}
	return cost
}

// readsWhole reports whether n needs its i-th argument dense, and not just an element for each of its own.
func readsWhole(n *graph.Node, i int) bool {
	switch n.Op.(type) {
	case graph.Map, graph.View, graph.Concat:
		return false
	case graph.Gather:
		return i > 0
	}
	return true
}

// isComputed reports whether n has memory of its own even if it is not a result.
func isComputed(n *graph.Node) bool {
	return !graph.Is[graph.Constant](n) && !graph.Is[graph.Splat](n) && !graph.Is[graph.View](n)
}

// depth returns the number of products in each element of n.
func depth(n *graph.Node, dims sym.Env) float64 {
	switch n.Op.(type) {
	case graph.MatMul, graph.Attention:
		return elements(n.Args[0].Shape[n.Rank()-1:], dims)
	case graph.Conv:
		return elements(n.Args[1].Shape[1:], dims)
	}
	return 0
}

func elements(shape graph.Shape, dims sym.Env) float64 {
	count := 1.0
	for _, size := range shape {
		count *= float64(size.Eval(dims))
	}
	return count
}
