// Package triton compiles Triton kernels with no GPU, through a Python helper that it embeds.
package triton

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/aotpack/aotpack/aot/toolchain/cache"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

//go:embed helper/*.py
var helperFiles embed.FS

// errUnavailable means that no kernel can be compiled, for any target.
var errUnavailable = errors.New("name a Python that has a supported Triton with --python or $AOTPACK_PYTHON")

// A Compiler is safe for concurrent use. It keeps up to one Python process for each core, since a
// user's module may take seconds to import.
type Compiler struct {
	python, dir, cache string
	removeDir          func()
	cores              *semaphore.Weighted

	mu   sync.Mutex
	idle []*process
}

// Open prepares to run the given Python, or else $AOTPACK_PYTHON, or else python3.
func Open(python string) (*Compiler, error) {
	python, err := exec.LookPath(cmp.Or(python, os.Getenv("AOTPACK_PYTHON"), "python3"))
	if err != nil {
		return nil, fmt.Errorf("%w; %w", err, errUnavailable)
	}
	compilations, err := cache.Open(cache.Triton)
	if err != nil {
		return nil, err
	}
	dir, remove, err := scratch.Make(os.TempDir())
	if err != nil {
		return nil, err
	}
	c := &Compiler{python: python, dir: dir, removeDir: remove, cache: compilations.Dir()}
	c.cores = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))
	files, err := fs.Sub(helperFiles, "helper")
	if err == nil {
		err = os.CopyFS(filepath.Join(dir, helperModule), files)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the processes. No call may be in progress.
func (c *Compiler) Close() {
	for _, p := range c.idle {
		p.stop()
	}
	c.removeDir()
}

// Describe reads a kernel's parameters and decorators.
func (c *Compiler) Describe(ctx context.Context, k Kernel) (*Description, error) {
	return ask[*Description](ctx, c, k, "describe", map[string]any{})
}

// Configure returns the configs of a call. There is at least one.
func (c *Compiler) Configure(ctx context.Context, k Kernel, call Call) ([]Config, error) {
	return ask[[]Config](ctx, c, k, "configure", map[string]any{"call": call})
}

// Compile compiles one of the call's configs into an entry point named symbol.
func (c *Compiler) Compile(ctx context.Context, k Kernel, call Call, config int, symbol string) (*Compiled, error) {
	return ask[*Compiled](ctx, c, k, "compile", map[string]any{"call": call, "config": config, "symbol": symbol})
}

func ask[T any](ctx context.Context, c *Compiler, k Kernel, verb string, arguments map[string]any) (result T, err error) {
	if k.Path, err = filepath.Abs(k.Path); err != nil {
		return result, err
	}
	if err := c.cores.Acquire(ctx, 1); err != nil {
		return result, err
	}
	defer c.cores.Release(1)
	p, err := c.take()
	if err != nil {
		return result, err
	}
	request := struct {
		Kernel
		Verb      string         `json:"verb"`
		Arguments map[string]any `json:"arguments"`
	}{k, verb, arguments}
	var reply struct {
		Result T      `json:"result"`
		Error  string `json:"error"`
		Fatal  bool   `json:"fatal"`
	}
	printed, err := p.exchange(ctx, request, &reply)
	if err != nil {
		p.stop()
		return result, cmp.Or(ctx.Err(), fmt.Errorf("%s: Triton crashed: %w\n%s", k.Path, err, printed))
	}
	c.put(p)
	switch {
	case reply.Fatal:
		return result, fmt.Errorf("%s; %w", reply.Error, errUnavailable)
	case reply.Error != "":
		return result, errors.New(reply.Error + diagnostics(printed))
	}
	return reply.Result, nil
}

func (c *Compiler) take() (*process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) == 0 {
		return c.start()
	}
	p := c.idle[len(c.idle)-1]
	c.idle = c.idle[:len(c.idle)-1]
	return p, nil
}

func (c *Compiler) put(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, p)
}
