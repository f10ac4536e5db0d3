package report

// A unit is a part of a GPU that has a peak rate.
type unit string

const (
	memory     unit = "memory"
	scalar32   unit = "FP32"
	tensorTF32 unit = "TF32"
	// tensorBF16x6 multiplies float32 as six bfloat16 products.
	tensorBF16x6 unit = "BF16×6"
	tensor16     unit = "16-bit"
	tensor8      unit = "FP8"
	// otherUnit does the products of integers, of float64 and of kernels whose source is missing.
	otherUnit unit = "other"
)

const giga, tera = 1e9, 1e12

// publishedPeaks holds bytes or dense FLOP a second, by the driver's name for the device. A name
// must match whole, so a MIG slice or a sibling with other clocks gets no roof that it lacks.
//
// The figures are those of NVIDIA's data sheets, halved where a sheet counts sparsity, as collected in
//   - glennklockwood.com/garden/processors/h100, for the arithmetic of the H100 SXM and the H200;
//   - github.com/astroC86/gpu-datasheet, for their bandwidth and, as an eighth of a DGX, the B200;
//   - github.com/winston-zhang-orz/gpu-specs, for the rest.
var publishedPeaks = map[string]map[unit]float64{
	"Tesla T4":              {memory: 300 * giga, scalar32: 8.1 * tera, tensor16: 65 * tera},
	"NVIDIA A10":            {memory: 600 * giga, scalar32: 31.2 * tera, tensorTF32: 62.5 * tera, tensor16: 125 * tera},
	"NVIDIA A100-PCIE-40GB": a100(1555 * giga),
	"NVIDIA A100 80GB PCIe": a100(1935 * giga),
	"NVIDIA A100-SXM4-40GB": a100(1555 * giga),
	"NVIDIA A100-SXM4-80GB": a100(2039 * giga),
	"NVIDIA L4":             {memory: 300 * giga, scalar32: 30.3 * tera, tensorTF32: 60 * tera, tensor16: 121 * tera, tensor8: 242 * tera},
	"NVIDIA L40S":           {memory: 864 * giga, scalar32: 91.6 * tera, tensorTF32: 183 * tera, tensor16: 362 * tera, tensor8: 733 * tera},
	"NVIDIA H100 PCIe":      {memory: 2048 * giga, scalar32: 51.2 * tera, tensorTF32: 378 * tera, tensor16: 756 * tera, tensor8: 1513 * tera},
	"NVIDIA H100 80GB HBM3": hopperSXM(3350 * giga),
	"NVIDIA H200":           hopperSXM(4800 * giga),
	"NVIDIA B200":           {memory: 8000 * giga, tensor16: 2250 * tera, tensor8: 4500 * tera},
}

// publishedPeak returns that of a device's unit, if it is known.
func publishedPeak(device string, u unit) (peak float64, ok bool) {
	if u == tensorBF16x6 {
		peak, ok = publishedPeaks[device][tensor16]
		return peak / 6, ok
	}
	peak, ok = publishedPeaks[device][u]
	return peak, ok
}

func a100(bandwidth float64) map[unit]float64 {
	return map[unit]float64{memory: bandwidth, scalar32: 19.5 * tera, tensorTF32: 156 * tera, tensor16: 312 * tera}
}

func hopperSXM(bandwidth float64) map[unit]float64 {
	return map[unit]float64{memory: bandwidth, scalar32: 66.9 * tera, tensorTF32: 494.7 * tera, tensor16: 989.4 * tera, tensor8: 1978.9 * tera}
}
