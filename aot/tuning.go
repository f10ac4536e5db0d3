package aot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/aotpack/aotpack/aot/internal/compile"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/tune"
	"github.com/aotpack/aotpack/aot/internal/tuning"
	"github.com/aotpack/aotpack/embed"
	"github.com/aotpack/aotpack/runtime"
)

func (o Options) tuningPath() string {
	return cmp.Or(o.Tuning, strings.TrimSuffix(o.Model, filepath.Ext(o.Model))+".tuning.toml")
}

// openTuning tunes if that is asked for, and makes the settings follow the tuning file.
func openTuning(ctx context.Context, o Options, g *graph.Graph, s *compile.Settings) (*tuning.Follower, error) {
	if o.Tune {
		if err := tuneModel(ctx, o, g, *s); err != nil {
			return nil, fmt.Errorf("--tune: %w", err)
		}
	}
	return tuning.Follow(o.tuningPath(), s)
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

// tuneModel times the candidates, and records the winners in the tuning file.
func tuneModel(ctx context.Context, o Options, g *graph.Graph, s compile.Settings) error {
	const elsewhere = "%w; --tuning names another place for the results"
	if _, err := tune.ReadFile(o.tuningPath()); err != nil {
		return err
	}
	if err := tune.CheckReplaceable(o.tuningPath()); err != nil {
		return fmt.Errorf(elsewhere, err)
	}
	device, arch, err := tuningDevice(o.Archs)
	if err != nil {
		return err
	}
	records, err := tuning.Measure(ctx, g, s, tuning.Request{
		Job:  tune.Job{Device: device, Patience: tuningPatience, Cost: tuningCost, Noticef: o.noticef},
		Arch: arch,
		BuildBase: func(dir string) error {
			base := o
			base.Output, base.Archs, base.Tune, base.Tuning = dir, []string{arch}, false, dir+".none"
			base.Log, base.Explain, base.Dump = io.Discard, nil, ""
			return Build(ctx, base)
		},
	})
	if err != nil || len(records) == 0 {
		return err
	}
	if _, err := tune.Update(o.tuningPath(), records); err != nil {
		return fmt.Errorf(elsewhere, err)
	}
	return nil
}
