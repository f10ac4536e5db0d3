// Package schedule decides how a launch's nests run on a target: the template or the spread over
// threads, tiles, lanes, the width of indices, and which cheaper functions will do.
package schedule

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/internal/template/attention"
	"github.com/aotpack/aotpack/aot/internal/template/gemm"
	"github.com/aotpack/aotpack/aot/internal/template/rows"
)

// family returns the templates that serve a kind of nest, or nil if its loops are generated.
func family(kind loop.Kind) template.Family {
	switch kind.(type) {
	case loop.Contraction:
		return gemm.Schedule
	case loop.Attention:
		return attention.Schedule
	case loop.Scan:
		return rows.Scan
	case loop.Sort:
		return rows.Sort
	case loop.Suppress:
		return rows.Suppress
	case loop.SampleRuns:
		return rows.SampleRuns
	case loop.Sample:
		return rows.Sample
	}
	return nil
}

// A Result is a kernel, with what its caller must know of how it was chosen.
type Result struct {
	*kernel.Kernel
	// Hungry is a pass without which it would need fewer registers, if there is one.
	Hungry policy.Pass
	// Tuned is set if tuning chose its config.
	Tuned *policy.Decision
}

type scheduler struct {
	template.Context
	kernel    *kernel.Kernel
	alone     bool  // the nest may choose the size of its blocks
	laneLimit int64 // for the nest's vectors
}

// Kernel schedules one of program's kernels.
func Kernel(program *loop.Program, nests loop.Kernel, t target.Target, p policy.Policy) (Result, error) {
	k := &kernel.Kernel{Block: kernel.Block{Threads: kernel.BlockThreads, Cluster: 1}, Approximate: p.FastMath}
	s := &scheduler{Context: template.Context{Pool: program.Pool, Target: t, Policy: p}, kernel: k, alone: len(nests) == 1}
	s.Prologue, s.InTeam = s.prologue, s.inTeam
	for _, n := range nests {
		s.Subject = loop.Describe(program.Sources, n.Origins)
		part := s.nest(n)
		if err := s.checkSizes(part.Body); err != nil {
			return Result{}, fmt.Errorf("%s: %w", s.Subject, err)
		}
		k.Parts = append(k.Parts, part)
	}
	k.WideIndices = !s.keepNarrow(k.Indices())
	return Result{k, s.Hungry, s.Tuned}, nil
}

func (s *scheduler) nest(n *loop.Nest) (part kernel.Part) {
	s.laneLimit = kernel.MaxLanes
	if runs := s.inRuns(n); runs != nil {
		n, s.laneLimit = runs, windowLanes(runs)
	}
	n = s.withFloat8(s.withQuickQuantization(s.withQuickActivations(n)))
	switch templates := family(n.Kind); {
	case templates != nil:
		part, s.kernel.Block = templates(&s.Context, n)
		return part
	case loop.Is[loop.Reduction](n):
		return s.reduction(n)
	}
	return s.pointwise(n)
}

// useShared notes what a part needs of shared memory. No block runs two parts.
func (s *scheduler) useShared(bytes int) { s.kernel.SharedBytes = max(s.kernel.SharedBytes, bytes) }
