// Package cache keeps all that aotpack can make or fetch again. It is private to the user, safe
// for concurrent processes, and trimmed by age and size.
//
// An entry is a folder. It counts only while it matches its seal, which is written last, so one that
// is unfinished or damaged is a miss.
//
// It is not a supported API. It cannot be internal, since the simulator and the command import it
// as well as the compiler.
package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

// A Kind names the folder of a class of entries.
type Kind string

// The kinds of entries.
const (
	Kernels   Kind = "kernels"
	Simulator Kind = "sim"
	CPP       Kind = "cpp"
	Tools     Kind = "tools"
	// Triton names and checks its entries itself, and marks them as used. They are only trimmed here.
	Triton Kind = "triton"
)

var kinds = []Kind{Kernels, Simulator, CPP, Tools, Triton}

// A Cache holds the entries of one kind.
type Cache struct {
	root root
	kind Kind
}

// Open opens the cache in [Root], and trims it if that is due.
func Open(kind Kind) (*Cache, error) {
	dir, err := Root()
	if err != nil {
		return nil, err
	}
	r := root(dir)
	if err := r.makePrivate(); err != nil {
		return nil, fmt.Errorf("cannot make the cache private (%w); set AOTPACK_CACHE to a folder of your own", err)
	}
	r.trimIfDue(time.Now())
	return &Cache{r, kind}, nil
}

// Name returns the name for an entry that is made from the given texts.
func Name(texts ...string) string {
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(hash, "%d:%s", len(text), text)
	}
	return fmt.Sprintf("%.20x", hash.Sum(nil))
}

// Dir returns the folder in which the entries lie side by side.
func (c *Cache) Dir() string { return c.root.store(string(c.kind)) }

// Get returns an entry's folder, and whether it is whole. No trim removes it in the next hour.
func (c *Cache) Get(name string) (dir string, ok bool) {
	dir = filepath.Join(c.Dir(), name)
	// Both steps fail in a read-only cache, which is never trimmed.
	if noTrim, err := lockedfile.Open(c.root.store(trimRecord)); err == nil {
		_ = os.Chtimes(dir, time.Time{}, time.Now())
		_ = noTrim.Close()
	}
	return dir, isIntact(dir)
}

// Make returns an entry's folder, which fill is given empty if the entry is missing or damaged.
// Of the processes that want it at once, only one does the work.
func (c *Cache) Make(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	dir, ok := c.Get(name)
	if ok {
		return dir, nil
	}
	unlock, err := c.lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer unlock()
	if isIntact(dir) {
		return dir, nil
	}
	if err := empty(dir); err != nil {
		return "", err
	}
	return dir, write(dir, fill)
}

// Update lets change work on an entry, alone. The folder is as the last update left it, or empty.
func (c *Cache) Update(ctx context.Context, name string, change func(dir string) error) error {
	unlock, err := c.lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	dir, ok := c.Get(name)
	if !ok {
		if err := empty(dir); err != nil {
			return err
		}
	}
	return write(dir, change)
}

// Scratch makes a private folder for what must not be kept, such as weights. If the process is
// killed, the next such call or trim removes it.
func (c *Cache) Scratch() (dir string, remove func(), err error) {
	return scratch.Make(c.root.store(scratchFolder))
}

func empty(dir string) error { return errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)) }

// write leaves the entry sealed or absent.
func write(dir string, change func(dir string) error) error {
	err := change(dir)
	if err == nil {
		err = seal(dir)
	}
	if err != nil {
		_ = os.RemoveAll(dir)
	}
	return err
}

// lock waits for the right to write an entry. A lock's file can never be removed safely, so the
// entries of a kind share 256 of them, and no writer may wait for another of its own kind.
func (c *Cache) lock(ctx context.Context, name string) (unlock func(), err error) {
	path := c.root.store("locks", string(c.kind)+"-"+Name(name)[:2])
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	type result struct {
		unlock func()
		err    error
	}
	locked := make(chan result)
	go func() {
		unlock, err := lockedfile.MutexAt(path).Lock()
		select {
		case locked <- result{unlock, err}:
		case <-ctx.Done():
			if err == nil {
				unlock()
			}
		}
	}()
	select {
	case r := <-locked:
		return r.unlock, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
