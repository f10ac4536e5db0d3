package tensor

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestSetFloatRounds(t *testing.T) {
	for _, c := range []struct {
		dtype    DType
		in, want float64
	}{
		{Float16, 2049, 2048}, {Float16, 2051, 2052}, {Float16, 65520, math.Inf(1)}, {Float16, 0x1p-24, 0x1p-24},
		{BFloat16, 257, 256}, {BFloat16, 259, 260}, {BFloat16, math.MaxFloat32, math.Inf(1)},
		{Float32, 1<<24 + 1, 1 << 24}, {Float64, 0.1, 0.1},
		{Int8, -2.9, -2}, {Uint8, 255, 255}, {Int16, -300, -300}, {Uint32, 1 << 31, 1 << 31}, {Uint64, 1 << 63, 1 << 63},
		{Bool, 0.5, 1}, {Bool, math.Copysign(0, -1), 0}, {Bool, math.NaN(), 1},
	} {
		x := New(c.dtype, 3)
		if x.SetFloat(1, c.in); x.Float(1) != c.want || x.Float(0) != 0 || x.Float(2) != 0 {
			t.Errorf("%v as %v is %v, want %v", c.in, c.dtype, x.Float(1), c.want)
		}
	}
	for _, dtype := range []DType{Float16, BFloat16} {
		x := New(dtype)
		if x.SetFloat(0, math.NaN()); !math.IsNaN(x.Float(0)) {
			t.Errorf("NaN as %v is %v", dtype, x.Float(0))
		}
	}
}

func TestSetIntWraps(t *testing.T) {
	for dtype, want := range map[DType]int64{Int8: -1, Uint8: 255, Uint16: 65535, Int32: -1, Int64: math.MaxInt64, Bool: 1} {
		x := New(dtype)
		if x.SetInt(0, math.MaxInt64); x.Int(0) != want {
			t.Errorf("got %d as %v, want %d", x.Int(0), dtype, want)
		}
	}
}

func TestByteSize(t *testing.T) {
	if size, err := ByteSize(Float16, []int64{3, 1 << 32}); size != 6<<32 || err != nil {
		t.Errorf("got %d, %v", size, err)
	}
	for _, shape := range [][]int64{{-1}, {0, -1}, {1 << 62}, {1 << 32, 1 << 32}} {
		if _, err := ByteSize(Float16, shape); err == nil {
			t.Errorf("%v was accepted", shape)
		}
	}
	if _, err := ByteSize(8, nil); err == nil {
		t.Error("strings were accepted")
	}
}

func roundTrip[T Element](t *testing.T, dtype DType, values ...T) {
	t.Helper()
	x, err := Of(values, 1, int64(len(values)))
	if err != nil || x.DType != dtype {
		t.Fatalf("got %v, %v, want %v", x, err, dtype)
	}
	if got, err := Values[T](x); err != nil || !slices.Equal(got, values) {
		t.Errorf("got %v, %v, want %v", got, err, values)
	}
}

func TestTyped(t *testing.T) {
	roundTrip[float32](t, Float32, 1.5, -2)
	roundTrip[float32](t, Float32)
	roundTrip(t, Float64, 0.1)
	roundTrip[int8](t, Int8, -1)
	roundTrip[int16](t, Int16, -1)
	roundTrip[int32](t, Int32, -1)
	roundTrip[int64](t, Int64, math.MinInt64)
	roundTrip[uint8](t, Uint8, 1)
	roundTrip[uint16](t, Uint16, 1)
	roundTrip[uint32](t, Uint32, 1)
	roundTrip[uint64](t, Uint64, math.MaxUint64)
	roundTrip(t, Bool, true, false)
	if _, err := Of([]int32{1, 2, 3}, 2); err == nil {
		t.Error("three values filled a shape of two")
	}
	if _, err := Values[int32](New(Float32, 1)); err == nil {
		t.Error("floats were read as integers")
	}
}

func TestCompare(t *testing.T) {
	ones := slices.Repeat([]float64{1}, 10_000)
	nan, inf := math.NaN(), math.Inf(1)
	for name, c := range map[string]struct {
		got, want []float64
		tolerance float64
		ok        bool
	}{
		"within":                 {[]float64{1.009}, []float64{1}, 1e-2, true},
		"beyond":                 {[]float64{1.011}, []float64{1}, 1e-2, false},
		"one outlier among many": {append([]float64{1.05}, ones[1:]...), ones, 1e-2, false},
		"nearly zero":            {[]float64{1e-8}, []float64{0}, 1e-4, true},
		"exact":                  {[]float64{1e-8}, []float64{0}, 0, false},
		"expected specials":      {[]float64{nan, inf}, []float64{nan, inf}, 0, true},
		"unexpected NaN":         {[]float64{nan}, []float64{1}, 1, false},
		"other infinity":         {[]float64{-inf}, []float64{inf}, 1, false},
		"huge":                   {[]float64{2e300}, []float64{1e300}, 1e-2, false},
		"empty":                  {nil, nil, 0, true},
	} {
		got, _ := Of(c.got, int64(len(c.got)))
		want, _ := Of(c.want, int64(len(c.want)))
		if d, err := Compare(got, want, c.tolerance); err != nil || d.OK != c.ok {
			t.Errorf("%s: got %+v, %v", name, d, err)
		}
	}
	a, _ := Of([]int64{1 << 60})
	b, _ := Of([]int64{1<<60 + 1})
	if d, _ := Compare(a, b, 1); d.OK || d.String() != "1 element differs" {
		t.Errorf("integers that one float64 stands for gave %+v", d)
	}
	if _, err := Compare(New(Int64, 1), a, 1); err == nil {
		t.Error("a vector was compared with a scalar")
	}
}

func TestImpossibleTensorsGiveErrors(t *testing.T) {
	sound := New(Float32, 1)
	for want, bad := range map[string]*Tensor{
		"nil":           nil,
		"negative size": New(Float32, 2, -1),
		"too large":     New(Float32, 1<<40, 1<<40),
		"but has 0":     New(Float32, 1<<55),
		"dtype(99)":     New(99, 1),
		"dtype(0)":      {},
		"but has 3":     {Float32, []int64{1}, make([]byte, 3)},
	} {
		_, values := Values[float32](bad)
		_, asGot := Compare(bad, sound, 0)
		_, asWant := Compare(sound, bad, 0)
		for _, err := range []error{bad.Check(), values, asGot, asWant} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", bad.String(), err, want)
			}
		}
		if bad.Len() != 0 {
			t.Errorf("%v has %d elements", bad, bad.Len())
		}
	}
}
