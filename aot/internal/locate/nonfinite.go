package locate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A kind of number. The later it comes here, the less likely a model is to mean it: masks hold
// minus infinity on purpose.
type kind int

const (
	finite kind = iota
	minusInfinity
	infinity
	nan
)

func (k kind) String() string {
	return [...]string{"a number", "an infinity", "an infinity", "a NaN"}[k]
}

func kindOf(v float64) kind {
	switch {
	case math.IsNaN(v):
		return nan
	case math.IsInf(v, 1):
		return infinity
	case math.IsInf(v, -1):
		return minusInfinity
	}
	return finite
}

// worstKind returns the latest kind among t's elements, and the first element of that kind.
func worstKind(t *tensor.Tensor) (worst kind, element int) {
	for i := 0; t.DType.IsFloat() && i < t.Len() && worst < nan; i++ {
		if k := kindOf(t.Float(i)); k > worst {
			worst, element = k, i
		}
	}
	return worst, element
}

// traceNonFinite returns a finding if c has a NaN or an infinity. It blames the launch where that
// started, which may be an earlier one, and names the node among those that are fused there.
func (s *search) traceNonFinite(ctx context.Context, c comparison) (*Finding, error) {
	got := c.got()
	worst, element := worstKind(got)
	if worst == finite {
		return nil, nil
	}
	blame := func(more string, details ...string) *Finding {
		where := fmt.Sprintf("%s, has %v at %v%s.", s.describe(c.value), got.Float(element), position(element, c.shape), more)
		return s.blame(c.writerOf(element), fmt.Sprint("makes ", worst), append([]string{where}, details...)...)
	}
	if c.exact != nil && kindOf(c.exact.Float(element)) == finite {
		if c.overflowed = kindOf(c.expected.Float(element)) != finite; c.overflowed {
			return blame(fmt.Sprintf(": %.6g overflows %v", c.exact.Float(element), c.dtype)), nil
		}
		return blame(""), nil
	}
	start, err := s.startOf(ctx, c)
	switch {
	case err != nil:
		return nil, err
	case s.judged[start] != nil && s.judged[start].clues[nonFinite] != nil:
		c.overflowed = s.judged[start].overflowed
		return s.judged[start].clues[nonFinite], nil
	case c.exact == nil && start == c.node:
		return blame(""), nil
	case c.exact != nil && kindOf(c.reference.Float(element)) == finite:
		c.overflowed = true
		finding := blame(fmt.Sprintf(", and without rounding it would have %.6g", c.reference.Float(element)), s.narrowOperands(c, start)...)
		finding.Summary += " out of rounded values"
		return finding, nil
	}
	return blame("", fmt.Sprintf("The model does so too, starting at %s.", s.sourceOf(start))), nil
}

// narrowOperands names the 16-bit tensors that start is computed from, and what to do about them.
func (s *search) narrowOperands(c comparison, start *graph.Node) (lines []string) {
	for _, parent := range s.judgedBehind(start) {
		if parent != c.value && graph.Arithmetic(parent.dtype) != parent.dtype {
			lines = append(lines, fmt.Sprintf("%s reads the result of %s, which is stored as %v.", s.sourceOf(start), s.sourceOf(parent.node), parent.dtype))
		}
	}
	return append(lines, "Try --keep-fp32 on the nodes before it, or a wider --precision.")
}

// startOf walks back from c through what passed its NaN or infinity on. It thus ignores one that the
// model has discarded, and stops at a value of an earlier launch.
func (s *search) startOf(ctx context.Context, c comparison) (*graph.Node, error) {
	// A view only repeats its argument, and may be far larger.
	behindViews := func(n *graph.Node) *graph.Node {
		for graph.Is[graph.View](n) && !s.device.Has(n) {
			n = n.Args[0]
		}
		return n
	}
	fused := slices.DeleteFunc(graph.Cone([]*graph.Node{c.node}, s.device.Has), func(n *graph.Node) bool {
		return behindViews(n) != n || graph.Is[graph.Splat](n) || (c.exact == nil && !s.device.Has(n))
	})
	results, err := eval.From(ctx, s.Graph, s.dims, s.device, fused)
	if err != nil {
		return nil, err
	}
	kinds := map[*graph.Node]kind{}
	for i, n := range fused {
		if kinds[n], _ = worstKind(results[i]); kinds[n] == minusInfinity && s.judged[n] != nil && s.judged[n].overflowed {
			kinds[n] = infinity
		}
	}
	kinds[c.node], _ = worstKind(c.got())
	n := c.node
	for !s.device.Has(n) {
		args := n.Args
		if c.exact == nil {
			args = fused // Nothing is known of what lies between.
		}
		var cause *graph.Node
		for _, arg := range args {
			if arg = behindViews(arg); kinds[arg] > kinds[cause] && (kinds[arg] > minusInfinity || kinds[n] != nan) {
				cause = arg
			}
		}
		if cause == nil || cause.IsConstant() {
			break
		}
		n = cause
	}
	return n, nil
}
