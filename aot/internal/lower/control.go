package lower

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A flow says where the values of a graph's loops and ifs go.
type flow struct {
	*graph.Placement
	users map[*graph.Node][]*graph.Node
	// handed has the nodes that are computed straight into the buffer of a result or of a carried value.
	handed map[handover]*graph.Node
	into   map[*graph.Node]*loop.Buffer // their buffers, once lowering has come to them
	trips  map[graph.Trip]sym.Expr
	depth  int // of the steps being made
}

// A handover is one value that a region gives to its owner.
type handover struct {
	region *graph.Region
	index  int
}

func flowOf(g *graph.Graph) flow {
	nodes, places := g.Nodes(), g.Place()
	f := flow{places, graph.Users(nodes), map[handover]*graph.Node{}, map[*graph.Node]*loop.Buffer{}, map[graph.Trip]sym.Expr{}, 0}
	var taken []*graph.Node
	for _, control := range nodes {
		for side, r := range places.Inside[control] {
			for i, value := range handedBy(control, side) {
				n := ownerOfMemory(value, f.users)
				if n != nil && places.Of[n] == r && storageOf(n) == f.storageOfResult(control, i) && !slices.Contains(taken, n) {
					f.handed[handover{r, i}], taken = n, append(taken, n)
				}
			}
		}
	}
	return f
}

// resultOf returns the node for the i-th result of a Loop or an If, or nil if nothing reads it.
func (f flow) resultOf(control *graph.Node, i int) *graph.Node {
	for _, user := range f.users[control] {
		if user.Op == (graph.Result{Index: i}) {
			return user
		}
	}
	return nil
}

func (f flow) storageOfResult(control *graph.Node, i int) tensor.DType {
	if op, ok := control.Op.(graph.Loop); ok && i < op.Carried {
		return control.Args[i].Storage
	} else if result := f.resultOf(control, i); result != nil {
		return result.Storage
	}
	return control.Results()[i].DType
}

// handedBy returns the values of one side of an If, or a Loop's next values.
func handedBy(control *graph.Node, side int) []*graph.Node {
	if op, ok := control.Op.(graph.If); ok {
		return op.Values(control.Args)[side]
	}
	_, next, _ := control.Op.(graph.Loop).Parts(control.Args)
	return next
}

// region returns the steps of r's nodes, and then those of finish.
func (l *lowerer) region(g *graph.Graph, r *graph.Region, finish func()) []loop.Step {
	outer := l.Steps
	defer func() { l.Steps = outer }()
	l.Steps = nil
	for _, n := range r.Nodes {
		if err := graph.Catch(func() { l.node(g, n) }); err != nil {
			graph.Failf("%v: %v", l.Sources[l.originOf(n)], err)
		}
	}
	finish()
	return l.Steps
}

// hand returns the steps of r, which leave values in buffers. A value without a buffer stays where it is.
func (l *lowerer) hand(g *graph.Graph, r *graph.Region, values []*graph.Node, buffers []*loop.Buffer, finish func()) []loop.Step {
	for i, buffer := range buffers {
		if n := l.handed[handover{r, i}]; n != nil && buffer != nil {
			l.into[n] = buffer
		}
	}
	return l.region(g, r, func() {
		for i, buffer := range buffers {
			if buffer != nil && l.handed[handover{r, i}] == nil {
				l.copyTo(buffer, sym.Expr{}, values[i], r.Owner)
			}
		}
		finish()
	})
}

// results gives a buffer to each result of a Loop or an If, even one that nothing reads.
func (l *lowerer) results(control *graph.Node) (buffers []*loop.Buffer) {
	for i, like := range control.Results() {
		buffer := l.newBuffer(control, l.storageOfResult(control, i), like.Size())
		buffer.Name += ":" + strconv.Itoa(i)
		if result := l.resultOf(control, i); result != nil {
			buffer = cmp.Or(l.destination(result), buffer)
			l.buffers[result] = buffer
		}
		buffers = append(buffers, buffer)
	}
	return buffers
}

func (l *lowerer) choose(g *graph.Graph, n *graph.Node, op graph.If) {
	buffers, values := l.results(n), op.Values(n.Args)
	side := func(i int) []loop.Step { return l.hand(g, l.Inside[n][i], values[i], buffers, func() {}) }
	if taken, ok := n.Args[0].Formula(); ok {
		l.depth++
		l.Steps = append(l.Steps, &loop.Repeat{Count: taken, Body: side(0)}, &loop.Repeat{Count: sym.One.Sub(taken), Body: side(1)})
		l.depth--
	} else {
		predicate := l.predicate(n)
		l.Steps = append(l.Steps, &loop.Choice{Predicate: predicate, Sides: [2][]loop.Step{side(0), side(1)}})
	}
	forget(buffers)
}

// predicate returns a buffer that starts with an If's condition.
func (l *lowerer) predicate(n *graph.Node) *loop.Buffer {
	buffer := l.denseBuffer(n.Args[0])
	if buffer == nil {
		buffer = l.newBuffer(n, n.Args[0].DType, sym.One)
		l.copyTo(buffer, sym.Expr{}, n.Args[0], n)
	}
	return buffer
}

func (l *lowerer) repeat(g *graph.Graph, n *graph.Node, op graph.Loop) {
	carried, next, rows := op.Parts(n.Args)
	buffers, step := l.results(n), &loop.Repeat{Count: op.Count}
	current, stacks := buffers[:len(carried)], buffers[len(carried):]
	following := make([]*loop.Buffer, len(carried))
	for i, value := range carried {
		l.copyTo(current[i], sym.Expr{}, value.Args[0], n)
		switch l.buffers[value] = current[i]; {
		case next[i] == value:
		case l.isScatteredInPlace(value, next[i]) && l.handed[handover{l.Inside[n][0], i}] == next[i]:
			l.scattered[next[i]] = true
		default:
			following[i] = l.newBuffer(n, current[i].DType, current[i].Size)
			following[i].Name = "next " + current[i].Name
			following[i].Replaces, step.Next = current[i], append(step.Next, following[i])
		}
	}
	if op.Tested {
		step.Predicate = current[0]
		for i, row := range rows {
			l.copyTo(stacks[i], sym.Expr{}, graph.NewBuilder(g).Splat(graph.Int(row.DType, 0), graph.Shape{stacks[i].Size}), n)
		}
	} else {
		step.Trip = loop.Trip(l.depth, op.Count)
		l.trips[graph.Trip{Loop: op.ID}] = sym.Min(step.Trip, op.Count.Offset(-1)) // which tells the prover its range
	}
	l.depth++
	step.Body = l.hand(g, l.Inside[n][0], next, following, func() {
		for i, row := range rows {
			trip := step.Trip
			if op.Tested {
				made := carried[len(carried)-1]
				trip = l.Pool.Bounded(l.newBody(nil).read(made, nil, loop.Mask{}), sym.Max(op.Count.Offset(-1), sym.Expr{})).Index
			}
			l.copyTo(stacks[i], trip.Mul(row.Size()), row, n)
		}
	})
	l.depth--
	l.Steps = append(l.Steps, step)
	forget(slices.Concat(buffers, step.Next))
}

// isScatteredInPlace reports whether next replaces elements of a carried value that nothing else reads.
func (l *lowerer) isScatteredInPlace(carried, next *graph.Node) bool {
	const loopAndScatter = 2
	return graph.Is[graph.Scatter](next) && next.Args[0] == carried && len(l.users[carried]) == loopAndScatter
}

// copyTo writes n, row-major, into buffer from offset on, on behalf of a Loop or an If.
func (l *lowerer) copyTo(buffer *loop.Buffer, offset sym.Expr, n, control *graph.Node) {
	b := l.newBody(control.Origins)
	b.pointwise(n.Size(), func(i sym.Expr) loop.Store {
		s := b.store(n, buffer, offset.Add(i), b.read(n, sym.Unravel(i, n.Shape), loop.Mask{}))
		if s.Checks = b.Pool.Coordinates(s.Index); s.Checks != nil {
			s.Combine = graph.Replace
		}
		return s
	})
}

// forget says that buffers hold no one tensor, since several nodes take turns in them.
func forget(buffers []*loop.Buffer) {
	for _, buffer := range buffers {
		buffer.Holds = loop.Content{}
	}
}

// repeats returns how often, typically, the i-th argument of n is read for each time that it is computed.
func (f flow) repeats(n *graph.Node, i int) int64 {
	const plenty = 1 << 10
	times := int64(1)
	for r := f.Reader(n, i); r != f.Of[n.Args[i]] && r != nil; r = r.Parent {
		if r.IsBody() {
			times = min(times*min(max(r.Owner.Op.(graph.Loop).Count.Typical(), 1), plenty), plenty)
		}
	}
	return times
}
