package wrapper_test

import (
	"path/filepath"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

// digits returns a model whose output lists its launches in the order in which they ran. Those in
// brackets are skipped unless the input has enough elements:
//
//	0  ┬ [1] 2 3 ┬┬ [5] ┬ 7 ┬ 8
//	   └ [4]     ┘└ [6] ┘   └ 9
func digits(t *testing.T) *plantest.Plan {
	p := plantest.New("digits")
	n := p.Dim("n", 0, 3, 3)
	p.Input("x", tensor.Uint8, n)
	order := p.Output("order", tensor.Int64)
	wrappertest.AddKernels(t, p, "append_digit")
	// Each pair is a digit and how many elements it needs.
	launches := func(pairs ...[2]int) func() {
		return func() {
			for _, pair := range pairs {
				blocks := n.Add(1).Sub(n.Add(1).Min(pair[1])).Min(1)
				p.Launch(plantest.Launch{Kernel: "append_digit", Grid: []any{blocks}, Args: []any{order, int32(pair[0])}})
			}
		}
	}
	launches([2]int{0})()
	p.Parallel(launches([2]int{1, 2}, [2]int{2}, [2]int{3}), launches([2]int{4, 1}))
	p.Parallel(launches([2]int{5, 3}), launches([2]int{6, 2}))
	launches([2]int{7})()
	p.Parallel(launches([2]int{8}), launches([2]int{9}))
	return p
}

// The simulator lets branches take turns, the last one first, which shows the shape of a graph.
func TestBothEnginesBranchAlike(t *testing.T) {
	slow(t)
	b := simulated(t, digits(t), "sm_80")
	// As users build it on many cores. Some warnings need the optimiser.
	runner := filepath.Join(build(t, b.dir, "", "-DCMAKE_UNITY_BUILD=OFF", "-DCMAKE_BUILD_TYPE=Release"), "digits_run")

	session, err := b.loadOnSimulator(t).NewSession()
	must(t, err)

	for n, want := range []int64{23_7_98, 423_7_98, 4123_6_7_98, 4123_65_7_98} {
		in, order := tensors{"x": tensor.New(tensor.Uint8, int64(n))}, tensor.New(tensor.Int64)
		order.SetInt(0, want)
		wantText(t, b.run(t, runner, "validate", writeTensors(t, in), writeTensors(t, tensors{"order": order})), ": equal")
		out, err := session.Run(t.Context(), in)
		if must(t, err); out["order"].Int(0) != want {
			t.Errorf("with n=%d, Go's launches ran in the order %d, want %d", n, out["order"].Int(0), want)
		}
	}
}
