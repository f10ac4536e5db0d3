package tune

import (
	"fmt"
	"testing"
)

func TestRenamedConfigsAreFollowed(t *testing.T) {
	for _, c := range []struct{ kernel, stored, want string }{
		{"aotpack::gemm", "tf32x3_wgmma_128x128x32_stages4", "bf16x6_wgmma_128x128x32"},
		{"aotpack::gemm", "tf32x3_wgmma_128x96x32_stages5_cluster1x2", "bf16x6_wgmma_128x96x32_cluster1x2"},
		{"aotpack::gemm", "tf32x3_mma_64x64x32_stages4", "bf16x6_mma_64x64x32"},
		{"aotpack::attention", "tf32x3_mma_128x32", "bf16x6_mma_128x32"},
		{"aotpack::gemm", "wgmma_128x256x64_stages4", "wgmma_128x256x64_stages4"},
		{"mine", "tf32x3_mma_128x32", "tf32x3_mma_128x32"},
	} {
		f, err := Parse(fmt.Appendf(nil, "[[tuned]]\nkernel = %q\nconfig = %q\nmicroseconds = 2.5", c.kernel, c.stored))
		if err != nil {
			t.Fatal(err)
		}
		want := Record{Key: Key{Kernel: c.kernel}, Config: c.want, Microseconds: 2.5}
		if got, _ := f.Find(want.Key); got != want {
			t.Errorf("%s reads as %s, %+v", c.stored, got.Config, got.Microseconds)
		}
	}
}

func TestARecordOutlastsAChangeInItsEstimate(t *testing.T) {
	key := func(kernel string, rows, cost int) Key {
		return Key{Kernel: kernel, Shape: fmt.Sprintf("m=%d epilogue=%d paired", rows, cost)}
	}
	f := File{Records: []Record{
		{Key: key("aotpack::gemm", 8, 12), Config: "outdated"}, {Key: key("aotpack::gemm", 8, 12), Config: "GELU"},
		{Key: key("aotpack::gemm", 8, 1), Config: "bias"}, {Key: key("mine", 8, 1), Config: "mine"},
	}}
	for k, want := range map[Key]string{
		key("aotpack::gemm", 8, 10): "GELU", key("aotpack::gemm", 8, 1): "bias", key("aotpack::gemm", 9, 1): "", key("mine", 8, 2): "",
	} {
		if got, ok := f.Find(k); got.Config != want || ok != (want != "") {
			t.Errorf("%v finds %q, want %q", k, got.Config, want)
		}
	}
}
