package plan

import (
	"math/rand/v2"
	"testing"
)

func TestDivisionRoundsDown(t *testing.T) {
	for _, c := range [][4]int64{{7, 2, 3, 1}, {-7, 2, -4, 1}, {7, -2, -4, -1}, {-7, -2, 3, -1}, {-6, 2, -3, 0}, {7, 0, 0, 0}} {
		if q, r := apply(Expr_DIV, c[0], c[1]), apply(Expr_MOD, c[0], c[1]); q != c[2] || r != c[3] {
			t.Errorf("%d by %d gave %d and %d", c[0], c[1], q, r)
		}
	}
}

func TestSpansHoldEveryValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		m := &Entry{Dims: []*Dim{{Name: "n", Min: 0, Max: 12}}, Exprs: []*Expr{{Op: Expr_DIM}, {Value: random.Int64N(15) - 7}, {Value: 3}}}
		for i := uint32(3); i < 9; i++ {
			m.Exprs = append(m.Exprs, &Expr{Op: Expr_ADD + Expr_Op(random.IntN(7)), A: random.Uint32N(i), B: random.Uint32N(i)})
		}
		spans, err := m.spans()
		if err != nil {
			t.Fatal(err)
		}
		for size := range int64(13) {
			for i, value := range m.Evaluate([]int64{size}, 1) {
				if s := spans[i]; !s.overflows && (value < s.low || value > s.high) {
					t.Fatalf("%s is %d at n=%d, outside %+v", m.Format(uint32(i)), value, size, s)
				}
			}
		}
	}
}

func TestFormat(t *testing.T) {
	m := &Entry{Dims: []*Dim{{Name: "n"}}, Exprs: []*Expr{
		{Op: Expr_DIM}, {Value: 2}, {Op: Expr_SUB, B: 1}, {Op: Expr_MUL, A: 2, B: 1}, {Op: Expr_SUB, A: 3, B: 2}, {Op: Expr_MIN, A: 4},
	}}
	if got, want := m.Format(5), "min((n - 2)*2 - (n - 2), n)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for i := uint32(5); i < 100; i++ {
		m.Exprs = append(m.Exprs, &Expr{Op: Expr_ADD, A: i, B: i})
	}
	if text := m.Format(100); len(text) > 4*formatLimit {
		t.Errorf("an expression of 2^95 terms took %d bytes", len(text))
	}
}
