package runtime_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// sevens returns a plan whose output has as many sevens as its input says.
func sevens() *plantest.Plan {
	p := plantest.New("sevens")
	addKernels(p, "fill")
	count := p.Measure("count", 100, p.Input("size", tensor.Int64))
	p.Launch(plantest.Launch{Kernel: "fill", Grid: []any{count}, Args: []any{p.Output("y", tensor.Int32, count), int32(7)}})
	return p
}

func TestAnOutputHasItsMeasuredShape(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles a kernel")
	}
	model := sevens().Load(t, "sm_80")
	session := must(model.NewSession())
	size := func(n int64) tensors { return tensors{"size": must(tensor.Of([]int64{n}))} }
	if _, err := session.Run(t.Context(), size(101)); !errors.As(err, new(*runtime.FaultError)) {
		t.Errorf("a size out of range gives %v", err)
	}
	for _, n := range []int{3, 0, 100, 3} {
		y := must(session.Run(t.Context(), size(int64(n))))["y"]
		if got := must(tensor.Values[int32](y)); !slices.Equal(got, slices.Repeat([]int32{7}, n)) {
			t.Errorf("got %v, want %d sevens", got, n)
		}
	}
	if launches := must(session.Profile(t.Context(), size(3), 0)); len(launches) != 1 {
		t.Errorf("the profile is %v", launches)
	}

	input, outputs := must(model.NewBuffer(tensor.Int64)), map[string]runtime.DeviceTensor{}
	if err := errors.Join(input.Upload(size(2)["size"]), session.RunDevice(t.Context(), map[string]runtime.DeviceTensor{"size": input.Tensor()}, outputs)); err != nil {
		t.Fatal(err)
	}
	fedBack := map[string]runtime.DeviceTensor{"size": {DType: tensor.Int64, Address: outputs["y"].Address}}
	if err := session.RunDevice(t.Context(), fedBack, outputs); !errors.Is(err, runtime.ErrInvalidInput) {
		t.Errorf("an input in the session's own output gives %v", err)
	}
}

func TestASizeCannotBeUsedBeforeItIsMeasured(t *testing.T) {
	for want, damage := range map[string]func(v *plan.Variant){
		"used before it is measured": func(v *plan.Variant) { slices.Reverse(v.Steps) },
		"inside another step":        func(v *plan.Variant) { v.Steps = []*plan.Step{(&plan.Loop{Body: v.Steps}).Step()} },
		"measures 0 of 1":            func(v *plan.Variant) { v.Steps = nil },
	} {
		m, _ := sevens().Compile(t, "sm_80")
		damage(m.Main().Variants[0])
		if err := plan.Check(m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
