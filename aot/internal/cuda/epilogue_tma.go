package cuda

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A stagedOutput is an output of a product that TMA stores.
type stagedOutput struct {
	gemm.OutputBox
	descriptor *TensorMap
	name       string // of the box
}

// stageOutputs returns no outputs unless config stores by TMA and all of n's allow that. Either
// way, it explains what rules TMA out.
func (e *emitter) stageOutputs(n *loop.Nest, config gemm.Config) (gemm.Config, []stagedOutput) {
	if config.Template != gemm.WGMMA || !e.policy.Enabled(policy.TMA) {
		return config, nil
	}
	refuse := func(reason any) (gemm.Config, []stagedOutput) {
		e.explainf(policy.TMA, "stores from registers, since %v", reason)
		return config, nil
	}
	maps, outputs, err := describeOutputs(n)
	switch {
	case err != nil:
		return refuse(err)
	case config.Lanes < 2:
		return refuse("its epilogue cannot take pairs of columns")
	case !config.StoresByTMA():
		return refuse("its config does, though its outputs allow TMA")
	}
	config, boxes := config.Stage(outputs, int(n.ResultsPerPoint()))
	if boxes == nil {
		return refuse(fmt.Sprintf("its outputs do not fit the parts of %v", config))
	}
	var staged []stagedOutput
	for i, m := range maps {
		b, other := boxes[i], max(m.dimension(n.Axes[1]), m.dimension(n.Axes[2]))
		m.Box[0], m.Box[other], m.SwizzleBytes = b.Inner, b.Outer, b.SwizzleBytes
		staged = append(staged, stagedOutput{b, m, e.fresh("box")})
	}
	e.explainf(policy.TMA, "stores by TMA")
	return config, staged
}

// describeOutputs matches each of a product's stores to a descriptor, or says why one has none.
func describeOutputs(n *loop.Nest) (maps []*TensorMap, outputs []gemm.Output, err error) {
	for _, s := range n.Stores {
		if s.Buffer == nil {
			continue
		}
		refuse := func(reason string) error { return fmt.Errorf("%q %s", s.Buffer.Name, reason) }
		if dtype := s.Buffer.DType; !dtype.IsFloat() || dtype.Size() > 4 {
			return nil, nil, refuse("does not hold floats of up to 32 bits")
		}
		if s.Combine != "" || len(s.Checks) > 0 || !s.Mask.Always() || slices.Contains(n.Reads(), s.Buffer) {
			return nil, nil, refuse("is scattered to, updated, or takes only some of the results")
		}
		m, ok := describe(loop.Access{Buffer: s.Buffer, Index: s.Index}, n.Axes...)
		if !ok {
			return nil, nil, refuse("does not have lines of whole, aligned 16-byte vectors")
		}
		rows, columns := m.dimension(n.Axes[1]), m.dimension(n.Axes[2])
		if min(rows, columns) != 0 {
			return nil, nil, refuse("is not a matrix of several rows and columns, contiguous along either")
		}
		maps, outputs = append(maps, m), append(outputs, gemm.Output{DType: s.Buffer.DType, Transposed: rows == 0})
	}
	if len(maps) == 0 {
		return nil, nil, errors.New("it only checks its results")
	}
	return maps, outputs, nil
}

// storeByTMA prints an epilogue that puts its results into boxes, and the hook that sends those off.
func (s *scope) storeByTMA(n *loop.Nest, stores []loop.Store, accumulator tensor.DType, staged []stagedOutput, end string) {
	rest := staged
	s.boxes = make([]string, len(stores))
	for i, store := range stores {
		if store.Buffer != nil {
			s.boxes[i], rest = rest[0].name, rest[1:]
		}
	}
	s.nested("store_by_tma(", ")"+end, func() {
		s.epilogueHook(n, stores, accumulator, ", Place place", ",")
		var maps []string
		s.resultHook(n, ", u32 part", ",", func() {
			for _, o := range staged {
				s.linef("%s.write_back(part, %s);", o.name, s.coordinates(o.descriptor))
				maps = append(maps, s.tensorMap(o.descriptor))
			}
		})
		s.linef("%s", strings.Join(maps, ", "))
	})
}
