// Package eval computes graphs on the host. It folds constants, packs weights and gives the
// reference outputs that kernels are compared with.
package eval

import (
	"context"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Run returns g's outputs by name. They may share memory with inputs, constants and each other.
func Run(ctx context.Context, g *graph.Graph, dims sym.Env, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	e := evaluator{dims: dims, sources: g.Sources, given: Values{}}
	e.await(g)
	if err := e.checkGuards(); err != nil {
		return nil, err
	}
	for _, port := range g.Inputs {
		want := &tensor.Tensor{DType: port.Node.DType, Shape: sym.EvalAll(port.Node.Shape, dims)}
		got := inputs[port.Name]
		if got == nil {
			return nil, fmt.Errorf("input %q is missing", port.Name)
		}
		if got.DType != want.DType || !slices.Equal(got.Shape, want.Shape) {
			return nil, fmt.Errorf("input %q is %v but must be %v", port.Name, got, want)
		}
		if err := got.Check(); err != nil {
			return nil, fmt.Errorf("input %q: %w", port.Name, err)
		}
		e.given[port.Node] = got
	}

	// Broadcasts take no memory here, and a package does not store them either.
	if err := checkFolded(slices.DeleteFunc(g.Nodes(), func(n *graph.Node) bool {
		return !n.IsConstant() || graph.Is[graph.View](n) || graph.Is[graph.Splat](n)
	})); err != nil {
		return nil, err
	}

	// Effects come first: an assertion explains a failure better than what follows from it.
	roots := slices.Clone(g.Effects)
	for _, port := range g.Outputs {
		roots = append(roots, port.Node)
	}
	results, err := e.run(ctx, roots)
	if err != nil {
		return nil, err
	}
	outputs := map[string]*tensor.Tensor{}
	for i, port := range g.Outputs {
		outputs[port.Name] = results[len(g.Effects)+i]
	}
	return outputs, nil
}

// Constant returns the value of a node that IsConstant. It may share memory with stored constants.
func Constant(n *graph.Node) (*tensor.Tensor, error) {
	results, err := Constants(n)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// Constants is like Constant for several nodes. What they share is computed once.
func Constants(nodes ...*graph.Node) ([]*tensor.Tensor, error) {
	for _, n := range nodes {
		if !n.IsConstant() {
			return nil, fmt.Errorf("a tensor of shape %v is not known until run time", n.Shape)
		}
	}
	if err := checkFolded(graph.Reachable(nodes...)); err != nil {
		return nil, err
	}
	return new(evaluator).run(context.Background(), nodes)
}

// MaxFolded is how many elements a step of Constant may have beyond those of the stored data that
// it starts from. It keeps a small file from asking for a great deal of memory.
const MaxFolded = 1 << 28

func checkFolded(nodes []*graph.Node) error {
	limit := int64(MaxFolded)
	for _, n := range nodes {
		if constant, ok := n.Op.(graph.Constant); ok {
			limit += int64(constant.Data.Len())
		}
	}
	for _, n := range nodes {
		if _, size := n.Size().Bounds(); size > limit {
			return fmt.Errorf("a constant of shape %v is too large to fold: the limit is %d elements more than its weights have", n.Shape, MaxFolded)
		}
	}
	return nil
}

type evaluator struct {
	dims    sym.Env
	given   Values
	sources []graph.Source
	// The dimensions that are yet to be measured, and the guards that wait for them.
	open   map[sym.Expr]bool
	guards []graph.Guard
	// unrounded leaves results in the type that their arithmetic is done in.
	unrounded bool
	// The roundings in leaning add lean to their argument first.
	leaning []*graph.Node
	lean    float64
}

func (e *evaluator) run(ctx context.Context, roots []*graph.Node) ([]*tensor.Tensor, error) {
	w := newWalker(ctx, e, roots)
	if err := w.region(w.Top); err != nil {
		return nil, err
	}
	results := make([]*tensor.Tensor, len(roots))
	for i, root := range roots {
		dtype := root.DType
		if e.unrounded {
			dtype = graph.Arithmetic(dtype)
		}
		if err := graph.Catch(func() { results[i] = w.values[root].tensor(dtype) }); err != nil {
			return nil, e.blame(root, err)
		}
	}
	return results, nil
}

func (e *evaluator) blame(n *graph.Node, err error) error {
	if len(n.Origins) == 0 || n.Origins[0] >= len(e.sources) {
		return err
	}
	return fmt.Errorf("%v: %w", e.sources[n.Origins[0]], err)
}

// compute may overwrite spare, unless that is nil.
func (e *evaluator) compute(n *graph.Node, args []*array, spare *array) *array {
	if e.given.Has(n) {
		return fromTensor(e.given[n])
	}
	shape := toInts(sym.EvalAll(n.Shape, e.dims))
	if slices.Contains(shape, 0) && !graph.Is[graph.Scatter](n) {
		return newArray(n.DType, shape)
	}
	switch op := n.Op.(type) {
	case graph.Constant:
		return fromTensor(op.Data)
	case graph.Splat:
		return splat(op.Value, shape)
	case graph.Iota:
		return e.grid(n.Shape).values(op.Value)
	case graph.Map:
		if n.DividesIntegers() && hasZero(args[1]) {
			graph.Failf(graph.DivisionByZero)
		}
		if op.Fn == graph.Bitcast {
			return args[0].dense(n.Args[0].DType).reread(n.DType)
		}
		if op.Fn == graph.Round && slices.Contains(e.leaning, n) {
			args = []*array{apply(graph.Add, n.DType, args[0], splat(graph.Float(n.DType, e.lean), shape))}
		}
		return applyOver(spare, op.Fn, n.DType, args)
	case graph.Reduce:
		return reduce(op, n.DType, args[0], shape)
	case graph.Scan:
		return scan(op, n.DType, args[0])
	case graph.View:
		return view(op, args[0], e.grid(n.Shape))
	case graph.Concat:
		return concat(op, args, shape)
	case graph.Gather:
		return take(args[0], locate(args[0], args[1:], shape))
	case graph.Scatter:
		return scatter(op, n.DType, args[0], args[1], args[2:])
	case graph.Sort:
		return sortPositions(op, args[0], shape)
	case graph.Bounded:
		return bounded(args[0], op.Most.Eval(e.dims))
	case graph.Measure:
		return e.measure(op, args[0])
	case graph.Suppress:
		return suppress(args, shape)
	case graph.Sample:
		return sample(args, shape)
	case graph.BlockScales:
		return blockScales(op.Bits, n.DType, args[0], shape)
	case graph.BlockValues:
		return blockValues(op.Bits, args[0], args[1], shape)
	case graph.MatMul, graph.Attention:
		return matmul(n.DType, args[0], args[1], shape)
	case graph.Conv:
		return conv(op, sym.EvalAll(op.Pads, e.dims), n.DType, args[0], args[1], e.grid(n.Args[1].Shape).holds(op.Real), shape)
	case graph.Call, graph.Result:
		graph.Failf("a user's kernel cannot be evaluated on the host")
	case graph.Assert:
		if hasZero(args[0]) {
			graph.Failf("%s", op.Message)
		}
		return splat(graph.Int(tensor.Bool, 1), nil)
	}
	graph.Failf("cannot evaluate %T", n.Op)
	return nil
}

func hasZero(a *array) bool {
	// A cast keeps one element of each broadcast axis, and the data is just those.
	return slices.Contains(elements[uint8](apply(graph.Cast, tensor.Bool, a)), 0)
}
