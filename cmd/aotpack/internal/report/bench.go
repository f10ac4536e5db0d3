package report

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
)

// A Bench is the JSON that `aotpack bench` prints. Fields may be added, and none may change.
type Bench struct {
	Name            string           `json:"name"`
	PlanSHA256      string           `json:"plan_sha256"`
	Device          string           `json:"device"`
	DeviceID        string           `json:"device_id"`
	Multiprocessors int              `json:"multiprocessors,omitzero"`
	Simulator       bool             `json:"simulator"`
	Architecture    string           `json:"architecture"`
	Engine          string           `json:"engine"`
	Entry           string           `json:"entry"`
	Dims            map[string]int64 `json:"dims"`
	Runs            int              `json:"runs"`
	Median          float64          `json:"median_us"`
	Min             float64          `json:"min_us"`
	Max             float64          `json:"max_us"`
	*BenchGeneration
	// Profile leaves out the launches that were skipped.
	Profile []BenchLaunch `json:"profile,omitzero"`
}

// A BenchGeneration is what a package that generates adds. A run is then a step of the whole loop.
type BenchGeneration struct {
	Depth          int     `json:"depth"`
	Prefill        float64 `json:"prefill_us"`
	Token          float64 `json:"token_us"`
	DecodeCaptures int     `json:"decode_captures"`
	PromptTokens   int     `json:"prompt_tokens"` // 0 for features
}

// A BenchLaunch is one launch, timed apart from the others.
type BenchLaunch struct {
	Kernel    string   `json:"kernel"`
	Median    float64  `json:"median_us"`
	Flops     int64    `json:"flops"`
	Bytes     int64    `json:"bytes"`
	Teraflops float64  `json:"tflop_per_s"`
	Gigabytes float64  `json:"gb_per_s"`
	Nodes     []string `json:"nodes"`
}

const (
	maxBenchBytes      = 64 << 20
	maxMultiprocessors = 1 << 12 // as far as the plan checker proves that grids do not overflow
	maxMicroseconds    = 1e12
)

// ReadBench reads a profile, and refuses one that is not of m's plan.
func ReadBench(r io.Reader, m *plan.Manifest) (*Bench, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxBenchBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBenchBytes {
		return nil, fmt.Errorf("a profile may have at most %d MiB", maxBenchBytes>>20)
	}
	b := new(Bench)
	if err := json.Unmarshal(text, b); err != nil {
		return nil, fmt.Errorf("not the output of `aotpack bench --profile --json`: %w", err)
	}
	if _, err := b.run(m); err != nil {
		return nil, err
	}
	return b, nil
}

// run returns the run that was profiled, once it has matched each of its launches with the plan's.
func (b *Bench) run(m *plan.Manifest) (run, error) {
	switch {
	case b.Profile == nil:
		return run{}, errors.New("it has no launches' times; make it with `aotpack bench --profile --json`")
	case b.Name != m.Name:
		return run{}, fmt.Errorf("it is a profile of the package %q, and this is %q", b.Name, m.Name)
	case b.PlanSHA256 != hex.EncodeToString(m.PlanSha256):
		return run{}, fmt.Errorf("it is a profile of another build of %s, with a different plan; run `aotpack bench` on this one", m.Name)
	case !slices.Contains(m.Architectures, b.Architecture):
		return run{}, fmt.Errorf("it is a profile of %q kernels, and the package has none", b.Architecture)
	case b.Multiprocessors < 1 || b.Multiprocessors > maxMultiprocessors:
		return run{}, fmt.Errorf("its device has %d multiprocessors", b.Multiprocessors)
	}
	i := slices.IndexFunc(m.Entries, func(e *plan.Entry) bool { return b.Entry == "" || e.Name == b.Entry })
	if i < 0 {
		return run{}, fmt.Errorf("it is a profile of the entry %q, and the package has none", b.Entry)
	}
	entry := m.Entries[i]
	dims, err := entry.BindNames(b.Dims)
	if err != nil {
		return run{}, err
	}
	for _, d := range entry.Dims {
		if _, ok := b.Dims[d.Name]; !ok {
			return run{}, fmt.Errorf("it has no size for the dimension %q", d.Name)
		}
	}
	r := run{entry, b.Architecture, dims, b.Multiprocessors}
	return r, b.matchLaunches(m, r)
}

func (b *Bench) matchLaunches(m *plan.Manifest, r run) error {
	values := r.evaluate()
	planned := slices.DeleteFunc(slices.Clone(r.variant().Launches()), func(l *plan.Launch) bool { return l.Skipped(values) })
	if len(b.Profile) != len(planned) {
		if slices.ContainsFunc(r.variant().Steps, func(s *plan.Step) bool { return s.GetLoop() != nil || s.GetBranch() != nil }) {
			return errors.New("the report cannot follow a profile through the plan's loops and branches; `aotpack bench --profile` prints it")
		}
		return fmt.Errorf("it has %d launches, and at its shape the plan has %d", len(b.Profile), len(planned))
	}
	for i, l := range planned {
		switch timed, name := b.Profile[i], m.Kernels[l.Kernel].Name; {
		case timed.Kernel != name:
			return fmt.Errorf("its launch %d is of %q, and the plan's is of %s", i, timed.Kernel, name)
		case timed.Flops != values[l.Flops] || timed.Bytes != values[l.BytesMoved]:
			return fmt.Errorf("its launch %d, of %s, does not do the work that the plan's does at its shape", i, name)
		case timed.Median < 0 || timed.Median > maxMicroseconds:
			return fmt.Errorf("its launch %d, of %s, took %g µs", i, name, timed.Median)
		}
	}
	return nil
}
