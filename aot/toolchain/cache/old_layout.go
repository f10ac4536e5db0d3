package cache

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

// The first release kept its entries directly in the root, among whatever the user has there. They
// are told by their folder, their name and, where that could be another program's, a file in them.
var oldLayout = []struct{ folder, name, mark string }{
	{"kernels/[0-9a-f][0-9a-f]", `[0-9a-f]{62}\.zst`, ""},
	{"sim", `[0-9a-f]{32}`, sealName},
	{"sim", `[0-9a-f]{32}\.lock`, ""},
	{"cpp/runners", `\w+-[0-9a-f]{24}`, ""},
	{"cpp/workshops", `\w+-[0-9a-f]{24}`, "lock"},
	{"tools", oldTools, sealName},
	{"tools", oldTools + `\.(lock|partial)`, ""},
	{"triton", `[A-Z2-7]{52}`, "*.json.sha256"},
}

const (
	oldTools = `(nvrtc-12\.9\.86|cmake-3\.31\.6|ninja-1\.13\.0)`
	// That release may still be in use beside this one.
	maxOldLayoutAge = 7 * day
)

// retireOldLayout makes the first release's entries private, and removes those that lie unused.
func (r root) retireOldLayout(now time.Time) {
	for _, layout := range oldLayout {
		name := regexp.MustCompile("^" + layout.name + "$")
		folders, _ := fs.Glob(os.DirFS(string(r)), layout.folder)
		for _, folder := range folders {
			dir := filepath.Join(string(r), folder)
			scratch.Sweep(dir)
			children, _ := os.ReadDir(dir)
			for _, child := range children {
				path := filepath.Join(dir, child.Name())
				if child.Type()&fs.ModeSymlink != 0 || !name.MatchString(child.Name()) || !hasMark(path, layout.mark) {
					continue
				}
				_ = restrict(path)
				if now.Sub(lastUse(path)) <= maxOldLayoutAge {
					continue
				}
				if Kind(folder) == Tools && layout.mark == sealName {
					r.keepTool(path, now)
				}
				if os.RemoveAll(path) == nil {
					r.removeIfEmpty(folder)
				}
			}
		}
	}
}

// keepTool moves a tool into the store, unless that has it already.
func (r root) keepTool(path string, now time.Time) {
	if os.MkdirAll(r.store(string(Tools)), 0o700) == nil && os.Chtimes(path, time.Time{}, now) == nil {
		_ = os.Rename(path, r.store(string(Tools), filepath.Base(path)))
	}
}

func hasMark(dir, pattern string) bool {
	if pattern == "" {
		return true
	}
	marks, _ := fs.Glob(os.DirFS(dir), pattern)
	return len(marks) > 0
}

// lastUse goes by when files were read, since the first release marked few of the entries that it used.
func lastUse(path string) time.Time {
	times := []time.Time{{}}
	if info, err := os.Lstat(path); err == nil {
		times = append(times, info.ModTime())
	}
	eachFile(path, func(info fs.FileInfo) {
		times = append(times, info.ModTime(), time.Unix(info.Sys().(*syscall.Stat_t).Atim.Unix()))
	})
	return slices.MaxFunc(times, time.Time.Compare)
}

// removeIfEmpty removes a folder of the root, and each parent that this leaves empty.
func (r root) removeIfEmpty(folder string) {
	for folder != "." && syscall.Rmdir(filepath.Join(string(r), folder)) == nil {
		folder = filepath.Dir(folder)
	}
}

// Inherit is like Get, but first copies the entry if only the first release has it. So a machine
// that has no network keeps its tools.
func (c *Cache) Inherit(ctx context.Context, name string) (dir string, ok bool) {
	old := filepath.Join(string(c.root), string(c.kind), name)
	if dir, ok = c.Get(name); ok || !isIntact(old) {
		return dir, ok
	}
	dir, err := c.Make(ctx, name, func(dir string) error { return os.CopyFS(dir, os.DirFS(old)) })
	if err != nil {
		return old, true // The cache is full or read-only.
	}
	return dir, true
}
