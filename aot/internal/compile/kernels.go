package compile

import (
	"context"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/aotpack/aotpack/aot/internal/cuda"
	"github.com/aotpack/aotpack/aot/internal/cuda/include"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/schedule"
	"github.com/aotpack/aotpack/aot/internal/userkernel"
	"github.com/aotpack/aotpack/embed"
)

// MaxSourceBytes bounds a generated kernel, since NVRTC's time and memory grow faster than its input.
const MaxSourceBytes = 1 << 18

// A source is a kernel's file, which any number of launches and architectures may share.
type source struct {
	name, text string
	headers    map[string]string
	macros     []string
	images     map[embed.Arch]*nvrtc.Result
}

// A launch is one of the program's kernels, for one architecture.
type launch struct {
	schedule.Result
	file   *cuda.File
	params []cuda.Param
	nests  loop.Kernel
	source *source
	user   *userkernel.Launch // in place of a schedule, for a user's
}

type kernelSet struct {
	Settings
	sources map[string]*source // by text without a name
	names   map[string]bool

	userFiles  map[string][]byte
	explainers map[*loop.Nest]io.Writer
}

func newKernelSet(s Settings) *kernelSet {
	return &kernelSet{s, map[string]*source{}, map[string]bool{}, map[string][]byte{}, map[*loop.Nest]io.Writer{}}
}

// build gives the drafts their compiled launches, and returns those that are worth keeping.
func (k *kernelSet) build(ctx context.Context, drafts []*draft) (kept []*draft, err error) {
	// Regimes come last, so that the typical sizes' kernels get the plainest names.
	typicalFirst := slices.SortedStableFunc(slices.Values(drafts), func(a, b *draft) int { return len(a.suffix()) - len(b.suffix()) })
	for _, t := range typicalFirst {
		for _, nests := range t.program.Kernels() {
			l, err := k.newLaunch(ctx, t, nests, k.Policy)
			if err != nil {
				return nil, err
			}
			t.launches = append(t.launches, l)
		}
	}
	k.giveSources(typicalFirst)
	drafts = withoutRepeats(drafts)
	if err := k.compileMissing(ctx, drafts, k.Progress); err != nil {
		return nil, err
	}
	for _, t := range drafts {
		for i, l := range t.launches {
			if spilled := l.source.images[t.Arch].SpillBytes; spilled > 0 && l.user == nil {
				if t.launches[i], err = k.withoutSpills(ctx, t, l, spilled); err != nil {
					return nil, err
				}
			}
		}
	}
	k.giveSources(drafts)
	return drafts, k.compileMissing(ctx, drafts, nil)
}

// withoutSpills returns another form of a launch whose kernel spills, if there is one.
func (k *kernelSet) withoutSpills(ctx context.Context, t *draft, l launch, spilled int) (launch, error) {
	const cheapSpill = 32 // bytes that cost an epilogue less than a trip through shared memory
	if l.Hungry != "" && (l.Hungry != policy.Interleave || spilled > cheapSpill) {
		k.Policy.Explainf(l.Hungry, "%s: does without after all on %v, where it would spill %d bytes", l.source.name, t.Arch, spilled)
		return k.newLaunch(ctx, t, l.nests, k.Policy.Without(l.Hungry))
	} else if l.MinBlocks > 0 || l.Tuned != nil {
		return l, nil
	}
	// Left to itself, the assembler spills a few registers to fit one more block.
	l.MinBlocks = 1
	file, err := cuda.Print(l.Kernel)
	return launch{Result: l.Result, nests: l.nests, file: file}, err
}

// newLaunch schedules and prints one kernel.
func (k *kernelSet) newLaunch(ctx context.Context, t *draft, nests loop.Kernel, p policy.Policy) (launch, error) {
	if loop.Is[loop.Call](nests[0]) {
		return k.userLaunch(ctx, nests, t.Arch)
	}
	if p.Focus = t.focus; t.regime != nil {
		p.Tuner = nil // Tuning times the typical sizes only.
	}
	p.Explain = k.explainer(nests)
	scheduled, err := schedule.Kernel(t.program, nests, t.Target, p)
	if err != nil {
		return launch{}, err
	}
	file, err := cuda.Print(scheduled.Kernel)
	if err != nil {
		return launch{}, err
	}
	if len(file.Source("")) > MaxSourceBytes {
		graph.Failf("%s: the kernel has more than the limit of %d bytes of source", loop.Describe(t.program.Sources, nests.Origins()), MaxSourceBytes)
	}
	return launch{Result: scheduled, nests: nests, file: file}, nil
}

// giveSources finds or makes a source for each launch that has only been printed. A tuned kernel
// stays as it was timed.
func (k *kernelSet) giveSources(drafts []*draft) {
	var files []*cuda.File
	for _, t := range drafts {
		for _, l := range t.launches {
			if l.source == nil && l.Tuned == nil {
				files = append(files, l.file)
			}
		}
	}
	shareSources(files)
	for _, t := range drafts {
		for i, l := range t.launches {
			if l.source == nil {
				t.launches[i].source, t.launches[i].params = k.sourceOf(t, l), l.file.Params()
			}
		}
	}
}

func (k *kernelSet) sourceOf(t *draft, l launch) *source {
	// A cubin holds its kernel's name, so that of a tuned one must not depend on other architectures.
	suffix := ""
	if l.Tuned != nil {
		suffix = "_" + t.Arch.String()
	}
	key := l.file.Source(suffix)
	if k.sources[key] == nil {
		name := k.newName(t.program, l.nests, suffix)
		text := l.file.Source(name)
		k.sources[key] = &source{name, text, include.Closure(text), l.file.Macros(), map[embed.Arch]*nvrtc.Result{}}
	}
	k.noteTuned(l.Tuned, k.sources[key])
	return k.sources[key]
}

// compileMissing compiles, in parallel, the images that launches need and do not have yet.
func (k *kernelSet) compileMissing(ctx context.Context, drafts []*draft, progress func(int) func()) error {
	type job struct {
		nvrtc.Job
		result *nvrtc.Result
	}
	var jobs []job
	for _, t := range drafts {
		for _, l := range t.launches {
			if s, arch := l.source, t.Arch; s.images[arch] == nil {
				s.images[arch] = &nvrtc.Result{}
				jobs = append(jobs, job{nvrtc.Job{Name: s.name + ".cu", Source: s.text, Headers: s.headers, Arch: arch.String(), Options: append(k.options(), s.macros...), Minimal: true}, s.images[arch]})
			}
		}
	}
	if k.Compiler == nil {
		return nil
	}
	step := func() {}
	if progress != nil {
		step = progress(len(jobs))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, j := range jobs {
		group.Go(func() error {
			defer step()
			result, err := k.Compiler.Compile(ctx, j.Job)
			if err == nil {
				*j.result = *result
			}
			return err
		})
	}
	return group.Wait()
}

func (k *kernelSet) options() []string {
	if k.Policy.FastMath {
		return []string{"--prec-div=false", "--prec-sqrt=false"}
	}
	return nil
}
