package runtime_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

func numbers[T int | int64](list string) (values []T) {
	for word := range strings.SplitSeq(list, ",") {
		if word != "-" {
			values = append(values, T(must(strconv.ParseInt(word, 10, 64))))
		}
	}
	return values
}

func TestTMARules(t *testing.T) {
	model := lookup{}.plan().Load(t, "sm_90a")
	base := must(model.NewBuffer(tensor.Uint8, 1<<20)).Tensor().Address
	for line := range strings.Lines(string(must(testdata.ReadFile("testdata/tma_rules.tsv")))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		row := strings.Split(strings.TrimSpace(line), "\t")
		number := func(column int) int { return numbers[int](row[column])[0] }
		t.Run(row[0], func(t *testing.T) {
			var d runtime.TMADescriptor
			err := model.InitTMADescriptor(&d, base+uint64(number(2)), runtime.TMALayout{
				DType: tensor.DType(number(1)), Dims: numbers[int64](row[3]), Strides: numbers[int64](row[4]),
				Box: numbers[int](row[5]), ElementStrides: numbers[int](row[6]),
				InterleaveBytes: number(7), SwizzleBytes: number(8), L2PromotionBytes: number(9), FillNaN: number(10) == 1,
			})
			if want := row[11]; want != "ok" {
				wantError(t, err, runtime.ErrInvalidInput, want)
			} else if err != nil || d == (runtime.TMADescriptor{}) {
				t.Errorf("got no descriptor: %v", err)
			}
		})
	}

	var short, general runtime.TMADescriptor
	noError(t, model.Init1DTMADescriptor(&short, base, tensor.Float32, 1000, 64))
	noError(t, model.InitTMADescriptor(&general, base, runtime.TMALayout{DType: tensor.Float32, Dims: []int64{1000}, Box: []int{64}}))
	if short != general {
		t.Error("Init1DTMADescriptor made another descriptor")
	}
	noError(t, model.Init2DTMADescriptor(&short, base, tensor.Float16, 100, 256, 16, 64, 128))
	noError(t, model.InitTMADescriptor(&general, base, runtime.TMALayout{
		DType: tensor.Float16, Dims: []int64{256, 100}, Strides: []int64{512}, Box: []int{64, 16}, SwizzleBytes: 128, L2PromotionBytes: 128,
	}))
	if short != general {
		t.Error("Init2DTMADescriptor made another descriptor")
	}
}

func TestTMANeedsHopper(t *testing.T) {
	model := must(open(t, lookup{}.plan().Write(t, "sm_80")).Load(t.Context(), "sim:sm_80"))
	wantError(t, model.Init1DTMADescriptor(new(runtime.TMADescriptor), 4096, tensor.Float32, 64, 64), runtime.ErrArchitecture, "9.0")
	noError(t, model.Close())
}

// The simulator's driver sets the bit in every map.
func TestSmallTensorMapsLoseBit85OnBlackwell(t *testing.T) {
	for arch, want := range map[string][3]byte{"sm_90a": {1, 1, 1}, "sm_100": {0, 0, 1}, "sm_120": {0, 0, 1}} {
		model := must(open(t, lookup{}.plan().Write(t, arch)).Load(t.Context(), "sim:"+arch))
		var got [3]byte
		for i, rows := range []int64{1, 128, 129} {
			var d runtime.TMADescriptor
			noError(t, model.InitTMADescriptor(&d, 4096, runtime.TMALayout{DType: tensor.Uint8, Dims: []int64{16, rows}, Strides: []int64{1024}, Box: []int{16, 1}}))
			got[i] = d[10] >> 5 & 1
		}
		if noError(t, model.Close()); got != want {
			t.Errorf("%s: the bits are %v, want %v", arch, got, want)
		}
	}
}
