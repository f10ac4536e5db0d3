package nvrtc

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/aotpack/aotpack/aot/toolchain/cache"
)

const reverseSource = `#include "size.cuh"
namespace {
__device__ __noinline__ float twice(float x) { return 2 * x; }
}
extern "C" __global__ void reverse(float* data) {
  __shared__ float tile[kSize];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = twice(tile[kSize - 1 - threadIdx.x]);
}`

func reverseJob(arch string) Job {
	return Job{Name: "reverse.cu", Source: reverseSource, Headers: map[string]string{"size.cuh": "constexpr int kSize = 64;"}, Arch: arch}
}

// coldCompiler returns a compiler with an empty cache, and the count of its real compilations.
func coldCompiler(t *testing.T) (*Compiler, *atomic.Int32) {
	t.Helper()
	c, err := Open(t.Context(), Settings{Log: os.Stderr})
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("AOTPACK_CACHE", t.TempDir())
	if c.cache, err = cache.Open(cache.Kernels); err != nil {
		t.Fatal(err)
	}
	var count atomic.Int32
	compile := c.library.compileProgram
	c.library.compileProgram = func(p program, n int32, options **byte) status {
		count.Add(1)
		return compile(p, n, options)
	}
	return c, &count
}

func mustCompile(t *testing.T, c *Compiler, job Job) *Result {
	t.Helper()
	result, err := c.Compile(t.Context(), job)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestCubinAndPTXShareOneCompilation(t *testing.T) {
	c, count := coldCompiler(t)
	var group errgroup.Group
	for _, arch := range []string{"sm_80", "compute_80", "sm_80", "compute_80"} {
		group.Go(func() error {
			_, err := c.Compile(t.Context(), reverseJob(arch))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	cubin, ptx := mustCompile(t, c, reverseJob("sm_80")), mustCompile(t, c, reverseJob("compute_80"))
	if !bytes.HasPrefix(cubin.Image, []byte("\x7fELF")) || cubin.Registers == 0 || cubin.SharedBytes != 256 || cubin.SpillBytes != 0 {
		t.Errorf("cubin starts %q and reports %d registers, %d shared, %d spilled", cubin.Image[:4], cubin.Registers, cubin.SharedBytes, cubin.SpillBytes)
	}
	if !bytes.Contains(ptx.Image, []byte(".target sm_80")) || bytes.IndexByte(ptx.Image, 0) >= 0 {
		t.Errorf("PTX is %q", ptx.Image)
	}
	if count.Load() != 1 {
		t.Errorf("compiled %d times", count.Load())
	}
}

func TestSpillsAreReported(t *testing.T) {
	c, _ := coldCompiler(t)
	result := mustCompile(t, c, Job{Name: "spill.cu", Arch: "sm_90a", Options: []string{"--maxrregcount=24"}, Source: `
extern "C" __global__ void spill(volatile float* data) {
  float held[64];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = data[i];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) data[i] = held[63 - i];
}`})
	if result.SpillBytes == 0 {
		t.Errorf("no spills found in:\n%s", result.Log)
	}
}

func TestDamagedEntriesAreRebuiltToTheSameBytes(t *testing.T) {
	c, count := coldCompiler(t)
	want := mustCompile(t, c, reverseJob("sm_75")).Image
	entries, _ := filepath.Glob(filepath.Join(c.cache.Dir(), "*", entryFile))
	if len(entries) != 1 {
		t.Fatalf("the cache holds %q", entries)
	}
	whole, err := os.ReadFile(entries[0])
	if err != nil {
		t.Fatal(err)
	}
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for name, damaged := range map[string][]byte{"empty": nil, "cut": whole[:len(whole)/2], "flipped": flipped} {
		if err := os.WriteFile(entries[0], damaged, 0o666); err != nil {
			t.Fatal(err)
		}
		before := count.Load()
		for range 2 {
			if !bytes.Equal(mustCompile(t, c, reverseJob("sm_75")).Image, want) {
				t.Errorf("%s entry: another image", name)
			}
		}
		if n := count.Load() - before; n != 1 {
			t.Errorf("%s entry: compiled %d times", name, n)
		}
	}
}

func TestKeyCoversEveryInput(t *testing.T) {
	seen := map[string]bool{cacheKey("13.0", Job{}): true}
	for _, job := range []Job{
		{}, {Name: "a"}, {Source: "a"}, {Options: []string{"a"}}, {Options: []string{"a", "b"}}, {Options: []string{"ab"}},
		{Headers: map[string]string{"a": "b"}}, {Headers: map[string]string{"a": "c"}}, {Headers: map[string]string{"ab": ""}},
	} {
		key := cacheKey("12.9", job)
		if seen[key] {
			t.Errorf("%+v shares its key", job)
		}
		seen[key] = true
	}
}

func TestErrors(t *testing.T) {
	c, _ := coldCompiler(t)
	for want, job := range map[string]Job{
		"broken.cu(2): error":       {Name: "broken.cu", Source: "\nnonsense;", Arch: "sm_80"},
		"cannot compile for sm_999": reverseJob("sm_999"),
	} {
		if _, err := c.Compile(t.Context(), job); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Compile(ctx, reverseJob("sm_80")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after cancelling", err)
	}
}
