package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRoot(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	t.Setenv("AOTPACK_CACHE", dir)
	return dir
}

func open(t *testing.T, kind Kind) *Cache {
	t.Helper()
	c, err := Open(kind)
	must(t, err)
	return c
}

func fillWhole(dir string) error {
	return os.WriteFile(filepath.Join(dir, "file"), []byte("whole"), 0o666)
}

// plant writes world-readable files below dir, and makes all that is there as old as age.
func plant(t *testing.T, dir string, age time.Duration, names ...string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, nil, 0o644))
	}
	then := time.Now().Add(-age)
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chtimes(path, then, then) }))
}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

// isPrivate reports whether other users are stopped somewhere on the way from dir to name.
func isPrivate(dir, name string) bool {
	info, err := os.Stat(filepath.Join(dir, name))
	return err == nil && info.Mode()&0o077 == 0 || name != "." && isPrivate(dir, filepath.Dir(name))
}

func TestAnEntryIsMadeOnceAndAgainIfDamaged(t *testing.T) {
	newRoot(t)
	var fills atomic.Int32
	makeAtOnce := func() {
		var group errgroup.Group
		for range 8 {
			c := open(t, Simulator)
			group.Go(func() error {
				_, err := c.Make(t.Context(), "entry", func(dir string) error { fills.Add(1); return fillWhole(dir) })
				return err
			})
		}
		must(t, group.Wait())
	}
	makeAtOnce()
	dir, _ := open(t, Simulator).Get("entry")
	file := filepath.Join(dir, "file")
	for name, damage := range map[string]func() error{
		"cut":      func() error { return os.Truncate(file, 2) },
		"changed":  func() error { return os.WriteFile(file, []byte("whale"), 0o666) },
		"removed":  func() error { return os.Remove(file) },
		"unsealed": func() error { return os.Remove(filepath.Join(dir, sealName)) },
	} {
		must(t, damage())
		fills.Store(0)
		makeAtOnce()
		if data, _ := os.ReadFile(file); string(data) != "whole" || fills.Load() != 1 {
			t.Errorf("%s: the entry holds %q after %d fills", name, data, fills.Load())
		}
	}
}

func TestUpdate(t *testing.T) {
	newRoot(t)
	c := open(t, CPP)
	must(t, c.Update(t.Context(), "entry", fillWhole))
	failure := errors.New("failure")
	err := c.Update(t.Context(), "entry", func(dir string) error {
		if !exists(dir, "file") {
			t.Error("the last update's work is gone")
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if err := c.Update(cancelled, "entry", fillWhole); !errors.Is(err, context.Canceled) {
			t.Errorf("a second, cancelled update gave %v", err)
		}
		return failure
	})
	if !errors.Is(err, failure) || exists(c.Dir(), "entry") {
		t.Errorf("a failed update gave %v, or left its folder", err)
	}
}

func TestOnlyADedicatedRootIsClosed(t *testing.T) {
	for file, dedicated := range map[string]bool{"kernels/file": true, "notes.txt": false} {
		dir := newRoot(t)
		plant(t, dir, 0, file, storeName+"/file")
		open(t, Kernels)
		if isPrivate(dir, ".") != dedicated || !isPrivate(filepath.Join(dir, storeName), ".") {
			t.Errorf("with %s, the root is private: %v; or the store is not", file, !dedicated)
		}
	}
}

func TestTrim(t *testing.T) {
	r := root(newRoot(t))
	entries := []struct {
		name string
		size int64
		age  time.Duration
		kept bool
	}{
		{"kernels/recent", maxBytes / 2, 2 * lately, true},
		{"triton/within", 1, 3 * lately, true},
		{"cpp/beyond", maxBytes / 2, 4 * lately, false},
		{"sim/revived", 1, 2 * maxAge, true},
		{"tools/large", maxBytes, 2 * maxAge, true},
		{"tools/ancient", 1, 2 * maxToolAge, false},
		{scratchFolder + "/" + scratch.Prefix + "killed", 1, 0, false},
	}
	for _, e := range entries {
		plant(t, r.store(e.name), e.age, "file")
		must(t, os.Truncate(r.store(e.name, "file"), e.size))
	}
	must(t, os.WriteFile(r.store(trimRecord), nil, 0o600))
	(&Cache{r, Simulator}).Get("revived")
	open(t, Kernels)
	for _, e := range entries {
		if exists(r.store(e.name)) != e.kept {
			t.Errorf("%s: kept is %v", e.name, !e.kept)
		}
	}

	plant(t, r.store("sim/stale"), 2*maxAge, "file")
	if open(t, Kernels); !exists(r.store("sim/stale")) {
		t.Error("the cache was trimmed twice within the interval")
	}
	if r.trimIfDue(time.Now().Add(trimInterval)); exists(r.store("sim/stale")) || !exists(r.store("triton/within")) {
		t.Error("a cache within its budget was not trimmed by age")
	}
	plant(t, r.store("cpp/busy"), 0, "file")
	must(t, os.Truncate(r.store("cpp/busy/file"), 2*maxBytes))
	if r.trim(time.Now()); !exists(r.store("cpp/busy")) {
		t.Error("an entry that may be in use was removed")
	}
}

func TestTheOldLayoutGoesAndTheUsersFilesStay(t *testing.T) {
	hex := func(digits int) string { return strings.Repeat("a", digits) }
	old := []string{
		"kernels/aa/" + hex(62) + ".zst", "sim/" + hex(32) + "/" + sealName,
		"cpp/runners/my_model-" + hex(24) + "/my_model_run", "cpp/workshops/my_model-" + hex(24) + "/lock",
		"tools/cmake-3.31.6/" + sealName, "tools/cmake-3.31.6.lock", "triton/" + strings.Repeat("A", 52) + "/k.json.sha256",
	}
	users := []string{
		"notes.txt", "kernels/mine.cu", "kernels/aa/mine.zst", "sim/" + hex(31) + "b/mine", "cpp/runners/mine/main.cpp",
		"tools/ninja-1.13.0/ninja", "triton/" + strings.Repeat("B", 52) + "/k.json",
	}
	for age, kept := range map[time.Duration]bool{day: true, 2 * maxOldLayoutAge: false} {
		dir := newRoot(t)
		plant(t, dir, age, append(old, users...)...)
		open(t, Kernels)
		for _, name := range old {
			if exists(dir, name) != kept || kept && !isPrivate(dir, name) {
				t.Errorf("after %v, %s exists: %v; is private: %v", age, name, exists(dir, name), isPrivate(dir, name))
			}
		}
		for _, name := range users {
			if !exists(dir, name) || isPrivate(dir, name) {
				t.Errorf("after %v, the user's %s was touched", age, name)
			}
		}
		if exists(dir, "cpp/workshops") != kept {
			t.Errorf("after %v, an emptied folder is left", age)
		}
	}
}

func TestAnOldToolIsInherited(t *testing.T) {
	for age, originalKept := range map[time.Duration]bool{day: true, 2 * maxOldLayoutAge: false} {
		old := filepath.Join(newRoot(t), "tools", "ninja-1.13.0")
		plant(t, old, 0, "bin/ninja")
		must(t, seal(old))
		plant(t, old, age)
		c := open(t, Tools)
		dir, ok := c.Inherit(t.Context(), "ninja-1.13.0")
		if !ok || filepath.Dir(dir) != c.Dir() || !exists(dir, "bin/ninja") || exists(old) != originalKept {
			t.Errorf("after %v: got %s, %v; the original exists: %v", age, dir, ok, exists(old))
		}
	}
}
