package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

const (
	day = 24 * time.Hour

	maxBytes = 2 << 30
	maxAge   = 30 * day
	// Tools take a network to replace, so they stay longer, and do not count towards maxBytes.
	maxToolAge = 365 * day
	// An entry that was used lately stays regardless, since a process may be about to open it.
	lately       = time.Hour
	trimInterval = time.Hour

	// trimRecord holds the time of the last trim, and is locked during one.
	trimRecord = "trimmed"
)

// trimIfDue does what it can: a failure costs only space.
func (r root) trimIfDue(now time.Time) {
	isDue := func(record []byte) bool {
		last, err := time.Parse(time.RFC3339, string(record))
		return err != nil || now.Sub(last).Abs() >= trimInterval
	}
	if record, _ := lockedfile.Read(r.store(trimRecord)); !isDue(record) {
		return
	}
	_ = lockedfile.Transform(r.store(trimRecord), func(record []byte) ([]byte, error) {
		if !isDue(record) {
			return record, nil
		}
		r.trim(now)
		r.retireOldLayout(now)
		scratch.Sweep(r.store(scratchFolder))
		return []byte(now.Format(time.RFC3339)), nil
	})
}

// trim removes the entries that are too old, and the least recently used of those over the budget.
func (r root) trim(now time.Time) {
	type entry struct {
		dir  string
		used time.Time
	}
	var budgeted []entry
	for _, kind := range kinds {
		children, _ := os.ReadDir(r.store(string(kind)))
		for _, child := range children {
			info, err := child.Info()
			if err != nil || !info.IsDir() {
				continue
			}
			e := entry{r.store(string(kind), child.Name()), info.ModTime()}
			if kind != Tools {
				budgeted = append(budgeted, e)
			} else if now.Sub(e.used) > maxToolAge {
				_ = os.RemoveAll(e.dir)
			}
		}
	}
	slices.SortFunc(budgeted, func(a, b entry) int { return b.used.Compare(a.used) })
	var total int64
	for _, e := range budgeted {
		eachFile(e.dir, func(info fs.FileInfo) { total += info.Size() })
		if age := now.Sub(e.used); age > maxAge || total > maxBytes && age > lately {
			_ = os.RemoveAll(e.dir)
		}
	}
}

// eachFile visits the regular files at or below path, and follows no link.
func eachFile(path string, visit func(fs.FileInfo)) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			visit(info)
		}
		return nil
	})
}
