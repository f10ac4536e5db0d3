package compile_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

// surveyedKeys are more than two steps, and no whole number of them.
const surveyedKeys = 270

// paddings has a sequence each that is padded on the right, padded on the left, has holes, and is all padding.
func paddings(dtype tensor.DType, keys int64) *tensor.Tensor {
	mask := tensor.New(dtype, 4, keys)
	for key := range keys {
		for i, seen := range []bool{key < 70, key >= 150, key%7 != 3 && key < 200} {
			if seen {
				mask.SetInt(i*int(keys)+int(key), 1)
			}
		}
	}
	return mask
}

// paddedWindow shows each query the keys of its sequence among the last 100.
func (m *model) paddedWindow(length any) string {
	padding := m.Input("padding", tensor.Bool, 4, length)
	count := m.Op("Gather", m.Op("Shape", padding), m.Scalar(tensor.Int64, 1))
	keys := m.Op("Range", m.Scalar(tensor.Int64, 0), count, m.Scalar(tensor.Int64, 1))
	age := m.Op("Sub", m.Op("Unsqueeze", keys, m.Ints(1)), keys)
	window := m.Op("And", m.Op("GreaterOrEqual", age, m.Scalar(tensor.Int64, 0)), m.Op("Less", age, m.Scalar(tensor.Int64, 100)))
	return m.Op("And", window, m.Op("Unsqueeze", padding, m.Ints(1, 2)))
}

func (m *model) paddedKeys() string {
	return m.Op("Unsqueeze", m.Input("padding", tensor.Bool, 4, surveyedKeys), m.Ints(1, 2))
}

// attendThrough makes an output of an attention whose scores pass through masked.
func (m *model) attendThrough(length any, masked func(scores string) string) {
	input := func(name string) string { return m.Input(name, f16, 4, 2, length, 8) }
	scores := m.Op("MatMul", input("q"), m.transpose(input("k"), 0, 1, 3, 2))
	m.Output("y", m.Op("MatMul", m.Op("Softmax", masked(scores)), input("v")))
}

func TestSurveyedMasksKeepTheirMeaning(t *testing.T) {
	adding := func(m *model, mask string) { // to the scores
		m.attendThrough(surveyedKeys, func(scores string) string { return m.Op("Add", scores, mask) })
	}
	for name, build := range map[string]func(m *model){
		"a mild penalty":      func(m *model) { adding(m, m.maskOf(m.paddedKeys(), -3)) },
		"an infinite penalty": func(m *model) { adding(m, m.maskOf(m.paddedWindow(surveyedKeys), math.Inf(-1))) },
		"replaced scores": func(m *model) {
			m.attendThrough(surveyedKeys, func(scores string) string {
				return m.Op("Where", m.Op("Not", m.paddedWindow(surveyedKeys)), m.Scalar(f16, -65504), scores)
			})
		},
		"capped scores in float32": func(m *model) {
			m.attendThrough(surveyedKeys, func(scores string) string {
				capped := m.Op("Cast", m.Op("Mul", m.Op("Tanh", scores), m.Scalar(f16, 3)), attrs{"to": int(f32)})
				masked := m.Op("Add", capped, m.Op("Where", m.paddedKeys(), m.Scalar(f32, 0), m.Scalar(f32, -math.MaxFloat32)))
				return m.Op("Cast", masked, attrs{"to": int(f16)})
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			build(m)
			if !m.schedule().prints("surveyed(") || m.schedule(policy.SurveyMasks).prints("surveyed(") {
				t.Errorf("want a survey, unless it is disabled:\n%s", m.schedule().explanation)
			}
			slow(t)
			m.compare(m.load("sm_90a"), 1e-2, tensors{"padding": paddings(tensor.Bool, surveyedKeys)})
		})
	}
}

func TestAFinitePenaltyOnEveryKeyHidesNone(t *testing.T) {
	for _, arch := range []string{"sm_80", "sm_90a"} {
		t.Run(arch, func(t *testing.T) {
			slow(t)
			m := newModel(t)
			length := m.dim("length", 1, 300, 300)
			m.attendThrough(length, func(scores string) string { return m.Op("Add", scores, m.maskOf(m.paddedWindow(length), -65504)) })
			session := m.load(arch)
			for _, keys := range []int64{1, 257} {
				m.compare(session, 1e-2, tensors{"padding": paddings(tensor.Bool, keys)}, keys)
			}
		})
	}
}

func TestManyShortSequencesAreSurveyed(t *testing.T) {
	const keys = 128
	m := newModel(t)
	input := func(name string) string { return m.Input(name, f16, 4, 64, keys, 32) }
	padding := m.Op("Unsqueeze", m.Input("padding", tensor.Bool, 4, keys), m.Ints(1, 2))
	scores := m.Op("MatMul", input("q"), m.transpose(input("k"), 0, 1, 3, 2))
	m.Output("y", m.Op("MatMul", m.Op("Softmax", m.Op("Add", scores, m.maskOf(padding, -65504))), input("v")))
	if s := m.schedule(); !s.prints("surveyed(") || !s.prints("attention_wgmma_short") {
		t.Errorf("want a survey for the kernel of one step:\n%s", s.explanation)
	}
	slow(t)
	m.compare(m.load("sm_90a"), 1e-2, tensors{"padding": paddings(tensor.Bool, keys)})
}

func TestScoresCanOutweighAMildPenalty(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.attendThrough(surveyedKeys, func(scores string) string { return m.Op("Add", scores, m.maskOf(m.paddedKeys(), -10000)) })
	q, k := tensor.New(f16, 4, 2, surveyedKeys, 8), tensor.New(f16, 4, 2, surveyedKeys, 8)
	for i := range q.Len() {
		q.SetFloat(i, 40)
		if i/8%surveyedKeys == surveyedKeys-1 { // which most rows mask
			k.SetFloat(i, 40)
		}
	}
	m.compare(m.load("sm_90a"), 1e-2, tensors{"q": q, "k": k, "padding": paddings(tensor.Bool, surveyedKeys)})
}

// A tile that was read would turn the results into NaN, since 0 · NaN is that.
func TestTilesOfPaddingAreNotRead(t *testing.T) {
	slow(t)
	m := newModel(t)
	input := func(name string) string { return m.Input(name, f16, 1, 700, 16) }
	m.Output("y", m.Op("com.microsoft::MultiHeadAttention", input("q"), input("k"), input("v"), "", m.Input("length", tensor.Int32, 1), attrs{"num_heads": 2, "mask_filter_value": -65504.0}))
	ones := onnxtest.Tensor(f16, []int64{1, 700, 16}, slices.Repeat([]float64{1}, 700*16)...)
	values := onnxtest.Tensor(f16, ones.Shape, append(slices.Repeat([]float64{2}, 256*16), slices.Repeat([]float64{math.NaN()}, 444*16)...)...)
	got, err := m.load("sm_90a").Run(t.Context(), tensors{"q": ones, "k": ones, "v": values, "length": onnxtest.Tensor(tensor.Int32, []int64{1}, 50)})
	m.must(err)
	for i := range got["y"].Len() {
		if y := got["y"].Float(i); y != 2 {
			t.Fatalf("element %d is %v, want 2", i, y)
		}
	}
}

func TestLayersShareASurvey(t *testing.T) {
	m := newModel(t)
	x, mask := m.Input("x", f16, 4, 2, surveyedKeys, headSize), m.maskOf(m.paddedWindow(surveyedKeys), -65504)
	for range 3 {
		x = m.attend(x, x, x, mask, false)
	}
	m.Output("y", x)
	if s := m.schedule(); strings.Count(strings.Join(s.sources, ""), "-60000.0f") != 1 || strings.Count(s.explanation, "survey-masks") != 3 {
		t.Errorf("want one survey for three layers:\n%s", s.explanation)
	}
}

func TestAMaskOfEachGroupOfHeadsIsSurveyed(t *testing.T) {
	for sharers, want := range map[int64]bool{1: false, 2: true} {
		m := newModel(t)
		x, mask := m.Input("x", f16, 4, surveyedKeys, 8), m.Input("mask", f16, 4/sharers, 1, surveyedKeys, surveyedKeys)
		repeated := m.Op("Reshape", m.Op("Expand", mask, m.Ints(1, sharers, 1, 1)), m.Ints(4, surveyedKeys, surveyedKeys))
		m.Output("y", m.Op("MatMul", m.Op("Softmax", m.Op("Add", m.Op("MatMul", x, m.transpose(x, 0, 2, 1)), repeated)), x))
		if s := m.schedule(); s.prints("surveyed(") != want {
			t.Errorf("want a survey to be %t for %d heads to a mask:\n%s", want, sharers, s.explanation)
		}
		if want && !testing.Short() {
			// The first group sees the first keys, and the second the last.
			row := append(make([]float64, 135), slices.Repeat([]float64{-65504}, 135)...)
			first := slices.Repeat(row, surveyedKeys)
			slices.Reverse(row)
			given := onnxtest.Tensor(f16, []int64{2, 1, surveyedKeys, surveyedKeys}, append(first, slices.Repeat(row, surveyedKeys)...)...)
			m.compare(m.load("sm_90a"), 1e-2, tensors{"mask": given})
		}
	}
}
