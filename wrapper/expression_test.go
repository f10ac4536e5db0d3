package wrapper_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

// Random expressions, with shared operands and negative values, are passed to a kernel. The printed
// plan must give them the values that the Go runtime does.
func TestPrintedExpressionsKeepTheirValues(t *testing.T) {
	p := plantest.New("sizes")
	a, b := p.Dim("min", 0, 1, 50), p.Dim("Min", 0, 1, 50)
	x := p.Input("x", tensor.Int32, a, b)
	m, random := p.Manifest, rand.New(rand.NewPCG(1, 2))
	pool := []uint32{a.Index, b.Index, p.SMCount().Index}
	for _, constant := range []int{-7, -1, 0, 1, 3, 4, 1 << 16} {
		pool = append(pool, p.Size(constant).Index)
	}
	add := func(op plan.Expr_Op, a, b uint32) uint32 {
		m.Main().Exprs = append(m.Main().Exprs, &plan.Expr{Op: op, A: a, B: b})
		return uint32(len(m.Main().Exprs) - 1)
	}
	pick := func() uint32 { return pool[random.IntN(len(pool))] }
	wrappertest.AddKernels(t, p, "fill")
	var results []uint32
	for range 300 {
		op := func() plan.Expr_Op { return plan.Expr_ADD + plan.Expr_Op(random.IntN(7)) }
		result := add(op(), pick(), add(op(), pick(), pick()))
		if random.IntN(8) == 0 {
			result = add(plan.Expr_DIV, add(plan.Expr_ADD, result, p.Size(3).Index), p.Size(4).Index)
		}
		// Bounded, so that no product overflows.
		results, pool = append(results, result), append(pool, add(plan.Expr_SUB, add(plan.Expr_MOD, result, p.Size(1009).Index), p.Size(500).Index))
		p.Launch(plantest.Launch{Kernel: "fill", Args: []any{x, plantest.Expr{Index: result}}})
	}

	dir, program := wrappertest.Write(t, p, "sm_80"), filepath.Join(t.TempDir(), "print_arguments")
	run(t, compiler(t), "-std=c++17", "-Wall", "-Wextra", "-Werror", "-I", dir, "-I", filepath.Join(dir, "include"), "-o", program,
		"testdata/print_arguments.cpp", filepath.Join(dir, "src/sizes.cpp"), filepath.Join(dir, "kernels/sizes_kernels.o"))
	for _, dims := range [][]int64{{0, 0}, {1, 50}, {37, 12}} {
		want := fmt.Sprint(plan.Select(m.Main().Evaluate(dims, 132), results))
		if got := fmt.Sprint(strings.Fields(run(t, program, fmt.Sprint(dims[0]), fmt.Sprint(dims[1])))); got != want {
			t.Errorf("at %v, C++ gives\n%s\nand Go gives\n%s", dims, got, want)
		}
	}
}
