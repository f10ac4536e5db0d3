package aot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aotpack/aotpack/aot/internal/compile"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/tune"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
	"github.com/aotpack/aotpack/embed"
	"github.com/aotpack/aotpack/runtime"
)

// A chooser answers one compilation's decisions, and remembers them.
type chooser struct {
	pick    func(tune.Key) (config string, ok bool)
	choices []tune.Choice
	kernels map[tune.Key][]string // of the decisions that pick settled
}

func newChooser(s *compile.Settings, pick func(tune.Key) (string, bool)) *chooser {
	c := &chooser{pick: pick, kernels: map[tune.Key][]string{}}
	s.Policy.Tuner = c.choose
	s.Tuned = func(d policy.Decision, kernel string) {
		if key := tune.Key(d); !slices.Contains(c.kernels[key], kernel) {
			c.kernels[key] = append(c.kernels[key], kernel)
		}
	}
	return c
}

func (c *chooser) choose(d policy.Decision, candidates []string) (int, bool) {
	key := tune.Key(d)
	if !slices.ContainsFunc(c.choices, func(choice tune.Choice) bool { return choice.Key == key }) {
		c.choices = append(c.choices, tune.Choice{Key: key, Candidates: candidates})
	}
	config, ok := c.pick(key)
	index := slices.Index(candidates, config)
	return max(index, 0), ok && index >= 0
}

// A tuning is a build's use of its tuning file.
type tuning struct {
	*chooser
	file *tune.File
}

func (o Options) tuningPath() string {
	return cmp.Or(o.Tuning, strings.TrimSuffix(o.Model, filepath.Ext(o.Model))+".tuning.toml")
}

// openTuning tunes if that is asked for, and makes the settings follow the tuning file.
func openTuning(ctx context.Context, o Options, g *graph.Graph, s *compile.Settings) (*tuning, error) {
	file, err := tune.ReadFile(o.tuningPath())
	if err != nil {
		return nil, err
	}
	if o.Tune {
		if err := tune.CheckReplaceable(o.tuningPath()); err != nil {
			return nil, fmt.Errorf("--tune: %w; --tuning names another place for the results", err)
		}
		records, err := tuneModel(ctx, o, g, *s)
		if err != nil {
			return nil, fmt.Errorf("--tune: %w", err)
		}
		if len(records) > 0 {
			if file, err = tune.Update(o.tuningPath(), records); err != nil {
				return nil, fmt.Errorf("--tune: %w; --tuning names another place for the results", err)
			}
		}
	}
	return &tuning{newChooser(s, func(key tune.Key) (string, bool) {
		record, ok := file.Find(key)
		return record.Config, ok
	}), file}, nil
}

// report says where the package's configs came from, and whether its binaries are those timed.
func (t *tuning) report(o Options, m *plan.Manifest, files map[string][]byte) {
	compiled := tune.Compiled{Manifest: m, Files: files, Kernels: t.kernels}
	untuned, differing := map[string]bool{}, map[string]bool{}
	for _, choice := range t.choices {
		record, recorded := t.file.Find(choice.Key)
		switch built := compiled.Binary(choice.Key); {
		case t.kernels[choice.Key] == nil:
			if untuned[choice.Architecture] = true; recorded {
				o.noticef("%s: %s is no longer a candidate for %v; tune again.", o.tuningPath(), record.Config, choice.Key)
			}
		case built.Compiler != record.Compiler:
			differing[fmt.Sprintf("%s made those, and this is %s", record.Compiler, built.Compiler)] = true
		case built != record.Binary:
			differing["a kernel's source has changed"] = true
		}
	}
	if len(t.kernels) > 0 {
		o.noticef("Tuned configs from %s: %d.", o.tuningPath(), len(t.kernels))
	}
	if len(differing) > 0 {
		o.noticef("The configs are kept, but the binaries differ from those that were timed: %s.", strings.Join(slices.Sorted(maps.Keys(differing)), "; "))
	}
	if archs := slices.DeleteFunc(slices.Clone(o.Archs), func(arch string) bool { return !untuned[arch] }); len(archs) > 0 {
		o.noticef("Not tuned for %s: configs come from the cost model, or are a kernel's first.", strings.Join(archs, ", "))
	}
}

// tuningDevice returns the device to time on, and which of the architectures it would run.
// Tests put the simulator in its place.
var tuningDevice = func(archs []string) (device, arch string, err error) {
	gpus, err := runtime.Devices()
	if err != nil {
		return "", "", fmt.Errorf("it needs a GPU: %w", err)
	}
	arch, err = embed.Pick(archs, gpus[0].Major, gpus[0].Minor)
	return gpus[0].ID, arch, err
}

// tuningPatience is how long a trial may overrun before it counts as hung.
var tuningPatience = 20 * time.Second

// tuningCost is set only by tests.
var tuningCost func(config string) time.Duration

func tuneModel(ctx context.Context, o Options, g *graph.Graph, s compile.Settings) ([]tune.Record, error) {
	device, arch, err := tuningDevice(o.Archs)
	if err != nil {
		return nil, err
	}
	s.Archs, s.Policy.Explain, s.Policy.Dump = []embed.Arch{s.Archs[slices.Index(o.Archs, arch)]}, nil, nil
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
			o.noticef("There is nothing to tune: no kernel has more than one config.")
		}
		return nil, err
	}

	dir, remove, err := scratch.Make(os.TempDir())
	if err != nil {
		return nil, err
	}
	defer remove()
	base := o
	base.Output, base.Archs, base.Tune, base.Tuning = filepath.Join(dir, "base"), []string{arch}, false, filepath.Join(dir, "none")
	base.Log, base.Explain, base.Dump = io.Discard, nil, ""
	if err := Build(ctx, base); err != nil {
		return nil, err
	}
	o.noticef("Kernels to tune for %s: %d.", arch, len(choices))
	return tune.Run(ctx, tune.Job{
		Choices: choices, Base: base.Output, Device: device, Patience: tuningPatience, Cost: tuningCost, Noticef: o.noticef,
		Compile: func(ctx context.Context, picks tune.Picks) (*tune.Compiled, error) {
			compiled, _, err := build(ctx, picks)
			return compiled, err
		},
	})
}
