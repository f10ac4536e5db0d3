package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTheLargerOfCrowdedLaunchesTakesOverHalfAMultiprocessor(t *testing.T) {
	slow(t)
	m := newModel(t)
	x, depth := m.Input("x", f16, 128, 64), int64(64)
	for _, width := range []int64{768, 768, 1024, 128, 128} { // 96, 96, 128, 16 and 16 blocks
		x, depth = m.Op("Tanh", m.Op("MatMul", x, m.weight(f16, depth, width))), width
	}
	m.Output("y", x)
	m.prefer(func(config string) bool { return config == "wgmma_64x16x64_stages10_half" })
	m.load("sm_90a")
	entry := m.manifest().Main()
	values := entry.Evaluate(nil, 132)
	var overHalf []bool
	for _, l := range entry.Variants[0].Launches() {
		overHalf = append(overHalf, values[l.SharedBytes] > 113<<10)
	}
	if !slices.Equal(overHalf, []bool{false, false, true, false, false}) {
		t.Errorf("those that do are %v", overHalf)
	}
}

func TestAnEpilogueThatWouldSpillIsNotInterleaved(t *testing.T) {
	slow(t)
	m := newModel(t)
	y := m.Op("Cast", m.Op("MatMul", m.Input("x", f16, 6300, 64), m.weight(f16, 64, 768)), attrs{"to": f32})
	for i := range 6 {
		y = m.Op("Add", m.Op("Mul", y, m.Input(fmt.Sprint("factor", i), f32, 6300, 768)), m.weight(f32, 768))
	}
	m.Output("y", m.Op("Cast", y, attrs{"to": f16}))
	explanation := m.prefer(func(config string) bool { return strings.HasPrefix(config, "wgmma_192x192x") })
	if m.load("sm_90a"); !strings.Contains(explanation.String(), "interleave: ") {
		t.Errorf("it did not fall back:\n%s", explanation)
	}
}
