package gemm

import (
	"strings"

	"github.com/aotpack/aotpack/aot/internal/target"
)

// The main loops, as their configs' names start.
const SIMT, MMA, TMAMMA, WGMMA, TCGEN05 = "simt", "mma", "tma_mma", "wgmma", "tcgen05"
const BF16x6MMA, BF16x6WGMMA = "bf16x6_mma", "bf16x6_wgmma"

// A specimen is a config of any main loop, laid open. One without clusters or turns has 1 for each.
type specimen struct {
	Config
	tiles
	wgmmaShape
	Template string
}

func newSpecimen(c Config) specimen {
	s := specimen{c, c.common(), wgmmaShape{teams: 1, clusterM: 1, clusterN: 1, splits: 1}, strings.TrimPrefix(c.Function(), "gemm_")}
	if w, ok := c.(bf16x6WGMMA); ok {
		c = w.wgmma
	}
	if w := layoutOf(c); w != (wgmma{}) {
		s.wgmmaShape = w.wgmmaShape
	}
	return s
}

func specimensOf[C Config](configs []C) (all []specimen) {
	for _, c := range configs {
		all = append(all, newSpecimen(c))
	}
	return all
}

func specimens(p Problem, t target.Target) []specimen { return specimensOf(Candidates(p, t)) }

func (s specimen) wgmma() wgmma { return layoutOf(s.Config) }

func (s specimen) StoresByTMA() bool { return s.wgmma().StoresByTMA() }

func (s specimen) Twins() []specimen { return specimensOf(twinsOf(s.Config)) }

func (s specimen) Stage(outputs []Output, group int) (specimen, []OutputBox) {
	if !s.StoresByTMA() {
		return s, nil
	}
	staged, boxes := s.wgmma().Stage(outputs, group)
	return newSpecimen(withLayout(s.Config, staged)), boxes
}
