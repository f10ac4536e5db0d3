package cuda

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// epilogueLanes returns the widest vectors that tile a row and leave contiguous stores whole.
func (e *emitter) epilogueLanes(epilogue *loop.Nest, col sym.Expr) int64 {
	contiguous, _ := contiguousIn(epilogue.Accesses(), col)
	for lanes := int64(maxLanes); lanes > 1 && e.policy.Enabled(policy.Vectorize); lanes /= 2 {
		if col.Extent().MultipleOf(lanes) &&
			!slices.ContainsFunc(contiguous, func(a loop.Access) bool { return a.Load == nil && !splitLoop(col, lanes).vectorizes(a) }) {
			return lanes
		}
	}
	return 1
}

// epilogueScope returns n's stores for a vector of cols, and a scope that has the results in "acc".
func (e *emitter) epilogueScope(n *loop.Nest, cols split, accumulator tensor.DType) (*scope, []loop.Store) {
	s, stores := e.newScope(cols), e.program.Pool.Rewriter(cols.subst()).Stores(n.Stores)
	start := loop.Position(n.Axes).Subst(cols.subst()).Sub(cols.lane).Scale(n.ResultsPerPoint())
	s.nameResults(loop.Stored(stores), func(v *loop.Value) string {
		return widen("acc["+e.index(v.Index.Sub(start))+"]", accumulator, v.DType)
	})
	s.results = cols.lanes * n.ResultsPerPoint()
	return s, stores
}

func (s *scope) accParameter(accumulator tensor.DType) string {
	return fmt.Sprintf(", const Vec<%s, %d>& acc", storedType(accumulator), s.results)
}

func (s *scope) finishEpilogue(stores []loop.Store) {
	s.declareVector()
	s.run(stores, nil, nil)
}

// maxFetchedAhead bounds the registers that wait through a main loop.
const maxFetchedAhead = 3

// resultHook prints a hook that is given a place in the product of n.
func (e *emitter) resultHook(n *loop.Nest, extra, end string, body func()) {
	e.hook([]string{"batch", "m", "n"}, extra, end, func() {
		if n.ResultsPerPoint() == 2 {
			e.declare(n.Axes[2], "n / 2")
		}
		body()
	})
}

// epilogueHook prints the stores, in a hook whose parameters end with extra. Their plain loads go
// into a hook of their own, which the template calls early.
func (s *scope) epilogueHook(n *loop.Nest, stores []loop.Store, accumulator tensor.DType, extra, end string) {
	finish := func() { s.finishEpilogue(stores) }
	early := slices.DeleteFunc(loop.Reachable(loop.Stored(stores), nil), func(v *loop.Value) bool {
		return v.Op != loop.Load || len(v.Args) > 0 || (v.Uses(s.lane) && !s.isVectorLoad(v))
	})
	if early = first(maxFetchedAhead, early); len(early) == 0 {
		s.resultHook(n, s.accParameter(accumulator)+extra, end, finish)
		return
	}
	s.nested("fetch_ahead(", ")"+end, func() {
		s.resultHook(n, "", ",", func() {
			s.declareVector()
			s.returnLoads(early)
		})
		s.resultHook(n, s.accParameter(accumulator)+", const Fetched& in"+extra, "", finish)
	})
}

// returnLoads returns a struct of loads, and names each as a field of "in".
func (s *scope) returnLoads(loads []*loop.Value) {
	var fields, texts []string
	for _, v := range loads {
		name, cType := s.fresh("x"), storedType(v.Buffer.DType)
		field := "in." + name
		if s.isVectorLoad(v) {
			cType, field, texts = s.vectorType(cType), s.element(field), append(texts, s.vectorLoad(v))
		} else {
			texts = append(texts, s.scalarLoad(v))
		}
		fields, s.names[v] = append(fields, cType+" "+name+";"), widen(field, v.Buffer.DType, v.DType)
	}
	s.definitions += "struct Fetched {\n  " + strings.Join(fields, "\n  ") + "\n};\n\n"
	s.linef("return Fetched{%s};", strings.Join(texts, ", "))
}
