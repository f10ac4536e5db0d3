package locate_test

import (
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

func TestSaysThatItCannotFollowALoop(t *testing.T) {
	m := onnxtest.New(20)
	y := m.Loop(m.Scalar(tensor.Int64, 3), "", []string{m.Input("x", f32, 4)}, 0, func(b *onnxtest.Model, _ string, in []string) (string, []string) {
		return "", []string{b.Op("Neg", in[0])}
	})[0]
	m.Output("y", y)
	s := build(t, aot.Options{Model: m.Save(t)})
	s.options.Samples = []runtime.Sample{given(filled(f32, 1, 4))}
	if _, err := aot.Locate(t.Context(), s.options); err == nil || !strings.Contains(err.Error(), "cannot follow") || !strings.Contains(err.Error(), y) {
		t.Errorf("the error is %v", err)
	}
}
