package sym

import (
	"slices"
	"testing"
)

func equal(a, b Expr) []Expr { return []Expr{a.Sub(b), b.Sub(a)} }

func TestSolve(t *testing.T) {
	open := Range{1, 128, 1 << 24}
	a, b, c := Dim("a", open), Dim("b", open), Dim("c", open)
	for name, slacks := range map[string][]Expr{
		"far multiple": slices.Concat([]Expr{a.Offset(-100_000)}, equal(a.Mod(Const(160)), Expr{})),
		"chain":        slices.Concat(equal(a, One), equal(a, b), equal(b, c)),
		"area":         equal(a.Mul(b), Const(224*224)),
		"sum":          slices.Concat(equal(a.Add(b), c), []Expr{Const(77).Sub(c)}),
	} {
		env, found := Solve(slacks)
		if !found || slices.ContainsFunc(slacks, func(slack Expr) bool { return slack.Eval(env) < 0 }) {
			t.Errorf("%s: got %v, %t", name, env, found)
		}
	}
	if env, found := Solve([]Expr{a.Sub(b).Offset(-1), b.Sub(a)}); found {
		t.Errorf("%v solves a contradiction", env)
	}
}

func TestNarrow(t *testing.T) {
	n, past := Dim("n", Range{1, 128, 1 << 24}), Dim("past", Range{0, 4, 100})
	if got := Narrow(n, []Expr{n.Div(Const(4)).Offset(-50), Const(512).Sub(n).Sub(past)}); got != (Range{200, 200, 512}) {
		t.Errorf("got %v", got)
	}
}

func TestReach(t *testing.T) {
	n := Dim("n", Range{1, 4, 9})
	i := Index("i", n.Scale(3))
	for _, e := range []Expr{
		i.Mul(n).Offset(-7), i.Div(n).Mul(n), i.Mod(n).Sub(i), Min(i, n).Scale(2), Max(i.Offset(-20), n.Scale(-3)), i.Offset(-20).Div(Const(3)),
	} {
		for size := int64(1); size <= 9; size++ {
			for at := range 3 * size {
				if value, reach := e.Eval(Env{n: size, i: at}), e.Reach().Eval(Env{n: size}); max(value, -value) > reach {
					t.Fatalf("%v is %d at n=%d, i=%d, beyond %v", e, value, size, at, e.Reach())
				}
			}
		}
	}
}

func TestIndicesAreBoundedByBroadcastSizes(t *testing.T) {
	some := Range{1, 4, 9}
	rows, columns := Max(Dim("a", some), Dim("b", some)), Max(Dim("c", some), Dim("d", some))
	if row := Index("i", rows.Mul(columns)).Div(columns); row.Mod(rows) != row {
		t.Errorf("%v is not simplified", row.Mod(rows))
	}
}
