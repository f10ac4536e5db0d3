package cuda

import (
	"fmt"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A reducer prints one reduction nest. Its scope holds what is known of the whole row.
type reducer struct {
	*scope
	reductionLayout
	online map[*loop.Value]*loop.Value // a softmax's sum for its maximum
	held   map[*loop.Value]string
}

func (e *emitter) reduction(n *loop.Nest) (blocks sym.Expr) {
	e.include("aotpack/reduce.cuh")
	var elements, rows []loop.Store
	for _, store := range n.Stores {
		if store.Index.Uses(n.Inner) {
			elements = append(elements, store)
		} else {
			rows = append(rows, store)
		}
	}
	l := e.layOut(n, len(schedulePasses(elements, rows, nil)))
	lanes := l.cols
	if l.rows.lanes > 1 {
		lanes = l.rows
	}
	rewriter := e.program.Pool.Rewriter(lanes.subst())
	elements, rows = rewriter.Stores(elements), rewriter.Stores(rows)

	r := &reducer{e.newScope(lanes), l, map[*loop.Value]*loop.Value{}, map[*loop.Value]string{}}
	var sums map[*loop.Value]*loop.Value
	if !l.persistent && e.policy.Enabled(policy.OnlineSoftmax) && !r.mayBeEmpty() {
		sums = softmaxSums(loop.Reachable(loop.Stored(slices.Concat(elements, rows)), nil))
	}
	for sum, peak := range sums {
		r.online[peak] = sum
		e.explainf(policy.OnlineSoftmax, "the maximum and the sum of a softmax share a pass")
	}
	blocks = r.placeThreads()
	passes := schedulePasses(elements, rows, sums)
	holds := r.chooseHeld(passes)
	for i, p := range passes {
		r.walk(p, holds[i])
	}
	if len(rows) > 0 {
		last := r.inner("")
		last.split = l.rows
		e.when(r.whenLeader(), func() { last.run(rows, nil, nil) })
	}
	return blocks
}

// placeThreads declares the thread's row and its place in the team. Threads past the last row
// repeat it, since every thread must take part in shuffles and barriers.
func (r *reducer) placeThreads() (blocks sym.Expr) {
	r.Threads = int(r.block)
	block, thread := sym.Index("block", sym.Const(1<<20)), sym.Index("thread", sym.Const(r.block))
	team, width, perBlock := sym.Const(r.team), sym.Const(r.width), r.block/r.team
	row := block.Scale(perBlock).Add(thread.Div(team.Mul(width)).Mul(width)).Add(thread.Mod(width)).String()
	rows := r.rows.vector.Extent()
	if !rows.MultipleOf(perBlock) {
		row = fmt.Sprintf("minimum<%s>(%s, %s)", r.indexType, row, r.index(rows.Offset(-1)))
	}
	r.declare(r.rows.vector, "%s", row)
	if r.team > 1 {
		r.linef("const int member = %v;", thread.Div(width).Mod(team))
	}
	return rows.CeilDiv(perBlock)
}

func (r *reducer) whenLeader() string {
	if r.team == 1 {
		return ""
	}
	return "member == 0"
}

// alongRow reports whether v differs from one column to the next.
func (r *reducer) alongRow(v *loop.Value) bool { return v.Uses(r.cols.vector) || v.Uses(r.cols.lane) }

// mayBeEmpty reports whether a row can have no columns, in which case its terms must not be loaded.
func (r *reducer) mayBeEmpty() bool { return !r.cols.of.Extent().Offset(-1).NonNegative() }

// chooseHeld returns, for each pass, the values that it computes and a later one uses.
func (r *reducer) chooseHeld(passes []pass) [][]*loop.Value {
	holds, computedIn := make([][]*loop.Value, len(passes)), map[*loop.Value]int{}
	for i, p := range passes {
		if !r.persistent {
			break
		}
		for _, v := range loop.Reachable(p.roots(), func(v *loop.Value) bool {
			earlier, computed := computedIn[v]
			if computed && !slices.Contains(holds[earlier], v) {
				holds[earlier] = append(holds[earlier], v)
			}
			return computed || v.Op == loop.Reduce
		}) {
			if r.alongRow(v) && (v.Op == loop.Load || v.Op == loop.Apply) {
				computedIn[v] = i
			}
		}
	}
	return holds
}

// walk prints one pass.
func (r *reducer) walk(p pass, holds []*loop.Value) {
	shared := loop.Reachable(p.roots(), func(v *loop.Value) bool { return r.known(v) || r.held[v] != "" })
	r.run(nil, slices.DeleteFunc(shared, func(v *loop.Value) bool { return r.mayBeEmpty() || r.alongRow(v) || v.Uses(r.lane) }), nil)
	folds := make([]fold, len(p.folds))
	for i, v := range p.folds {
		folds[i] = r.startFold(v)
	}
	names := make([]string, len(holds))
	for i, v := range holds {
		name, cType := r.fresh("held"), valueType(v.DType)
		if names[i] = name + "[j]"; v.Uses(r.lane) {
			names[i], cType = r.element(names[i]), r.vectorType(cType)
		}
		r.linef("%s %s[%d];", cType, name, r.steps)
	}
	r.eachStep(func(s *scope) {
		maps.Copy(s.names, r.held)
		s.run(p.stores, slices.Concat(p.roots(), holds), func(lane *scope) {
			for i, v := range holds {
				r.linef("%s = %s;", names[i], lane.name(v))
			}
			for _, f := range folds {
				lane.statement(lane.guard, "%s", f.add(lane))
			}
		})
		if r.persistent && r.team >= maxBlockThreads/2 && r.rows.vector.Extent().Typical() > Multiprocessors.Typical() {
			r.prefetchNextRow(s, loop.Reachable(p.roots(), func(v *loop.Value) bool { return r.known(v) || r.held[v] != "" }))
		}
	})
	for i, v := range holds {
		r.held[v] = names[i]
	}
	for _, f := range folds {
		r.finishFold(f)
	}
}

// eachStep prints the loop over this thread's vectors of the row. Its length is the same for the
// whole team, and accesses are predicated, so that the loads of several steps go out together.
func (r *reducer) eachStep(body func(*scope)) {
	col, position := r.cols.vector, "j"
	if r.team > 1 {
		position = fmt.Sprintf("j * %d + member", r.team)
	}
	r.measure(r.cols.of.Extent())
	step := func(exact bool) {
		r.declare(col, "%s", position)
		inside := position + " < " + r.index(col.Extent())
		if exact {
			inside = ""
		}
		body(r.inner(r.guardOf(inside)))
	}
	if r.steps > 0 {
		r.unrolled("j", r.steps, func() { step(col.Extent() == sym.Const(r.steps*r.team)) })
		return
	}
	r.linef("#pragma unroll 4")
	r.braces(fmt.Sprintf("for (%s j = 0; j < %s; ++j)", r.indexType, r.index(col.Extent().CeilDiv(r.team))), func() { step(col.Extent().MultipleOf(r.team)) })
}

// prefetchNextRow asks for a row that a block will soon start on. A block that holds a long row has
// its multiprocessor to itself, and memory would stand idle while it computes.
func (r *reducer) prefetchNextRow(s *scope, loads []*loop.Value) {
	row := r.rows.vector
	ahead := Multiprocessors.Typical() / 2
	for _, v := range loads {
		if s.isVectorLoad(v) && v.Uses(row) && len(v.Args) == 0 && v.Mask.Always() {
			if stride, linear := v.Index.Stride(row); linear {
				s.statement(s.condition(loop.Mask{}.And(row.Extent().Sub(row).Offset(-1-ahead)), s.guard), "ptx::prefetch_l2(%s);",
					s.address(s.source(v.Buffer), v.Index.Sub(s.lane).Add(stride.Scale(ahead))))
			}
		}
	}
}
