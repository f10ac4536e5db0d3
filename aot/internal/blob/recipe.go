package blob

import (
	"context"
	"io"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// FromRecipe evaluates a constant in pieces, so that the builder's memory does not depend on the
// size of a weight: what it is made from stays in the mapped model file.
func FromRecipe(recipe *graph.Node) Source {
	return func(ctx context.Context, w io.Writer, elements int64) error {
		s := slicer{graph.NewBuilder(new(graph.Graph)), map[*graph.Node]*graph.Node{}}
		return s.write(ctx, w, recipe, 0, elements)
	}
}

type slicer struct {
	*graph.Builder
	// computed holds the values of the nodes that a view could not be moved through.
	computed map[*graph.Node]*graph.Node
}

// write cuts n, whose axes before the given one have size 1, into pieces that are small enough.
func (s slicer) write(ctx context.Context, w io.Writer, n *graph.Node, axis int, elements int64) error {
	size := n.Size().Eval(nil)
	if size <= elements {
		piece, err := eval.Constant(n)
		if err != nil {
			return err
		}
		if _, err := w.Write(piece.Data); err != nil {
			return err
		}
		return ctx.Err()
	}
	rows := n.Shape[axis].Eval(nil)
	step := max(1, elements/(size/rows))
	for start := int64(0); start < rows; start += step {
		var piece *graph.Node
		err := graph.Catch(func() {
			piece = s.sinkViews(s.Slice(n, axis, sym.Const(start), sym.Const(min(step, rows-start)), 1))
		})
		if err != nil {
			return err
		}
		if err := s.write(ctx, w, piece, axis+1, elements); err != nil {
			return err
		}
	}
	return nil
}

// sinkViews moves a view towards the stored data, so that only what it shows is computed.
func (s slicer) sinkViews(n *graph.Node) *graph.Node {
	view, ok := n.Op.(graph.View)
	if !ok || len(n.Args[0].Args) == 0 {
		return n
	}
	x := n.Args[0]
	if graph.Is[graph.Map](x) && view.Mask == nil {
		args := make([]*graph.Node, len(x.Args))
		for i, arg := range x.Args {
			args[i] = s.sinkViews(s.View(arg, n.Shape, view))
		}
		return s.Node(x.Op, x.DType, n.Shape, args...)
	}
	if concat, ok := x.Op.(graph.Concat); ok && view.Mask == nil {
		along := view.Index[concat.Axis]
		for _, part := range x.Args {
			if sym.Within(along, part.Shape[concat.Axis]) {
				return s.sinkViews(s.View(part, n.Shape, graph.View{Index: graph.With(view.Index, concat.Axis, along)}))
			}
			along = along.Sub(part.Shape[concat.Axis])
		}
	}
	return s.View(s.compute(x), n.Shape, view)
}

func (s slicer) compute(n *graph.Node) *graph.Node {
	if s.computed[n] == nil {
		value, err := eval.Constant(n)
		if err != nil {
			graph.Failf("%v", err)
		}
		s.computed[n] = s.Constant("", value)
	}
	return s.computed[n]
}
