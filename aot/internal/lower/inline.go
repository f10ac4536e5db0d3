package lower

import (
	"maps"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A use is one way in which a nest reaches a node. Paths that differ only by pointwise steps read
// the same element, and share a use.
type use struct {
	reads int64
	depth int // the nodes that it has led to so far
	// index is that of the element that it reads, or nil if it has come through no view.
	index []sym.Expr
}

const (
	maxUses        = 16 // of an inlined node that is not cheap; bounds the size of the code
	maxInlineParts = 8  // an inlined concat computes every part for each element
	maxCheapOps    = 8
	maxDepth       = 256 // bounds the time that a kernel takes to compile
)

// chooseStored returns the nodes that get a buffer. Any other is computed where it is read: either
// no element of it is read twice, or computing it again costs no more than loading it would.
// Fusion later removes the buffers that a single nest can do without.
func chooseStored(g *graph.Graph, outputs []*graph.Node, fused heads, f flow, p policy.Policy) map[*graph.Node]bool {
	nodes := g.Nodes()
	expansions := graph.ExpansionsOf(nodes)
	stored := alwaysStored(nodes, expansions, p)
	uses := map[*graph.Node][]*use{}
	for i, n := range outputs {
		if port := g.Outputs[i].Node; n == nil {
			uses[port] = append(uses[port], &use{reads: port.TypicalSize()})
		} else {
			stored[n] = true
		}
	}
	for _, n := range f.handed {
		stored[n] = true
	}
	cheap := findCheap(nodes, stored)
	maps.Copy(cheap, expansions.Parts)
	unstorable := map[*graph.Node]bool{}
	maps.Copy(unstorable, expansions.Parts)
	for _, inside := range fused {
		for _, n := range inside {
			stored[n], cheap[n], unstorable[n] = false, true, true
		}
	}
	for _, n := range slices.Backward(nodes) {
		reads, tooLarge := int64(0), len(uses[n]) > maxUses
		for _, u := range uses[n] {
			u.depth++
			reads, tooLarge = reads+u.reads, tooLarge || u.depth > maxDepth
		}
		if !stored[n] && !cheap[n] && !graph.Is[graph.View](n) && !widens(n) && (reads > n.TypicalSize() || tooLarge) {
			stored[n] = true
			p.Explainf(policy.Inline, "%s is not inlined: its %d elements are read %d times", loop.Describe(g.Sources, n.Origins), n.TypicalSize(), reads)
		}
		if !stored[n] && !unstorable[n] && lengthens(n, uses[n]) {
			stored[n] = true
			p.Explainf(policy.Inline, "%s is not inlined: its index would be too long", loop.Describe(g.Sources, n.Origins))
		}
		own := uses[n]
		if stored[n] {
			own = []*use{{reads: n.TypicalSize()}}
		}
		for i, arg := range n.Args {
			for _, u := range own {
				u = passOn(u, n, i)
				if times := f.repeats(n, i); times > 1 {
					u = &use{min(u.reads, math.MaxInt32<<20) * times, u.depth, u.index}
				}
				if !slices.Contains(uses[arg], u) && len(uses[arg]) <= maxUses {
					uses[arg] = append(uses[arg], u)
				}
			}
		}
	}
	return stored
}

// widens reports whether n is a cast whose argument is the better one to store.
func widens(n *graph.Node) bool {
	return graph.IsMap(n, graph.Cast) && n.Args[0].Storage.Size() < n.Storage.Size()
}

// passOn returns the use of n's i-th argument that the use u of n leads to.
func passOn(u *use, n *graph.Node, i int) *use {
	arg := n.Args[i]
	switch n.Op.(type) {
	case graph.Map, graph.Bounded:
		return u
	case graph.View:
		return &use{u.reads, u.depth, u.through(n)}
	case graph.Gather:
		if i > 0 {
			return u
		}
		return &use{u.reads, u.depth, nil}
	case graph.Concat:
		return &use{int64(float64(u.reads) * float64(arg.TypicalSize()) / float64(n.TypicalSize())), u.depth, u.index}
	}
	return &use{reads: arg.TypicalSize()}
}

func alwaysStored(nodes []*graph.Node, expansions graph.Expansions, p policy.Policy) map[*graph.Node]bool {
	stored := map[*graph.Node]bool{}
	for _, n := range nodes {
		switch n.Op.(type) {
		case graph.Splat, graph.Iota, graph.View, graph.Bounded, graph.Trip:
		case graph.Map, graph.Gather:
			stored[n] = !p.Enabled(policy.Inline) && !expansions.Parts[n]
		case graph.Concat:
			stored[n] = !p.Enabled(policy.Inline) || len(n.Args) > maxInlineParts
		default:
			stored[n] = true
		}
		if graph.Is[graph.Sample](n) { // It passes over its scores several times.
			stored[n.Args[0].Base()] = true
		}
		// A depthwise convolution could compute its operands, but would do so again for every tap.
		if n.IsContraction() || n.IsDepthwise() {
			for _, arg := range n.Args {
				if !expansions.Expands(n, arg) {
					stored[arg.Base()] = true
				}
			}
		}
	}
	return stored
}

// findCheap finds the nodes that take a few simple instructions on no more data than they hold.
func findCheap(nodes []*graph.Node, stored map[*graph.Node]bool) map[*graph.Node]bool {
	type cost struct{ ops, bytes int64 }
	costs, cheap := map[*graph.Node]cost{}, map[*graph.Node]bool{}
	for _, n := range nodes {
		bytes := n.TypicalSize() * int64(n.Storage.Size())
		if stored[n] {
			costs[n] = cost{0, bytes}
			continue
		}
		var c cost
		for _, arg := range slices.Compact(slices.Clone(n.Args)) {
			c.ops, c.bytes = c.ops+costs[arg].ops, c.bytes+costs[arg].bytes
		}
		switch op := n.Op.(type) {
		case graph.Map:
			if c.ops++; !op.Fn.IsCheap() {
				c.ops += maxCheapOps
			}
		case graph.Bounded: // Stored, it would lose its range.
			c = cost{}
		case graph.Gather, graph.Concat:
			c.ops += maxCheapOps / 2
		case graph.View:
			if x := n.Args[0]; !cheap[x] && n.TypicalSize() > x.TypicalSize() { // so x will be stored
				c = cost{0, x.TypicalSize() * int64(x.Storage.Size())}
			}
			c.bytes = min(c.bytes, int64(float64(c.bytes)*float64(n.TypicalSize())/float64(n.Args[0].TypicalSize())))
		}
		c.ops, c.bytes = min(c.ops, 2*maxCheapOps), min(c.bytes, 4*bytes)
		costs[n], cheap[n] = c, c.ops <= maxCheapOps && c.bytes <= bytes+bytes/4
	}
	return cheap
}
