package tuning

import (
	"context"
	"os"
	"path/filepath"

	"github.com/aotpack/aotpack/aot/internal/compile"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/tune"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
	"github.com/aotpack/aotpack/embed"
)

// A Request asks for a graph's kernels to be timed on one device.
type Request struct {
	// Job says where and how to time. Measure supplies its Choices, Base and Compile.
	tune.Job
	// Arch is the one of the settings' architectures that the device runs.
	Arch string
	// BuildBase writes the model's untuned package for Arch, with its samples, to dir.
	BuildBase func(dir string) error
}

// Measure returns the best config of each kernel that has several.
func Measure(ctx context.Context, g *graph.Graph, s compile.Settings, r Request) ([]tune.Record, error) {
	arch, err := embed.ParseArch(r.Arch)
	if err != nil {
		return nil, err
	}
	s.Archs, s.Policy.Explain, s.Policy.Dump = []embed.Arch{arch}, nil, nil
	build := func(ctx context.Context, picks tune.Picks) (*tune.Compiled, []tune.Choice, error) {
		s := s
		c := newChooser(&s, func(key tune.Key) (string, bool) {
			config, ok := picks[key]
			return config, ok
		})
		m, files, err := compile.Compile(ctx, g, s)
		if err == nil {
			m.Provenance = &plan.Provenance{NvrtcVersion: s.Compiler.Version()}
		}
		return &tune.Compiled{Manifest: m, Files: files, Kernels: c.kernels}, c.choices, err
	}
	_, choices, err := build(ctx, nil)
	if err != nil || len(choices) == 0 {
		if err == nil {
			r.Noticef("There is nothing to tune: no kernel has more than one config.")
		}
		return nil, err
	}

	dir, remove, err := scratch.Make(os.TempDir())
	if err != nil {
		return nil, err
	}
	defer remove()
	r.Choices, r.Base = choices, filepath.Join(dir, "base")
	if err := r.BuildBase(r.Base); err != nil {
		return nil, err
	}
	r.Noticef("Kernels to tune for %s: %d.", r.Arch, len(choices))
	r.Compile = func(ctx context.Context, picks tune.Picks) (*tune.Compiled, error) {
		compiled, _, err := build(ctx, picks)
		return compiled, err
	}
	return tune.Run(ctx, r.Job)
}
