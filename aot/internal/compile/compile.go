// Package compile turns a packed graph into plans and kernel images.
package compile

import (
	"context"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/cuda"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/memplan"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	machine "github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/userkernel"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/embed"
)

// Settings say what to compile for, and how.
type Settings struct {
	Name   string
	Archs  []embed.Arch
	Policy policy.Policy
	// Compiler may be nil, which leaves every image empty.
	Compiler *nvrtc.Compiler
	// Sites are those of the graph's calls to users' kernels.
	Sites []*userkernel.Site
	// Tuned, if set, is told of each kernel whose config the policy's Tuner chose.
	Tuned func(d policy.Decision, kernel string)
	// Progress, if set, is told how many images are to be compiled, and returns a function to call
	// after each.
	Progress func(images int) (step func())
}

// Compile returns a manifest without weights, samples or a list of files, and the kernels' sources
// and images by path. It does not change g, which has been through the passes.
func Compile(ctx context.Context, g *graph.Graph, s Settings) (m *plan.Manifest, files map[string][]byte, err error) {
	if refusal := graph.Catch(func() { m, files, err = compile(ctx, g, s) }); refusal != nil {
		return nil, nil, fmt.Errorf("%w; --disable %s,%s gives each node a kernel of its own", refusal, policy.Inline, policy.Fuse)
	}
	return m, files, err
}

func compile(ctx context.Context, g *graph.Graph, s Settings) (*plan.Manifest, map[string][]byte, error) {
	targets, err := scheduleEntries(g, s)
	if err != nil {
		return nil, nil, err
	}
	if targets, err = newKernelSet(s).build(ctx, targets); err != nil {
		return nil, nil, err
	}
	m := newManifest(g, targets[0].program, s)
	for _, t := range targets {
		m.addVariant(t)
	}
	return m.Manifest, m.files, nil
}

// A target is an architecture and what runs on it.
type target struct {
	entry    int
	arch     embed.Arch
	regime   *regime // nil for the typical sizes, and all that no regime takes
	program  *loop.Program
	arena    memplan.Arena
	launches []launch
}

// scheduleEntries returns the targets of each entry in turn.
func scheduleEntries(g *graph.Graph, s Settings) (all []*target, err error) {
	for i, name := range g.EntryNames() {
		own := s
		if dump := s.Policy.Dump; dump != nil && len(g.Entries) > 1 {
			own.Policy.Dump = func(stage, text string) { dump(stage+"-of-"+name, text) }
		}
		targets, err := scheduleAll(g.Entry(i), own)
		if err != nil {
			return nil, err
		}
		for _, t := range targets {
			t.entry, all = i, append(all, t)
		}
	}
	return all, nil
}

// scheduleAll gives all architectures one program, except those that have no kernel for attention.
func scheduleAll(g *graph.Graph, s Settings) ([]*target, error) {
	program, err := passes.Lower(g, machine.Lowering{Attention: true}, s.Policy)
	if err != nil {
		return nil, err
	}
	attends := slices.ContainsFunc(program.Kernels(), func(k loop.Kernel) bool { return loop.Is[loop.Attention](k[0]) })
	var targets []*target
	for _, arch := range s.Archs {
		t := &target{arch: arch, program: program}
		if lowering := machine.For(arch).Lowering(); attends && !lowering.Attention {
			s.Policy.Explainf(policy.Attention, "%v has no kernel for it, so what follows is scheduled again", arch)
			unfused := s.Policy
			if dump := unfused.Dump; dump != nil {
				unfused.Dump = func(name, text string) { dump(name+"-for-"+arch.String(), text) }
			}
			if t.program, err = passes.Lower(g, lowering, unfused); err != nil {
				return nil, err
			}
		}
		t.arena = memplan.Plan(t.program, s.Policy)
		// Elsewhere the cost model is too rough to be worth the build time.
		if cuda.HasTMA(arch) && s.Policy.Enabled(policy.ShapeRanges) {
			for _, r := range findRegimes(g, program) {
				targets = append(targets, &target{arch: arch, regime: r, program: program, arena: t.arena})
			}
		}
		targets = append(targets, t)
	}
	return targets, nil
}
