package cppengine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
	"github.com/aotpack/aotpack/weights"
)

// stage writes a call's inputs to a file, and returns the runner's arguments for them. The runner in
// a package of format 1, which has one entry, does not know --entry.
func (e *Engine) stage(c Call, path string) (args []string, err error) {
	first := e.manifest.Main().Name
	if entry := cmp.Or(c.Entry, first); len(e.manifest.Entries) > 1 {
		args = []string{"--entry", entry}
	} else if entry != first {
		return nil, fmt.Errorf("unknown entry %q; the model has %q", entry, first)
	}
	return append(args, path), writeTensors(path, c.Inputs)
}

// callOn is like call, with the inputs as the last arguments.
func (e *Engine) callOn(ctx context.Context, c Call, args ...string) (reply, error) {
	dir, err := os.MkdirTemp("", "aotpack-run")
	if err != nil {
		return reply{}, err
	}
	defer os.RemoveAll(dir)
	inputs, err := e.stage(c, filepath.Join(dir, "inputs"))
	if err != nil {
		return reply{}, err
	}
	return e.call(ctx, slices.Concat(args, inputs)...)
}

// A reply is what the runner prints for --json. Each command fills some of it.
type reply struct {
	Device       string `json:"device"`
	Architecture string `json:"architecture"`
	timingReply

	IDs            []int64        `json:"ids"`
	Finish         runtime.Finish `json:"finish"`
	DecodeCaptures int            `json:"decode_captures"`
	PrefillTime    microseconds   `json:"prefill_us"`
	TokenTime      microseconds   `json:"token_us"`

	Depth   int         `json:"depth"`
	Prefill timingReply `json:"prefill"`
	Decode  timingReply `json:"decode"`
}

type timingReply struct {
	Median microseconds `json:"median_us"`
	Min    microseconds `json:"min_us"`
	Max    microseconds `json:"max_us"`
	Runs   int          `json:"runs"`
}

func (r timingReply) timing() runtime.Timing {
	return runtime.Timing{Median: r.Median.duration(), Min: r.Min.duration(), Max: r.Max.duration(), Runs: r.Runs}
}

type microseconds float64

func (m microseconds) duration() time.Duration {
	return time.Duration(m * microseconds(time.Microsecond))
}

func (e *Engine) call(ctx context.Context, args ...string) (r reply, err error) {
	// Open has verified the package.
	args = append(args, "--no-verify", "--json", "--device", strconv.Itoa(e.ordinal), "--package", filepath.Dir(e.program))
	cmd := exec.CommandContext(ctx, e.program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), e.environ...), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		name := filepath.Base(e.program)
		message := strings.TrimSpace(strings.TrimPrefix(stderr.String(), name+": "))
		const failed, badUsage = 1, 2
		if status := cmd.ProcessState.ExitCode(); status == badUsage {
			message, _, _ = strings.Cut(message, "\n\nusage:")
		} else if status != failed || message == "" {
			message = strings.TrimSpace(fmt.Sprintf("%s: %v\n%s", name, err, message))
		}
		return r, cmp.Or(ctx.Err(), errors.New(message))
	}
	// Kernels may print, too.
	lines := bytes.Split(bytes.TrimSpace(stdout.Bytes()), []byte("\n"))
	if err := json.Unmarshal(lines[len(lines)-1], &r); err != nil {
		return r, fmt.Errorf("cannot read the runner's reply: %w", err)
	}
	e.architecture, e.device.Name = r.Architecture, r.Device
	e.device.Simulator = strings.Contains(strings.ToLower(r.Device), "simulator")
	return r, nil
}

func writeTensors(path string, tensors map[string]*tensor.Tensor) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(weights.WriteSafetensors(file, tensors), file.Close())
}

func readTensors(path string) (map[string]*tensor.Tensor, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return weights.ReadSafetensors(data)
}
