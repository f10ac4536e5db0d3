package attention

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/tensor"
)

func inFloat32(k instance) instance {
	k.DType, k.SplitFloats = tensor.Float32, true
	return k
}

func TestFloat32Kernels(t *testing.T) {
	for i, k := range kinds {
		k := inFloat32(k)
		configs := Candidates(k.at(size{1, 1, 512, 512}), hopper)
		for j, c := range configs {
			if !*every && (j != i/2%len(configs) || testing.Short()) {
				continue
			}
			k.Config = c
			k.checkInParallel(t, i, ampere, k.sizes())
		}
	}
}

func TestEveryFloat32HeadFits(t *testing.T) {
	for head := 8; head <= 128; head += 8 {
		for value := 8; value <= 128; value += 8 {
			k := inFloat32(instance{Problem: Problem{HeadSize: head, ValueSize: value, ScoreLanes: 1}})
			if len(Candidates(k.at(size{1, 1, 512, 512}), ampere)) == 0 {
				t.Errorf("sizes %d and %d have no config", head, value)
			}
		}
	}
}

// unfused returns a row of one head's output as ordinary cores have it, which add terms in order.
func (k instance) unfused(o operands, query int) []float64 {
	fma := func(a, b, sum float64) float64 { return float64(float32(a*b + sum)) }
	scores, out := make([]float64, o[1].Shape[1]), make([]float64, k.ValueSize)
	for key := range scores {
		for d := range k.HeadSize {
			scores[key] = fma(o[0].Float(query*k.HeadSize+d), o[1].Float(key*k.HeadSize+d), scores[key])
		}
		scores[key] = fma(scores[key], float64(k.Scale()), 0)
	}
	top, total := slices.Max(scores), 0.0
	for key, score := range scores {
		scores[key] = fma(math.Exp(fma(score, 1, -top)), 1, 0)
		total = fma(scores[key], 1, total)
	}
	for key, score := range scores {
		for d := range out {
			out[d] = fma(fma(score, 1/total, 0), o[2].Float(key*k.ValueSize+d), out[d])
		}
	}
	return out
}

// The root mean square of the error may be twice that of an unfused attention.
func TestFloat32IsAsAccurateFused(t *testing.T) {
	scale := func(x *tensor.Tensor, power int) {
		for i := range x.Len() {
			x.SetFloat(i, math.Ldexp(x.Float(i), power))
		}
	}
	k := inFloat32(instance{Problem: Problem{HeadSize: 64, ValueSize: 64, MaxLanes: 4, Group: 1}})
	k.Config = Candidates(k.at(size{32, 12, 128, 128}), hopper)[0]
	p, inputs, given := k.plan(t), map[string]*tensor.Tensor{}, map[string]operands{}
	sizes := map[string]size{}
	for i, c := range []struct {
		name  string
		keys  int64
		spoil func(q, k, v *tensor.Tensor)
	}{
		{"few keys", 20, func(_, _, _ *tensor.Tensor) {}},
		{"many keys", 1000, func(_, _, _ *tensor.Tensor) {}},
		{"even weights", 1000, func(q, _, _ *tensor.Tensor) { scale(q, -8) }},
		{"sharp weights", 100, func(q, _, _ *tensor.Tensor) { scale(q, 4) }},
		{"huge scores", 100, func(q, _, _ *tensor.Tensor) { scale(q, 40) }},
		{"subnormal queries", 100, func(q, k, _ *tensor.Tensor) { scale(q, -127); scale(k, 124) }},
		{"subnormal values", 100, func(_, _, v *tensor.Tensor) { scale(v, -128) }},
		{"huge values", 100, func(_, _, v *tensor.Tensor) { scale(v, 110) }},
		{"NaN and infinity", 100, func(q, k, v *tensor.Tensor) {
			q.SetFloat(70, math.NaN())
			k.SetFloat(200, math.Inf(-1))
			v.SetFloat(3000, math.Inf(1))
			v.SetFloat(4001, math.NaN())
		}},
	} {
		s := size{1, 1, 24 + int64(i), c.keys}
		o := k.randomOperands(s)
		c.spoil(o[0], o[1], o[2])
		given[c.name], sizes[c.name] = o, s
		p.Launch(k.launch(p, s, o, inputs, 1))
	}
	outputs, err := p.Session(t, hopper.String()).Run(t.Context(), inputs)
	if err != nil {
		t.Fatal(err)
	}
	for name, s := range sizes {
		var fused, unfused, magnitude float64
		for query := range int(s.Queries) {
			ordinary := k.unfused(given[name], query)
			for d, want := range k.reference(s, given[name], 0, 0, int64(query)) {
				got := outputs[s.String()].Float(query*k.ValueSize + d)
				if !math.IsNaN(want) && !math.IsInf(want, 0) {
					fused, unfused, magnitude = math.Hypot(fused, got-want), math.Hypot(unfused, ordinary[d]-want), math.Hypot(magnitude, want)
				} else if fmt.Sprint(got) != fmt.Sprint(ordinary[d]) {
					t.Fatalf("%s: element %d of query %d is %v, want %v", name, d, query, got, ordinary[d])
				}
			}
		}
		report := t.Logf
		if holds := fused <= 2*unfused; !holds {
			report = t.Errorf
		}
		report("%s: an error of %.3g, and of %.3g unfused", name, fused/magnitude, unfused/magnitude)
	}
}
