package sym_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

var (
	batch = sym.Dim("batch", sym.Range{Min: 0, Typical: 4, Max: 6})
	seq   = sym.Dim("seq", sym.Range{Min: 1, Typical: 5, Max: 9})
)

// A sample is an expression, and its value as plain arithmetic gives it.
type sample struct {
	expr  sym.Expr
	value func(sym.Env) (value int64, defined bool)
}

func floorDiv(a, b int64) int64 {
	if q := a / b; q*b == a || (a < 0) == (b < 0) {
		return q
	}
	return a/b - 1
}

func randomSample(r *rand.Rand, vars []sym.Expr, depth int) sample {
	if depth == 0 || r.IntN(6) == 0 {
		if v := vars[r.IntN(len(vars))]; r.IntN(3) > 0 {
			return sample{v, func(env sym.Env) (int64, bool) { return env[v], true }}
		}
		c := []int64{-3, -1, 1, 2, 3, 4, 6, 8, 12}[r.IntN(9)]
		return sample{sym.Const(c), func(sym.Env) (int64, bool) { return c, true }}
	}
	op := []sym.Op{sym.OpAdd, sym.OpAdd, sym.OpSub, sym.OpMul, sym.OpMul, sym.OpDiv, sym.OpMod, sym.OpMin, sym.OpMax}[r.IntN(9)]
	a, b := randomSample(r, vars, depth-1), randomSample(r, vars, r.IntN(depth))
	return sample{sym.Apply(op, a.expr, b.expr), func(env sym.Env) (int64, bool) {
		x, xOK := a.value(env)
		y, yOK := b.value(env)
		if !xOK || !yOK || (y == 0 && (op == sym.OpDiv || op == sym.OpMod)) {
			return 0, false
		}
		switch op {
		case sym.OpDiv:
			return floorDiv(x, y), true
		case sym.OpMod:
			return x - y*floorDiv(x, y), true
		}
		return map[sym.Op]int64{sym.OpAdd: x + y, sym.OpSub: x - y, sym.OpMul: x * y, sym.OpMin: min(x, y), sym.OpMax: max(x, y)}[op], true
	}}
}

func TestSimplificationsAndProofsAreSound(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	indices := []sym.Expr{sym.Index("i", seq), sym.Index("j", sym.Const(4)), sym.Index("k", batch.Mul(seq).Scale(6))}
	for range 20000 {
		s := randomSample(r, append(indices, batch, seq), 4)
		lo, hi := s.expr.Bounds()
		nonNegative, even := s.expr.NonNegative(), s.expr.MultipleOf(2)
		for range 8 {
			env := sym.Env{batch: 1 + r.Int64N(6), seq: 1 + r.Int64N(9)}
			for _, i := range indices {
				env[i] = r.Int64N(i.Extent().Eval(env))
			}
			want, defined := s.value(env)
			if !defined {
				continue
			}
			if got := s.expr.Eval(env); got != want || got < lo || got > hi || (nonNegative && got < 0) || (even && got%2 != 0) {
				t.Fatalf("%v at %v is %d, want %d; bounds [%d, %d], non-negative %t, even %t", s.expr, env, got, want, lo, hi, nonNegative, even)
			}
		}
	}
}

func TestReshapesCancel(t *testing.T) {
	for _, shape := range [][]sym.Expr{sym.Consts(3, 4, 5), {batch, seq, sym.Const(12), sym.Const(64)}, {batch, sym.Const(2), seq, seq}} {
		flat := sym.Index("i", sym.Product(shape...))
		if got := sym.Linear(sym.Unravel(flat, shape), shape); got != flat {
			t.Errorf("flattening undoes unravelling in %v to %v", shape, got)
		}
		var index []sym.Expr
		for axis, size := range shape {
			index = append(index, sym.Index(string(rune('a'+axis)), size))
		}
		if got := sym.Unravel(sym.Linear(index, shape), shape); !slices.Equal(got, index) {
			t.Errorf("unravelling undoes flattening in %v to %v", shape, got)
		}
	}
}

func TestRowsOfAShortenedAxisAreInRange(t *testing.T) {
	frames := sym.Dim("samples", sym.Range{Min: 100, Typical: 400, Max: 16000}).Div(sym.Const(20)).Offset(-1)
	row := sym.Index("i", batch).Mul(frames).Add(sym.Index("j", frames))
	if rows := batch.Mul(frames); !sym.Within(row, rows) || sym.Within(row.Offset(1), rows) {
		t.Errorf("%v is below %v, and no more can be said", row, rows)
	}
}

func TestPaddingToWholeWindows(t *testing.T) {
	window := sym.Const(4)
	if rest := seq.Add(window.Sub(seq.Mod(window)).Mod(window)).Mod(window); !rest.IsZero() {
		t.Errorf("a padded length leaves %v", rest)
	}
}

func TestInvertUndoesATransposition(t *testing.T) {
	heads := sym.Const(3)
	i, target := sym.Index("i", sym.Product(batch, seq, heads)), sym.Index("target", sym.Product(batch, seq, heads))
	index := sym.Unravel(i, []sym.Expr{batch, seq, heads})
	transposed := sym.Linear([]sym.Expr{index[0], index[2], index[1]}, []sym.Expr{batch, heads, seq})
	solution, ok := transposed.Invert(target, i)
	if !ok {
		t.Fatalf("%v has no inverse", transposed)
	}
	for position := range target.Extent().Typical() {
		if got := transposed.Eval(sym.Env{i: solution[i].Eval(sym.Env{target: position})}); got != position {
			t.Fatalf("position %d comes back as %d", position, got)
		}
	}
	for _, e := range []sym.Expr{i.Scale(2), i.Div(heads), i.Offset(1)} {
		if _, ok := e.Invert(target, i); ok {
			t.Errorf("%v is not one-to-one and onto, but has an inverse", e)
		}
	}
}
