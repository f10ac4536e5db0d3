package eval

import (
	"errors"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// await leaves g's measured dimensions open, and its guards unchecked.
func (e *evaluator) await(g *graph.Graph) {
	e.guards, e.open = slices.Clone(g.Guards), map[sym.Expr]bool{}
	for _, n := range g.Effects {
		if op, ok := n.Op.(graph.Measure); ok {
			e.open[op.Size] = true
		}
	}
}

// checkGuards checks, once, each guard whose dimensions are all bound.
func (e *evaluator) checkGuards() error {
	var waiting []graph.Guard
	for _, guard := range e.guards {
		if slices.ContainsFunc(guard.Slack.Vars(), func(v sym.Expr) bool { return e.open[v] }) {
			waiting = append(waiting, guard)
		} else if guard.Slack.Eval(e.dims) < 0 {
			return errors.New(guard.Message)
		}
	}
	e.guards = waiting
	return nil
}

func (e *evaluator) measure(op graph.Measure, value *array) *array {
	size := value.tensor(tensor.Int64).Int(0)
	if r := op.Size.Range(); size < r.Min || size > r.Max {
		graph.Failf("dimension %q is %d, outside its range of %d to %d", op.Size.Name(), size, r.Min, r.Max)
	}
	bound := sym.Env{} // The caller's stays as it is.
	maps.Copy(bound, e.dims)
	bound[op.Size], e.dims = size, bound
	delete(e.open, op.Size)
	if err := e.checkGuards(); err != nil {
		graph.Failf("%v", err)
	}
	return value
}
