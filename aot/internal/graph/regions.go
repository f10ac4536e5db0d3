package graph

import "slices"

// A Region is the nodes that run together: a loop's body, a side of an If, or all the rest.
type Region struct {
	Nodes  []*Node // each after its arguments; without those of the regions inside
	Parent *Region
	Owner  *Node // the Loop or If, in Parent
	depth  int
}

// A Placement says when each node runs.
type Placement struct {
	Top    *Region
	Of     map[*Node]*Region
	Inside map[*Node][]*Region // a Loop's body, or an If's sides
	Stage  map[*Node]int       // of Top's nodes, which it orders; nil if nothing is measured
}

// Place puts each node of Cone(roots, isGiven) in the innermost region that holds all its users,
// but outside any loop over whose trips it stays the same.
func Place(roots []*Node, isGiven func(*Node) bool) *Placement {
	nodes := Cone(roots, isGiven)
	p := &Placement{new(Region), make(map[*Node]*Region, len(nodes)), map[*Node][]*Region{}, nil}
	for _, root := range roots {
		p.Of[root] = p.Top
	}
	bound := boundTo(nodes)
	for _, n := range slices.Backward(nodes) {
		r := p.Of[n]
		for r.IsBody() && !slices.Contains(bound[n], r.Owner.Op.(Loop).ID) {
			r = r.Parent
		}
		if p.Of[n] = r; isGiven(n) {
			continue
		}
		if n.IsControl() {
			p.Inside[n] = []*Region{{Parent: r, Owner: n, depth: r.depth + 1}}
		}
		if Is[If](n) {
			p.Inside[n] = append(p.Inside[n], &Region{Parent: r, Owner: n, depth: r.depth + 1})
		}
		for i, arg := range n.Args {
			p.Of[arg] = p.Reader(n, i).around(p.Of[arg])
		}
	}
	for _, n := range nodes {
		p.Of[n].Nodes = append(p.Of[n].Nodes, n)
	}
	p.Stage = inStages(p.Top.Nodes)
	return p
}

// Place returns when each of g's nodes runs.
func (g *Graph) Place() *Placement { return Place(g.roots(), func(*Node) bool { return false }) }

// Reader returns the region in which n needs its i-th argument.
func (p *Placement) Reader(n *Node, i int) *Region {
	switch op := n.Op.(type) {
	case Loop:
		return p.Inside[n][0]
	case If:
		if i > op.Then {
			return p.Inside[n][1]
		} else if i > 0 {
			return p.Inside[n][0]
		}
	case Carried:
		if p.Of[n].IsBody() {
			return p.Of[n].Parent
		}
	}
	return p.Of[n]
}

// IsBody reports whether r is a loop's.
func (r *Region) IsBody() bool { return r.Owner != nil && Is[Loop](r.Owner) }

// around returns the innermost region that holds both r and other, which may be nil.
func (r *Region) around(other *Region) *Region {
	for other != nil && r != other {
		if r.depth < other.depth {
			r, other = other, r
		}
		r = r.Parent
	}
	return r
}

// boundTo returns the IDs of the loops that each node cannot leave: it differs from trip to trip,
// or it might fail in a run that makes no trip.
func boundTo(nodes []*Node) map[*Node][]int {
	bound := map[*Node][]int{}
	for _, n := range nodes {
		var loops []int
		if n.Scope != 0 && n.mayFail() {
			loops = []int{n.Scope}
		}
		for _, arg := range n.Args {
			loops = append(loops, bound[arg]...)
		}
		switch op := n.Op.(type) {
		case Carried:
			loops = append(loops, op.Loop)
		case Trip:
			loops = append(loops, op.Loop)
		case Loop:
			loops = slices.DeleteFunc(loops, func(id int) bool { return id == op.ID })
		}
		if len(loops) > 0 {
			bound[n] = MergeOrigins(loops)
		}
	}
	return bound
}

// mayFail reports whether computing n could fail the run, given its arguments.
func (n *Node) mayFail() bool {
	return Is[Gather](n) || Is[Scatter](n) || Is[Assert](n) || Is[Call](n) || n.IsControl() || n.DividesIntegers()
}
