package attention

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
)

var every = flag.Bool("every", false, "test every configuration for every kind of problem, and not a few")

// kinds have between them every kind of hook, and every way of padding a head.
var kinds = []instance{
	{Problem: Problem{DType: tensor.Float16, HeadSize: 64, ValueSize: 64, MaxLanes: 8, ScoreLanes: 2, Causal: true, Group: 2}},
	{Problem: Problem{DType: tensor.Float16, HeadSize: 64, ValueSize: 64, MaxLanes: 8, Group: 1}},
	{Problem: Problem{DType: tensor.BFloat16, HeadSize: 128, ValueSize: 128, MaxLanes: 8, Causal: true, ZeroMaskedRows: true, Group: 1}},
	{Problem: Problem{DType: tensor.Float16, HeadSize: 80, ValueSize: 72, MaxLanes: 4, ScoreLanes: 1, ZeroMaskedRows: true, Group: 1}},
	{Problem: Problem{DType: tensor.Float16, HeadSize: 40, ValueSize: 24, MaxLanes: 1, Causal: true, Group: 2}, Window: 70},
	{Problem: Problem{DType: tensor.BFloat16, HeadSize: 32, ValueSize: 120, MaxLanes: 2, ScoreLanes: 2, Group: 1}, BiasByKey: true},
}

// rarerTiles are the configs for wide heads, and those that are fitted to a number of keys.
var rarerTiles = []struct {
	instance
	keys   int64
	config string
}{
	{instance{Problem: Problem{DType: tensor.BFloat16, HeadSize: 256, ValueSize: 256, Causal: true}, Window: 100}, 1, "wgmma_128x80_persistent"},
	{instance{Problem: Problem{DType: tensor.Float16, HeadSize: 256, ValueSize: 256, ScoreLanes: 2}}, 1, "wgmma_128x64_persistent"},
	{instance{Problem: Problem{DType: tensor.Float16, HeadSize: 192, ValueSize: 128, Causal: true}}, 1, "wgmma_128x128_persistent"},
	{instance{Problem: Problem{DType: tensor.Float16, HeadSize: 160, ValueSize: 160, ScoreLanes: 1}}, 1, "wgmma_128x96"},
	{instance{Problem: Problem{DType: tensor.Float16, HeadSize: 256, ValueSize: 200, ScoreLanes: 2, Causal: true}}, 1, "mma_64x32"},
	{instance{Problem: Problem{DType: tensor.Float16, HeadSize: 64, ValueSize: 64}}, 197, "wgmma_128x208_persistent"},
	{instance{Problem: Problem{DType: tensor.Float16, HeadSize: 80, ValueSize: 80, Causal: true}}, 257, "wgmma_128x144_persistent"},
}

// sizes are ragged: tiny, with many heads, deeper than the rings, and so few keys that
// causal queries see none.
func (k instance) sizes() []size {
	queries, keys := int64(k.Config.common().tileQueries), int64(k.Config.common().tileKeys)
	stages := 1
	if c, ok := k.Config.(wgmma); ok {
		stages = c.stages
	}
	sizes := []size{{1, 2, 1, 1}, {5, 2, 9, keys + 3}, {1, 2, 21, keys*int64(stages+1) + 9}, {1, 2, 2*queries + 5, keys - 7}, {1, 2, queries, 2 * keys}}
	if !k.TMA() {
		sizes = append(sizes, size{1, 2, 3, 0})
	}
	for i := range sizes {
		sizes[i].Keys += sizes[i].Keys % int64(max(k.ScoreLanes, 1))
	}
	return sizes
}

// plantMasks gives the first rows of a bias the masks that exported models have.
func plantMasks(bias *tensor.Tensor) {
	rows, keys := int(bias.Shape[0]*bias.Shape[1]), int(bias.Shape[2])
	for row, mask := range []struct {
		value      float64
		begin, end int
	}{
		{math.Inf(-1), 0, keys - 2}, {math.Inf(-1), 0, keys}, {-math.MaxFloat32, 0, keys}, {-math.MaxFloat32, 0, keys - 2},
		{-1e12, 0, keys}, {-math.MaxFloat32, keys / 3, keys}, {math.NaN(), keys / 2, keys/2 + 1},
	} {
		for key := mask.begin; key < min(mask.end, keys) && row < rows; key++ {
			bias.SetFloat(row*keys+key, mask.value)
		}
	}
}

// check runs the kernel at each of sizes, on so few blocks that each has several tiles.
func (k instance) check(t *testing.T, arch target.Target, sizes []size) {
	const sms = 2
	p, inputs, given := k.plan(t), map[string]*tensor.Tensor{}, map[size]operands{}
	for _, s := range sizes {
		given[s] = k.randomOperands(s)
		plantMasks(given[s][3])
		launch := k.launch(p, s, given[s], inputs, sms)
		if k.GuessableRange {
			launch.Args[4] = copyLate(p, s, launch.Args[4])
		}
		p.Launch(launch)
	}
	m, _ := p.Compile(t, arch.String())
	image := m.Kernels[0].Images[0]
	if image.SpillBytes > 0 {
		t.Errorf("it spills %d bytes", image.SpillBytes)
	}
	// The consumers would wait for ever for registers that the block was never given.
	if share := 65536 / k.Config.common().Threads / k.Config.common().MinBlocks &^ 7; k.Config.Function() == "attention_wgmma" && int(image.Registers) != share {
		t.Fatalf("it starts with %d registers, and not %d", image.Registers, share)
	}
	outputs, err := p.Session(t, arch.String()).Run(t.Context(), inputs)
	if err != nil {
		t.Fatal(err)
	}
	for s, o := range given {
		k.compare(t, s, o, outputs[s.String()], 1)
	}
}

// checkInParallel runs check in a subtest that is named for the kind's index and the config.
func (k instance) checkInParallel(t *testing.T, kind int, arch target.Target, sizes []size) {
	t.Run(fmt.Sprint(kind, "/", k.Config), func(t *testing.T) {
		t.Parallel()
		k.check(t, arch, sizes)
	})
}

func TestRarerTiles(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	plantest.New("idle").Load(t, hopper.String())
	for i, c := range rarerTiles {
		k := c.instance
		k.Group, k.MaxLanes = 2, 8
		configs := Candidates(k.at(size{1, 1, 2, c.keys}), hopper)
		place := slices.IndexFunc(configs, func(config Config) bool { return config.String() == c.config })
		if place < 0 {
			t.Fatalf("%s is not among %v", c.config, configs)
		}
		k.Config = configs[place]
		k.checkInParallel(t, i, hopper, k.sizes()[1:4])
	}
}

func TestKernels(t *testing.T) {
	plantest.New("idle").Load(t, hopper.String()) // keeps a GPU's context alive from one kernel to the next
	for i, k := range kinds {
		p := k.at(size{1, 1, 1, 1})
		for arch, configs := range map[target.Target][]Config{ampere: mmaConfigs(p, ampere), hopper: wgmmaConfigs(p, hopper)} {
			for j, c := range configs {
				// The kinds take configurations from one end of the list to the other.
				if !*every && (j != (len(configs)-1)*i/(len(kinds)-1) || testing.Short() && i > 0) {
					continue
				}
				k.Config = c
				k.checkInParallel(t, i, arch, k.sizes())
			}
		}
	}
}

// TestKernelsForFewKeys gives each kind another number of keys, and one of its configurations.
func TestKernelsForFewKeys(t *testing.T) {
	plantest.New("idle").Load(t, hopper.String())
	for i, k := range kinds {
		keys := []int64{128, 197, 64, 100, 150, 26}[i]
		p := k.at(size{1, 1, 300, keys})
		for arch, configs := range map[target.Target][]Config{ampere: spreadConfigs(p, ampere), hopper: shortConfigs(p, hopper)} {
			for j, c := range configs {
				if !*every && (j != (len(configs)-1)*(len(kinds)-1-i)/(len(kinds)-1) || testing.Short() && i > 0) {
					continue
				}
				k.Config = c
				sizes := []size{{1, 2, 1, 2}, {3, 2, 21, keys}, {1, 2, int64(c.common().tileQueries) + 70, keys - 20}}
				if !k.TMA() {
					sizes = append(sizes, size{1, 2, 3, 0}, size{1, 2, 16, 320})
				}
				k.checkInParallel(t, i, arch, sizes)
			}
		}
	}
}
