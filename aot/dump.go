package aot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/plan"
)

// A dump is a folder of numbered files, one for each step of a build. Each is written at once, so
// a build that fails leaves those that led up to it.
type dump struct {
	dir   string
	count int
	err   error // the first
}

// dumpHeading starts each file. It holds the file's name, so that a user's copy is not taken for one.
func dumpHeading(name string) string { return "# Written by aotpack build --dump as " + name + "\n" }

func isDumped(dir string, entry fs.DirEntry) bool {
	if !entry.Type().IsRegular() || filepath.Ext(entry.Name()) != ".txt" {
		return false
	}
	file, err := os.Open(filepath.Join(dir, entry.Name()))
	if err != nil {
		return false
	}
	defer file.Close()
	heading := dumpHeading(entry.Name())
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(heading))))
	return string(start) == heading
}

// openDump has p show its forms in o.Dump, and removes those of an earlier build, whose numbers may
// differ. It returns nil if no dump is wanted.
func openDump(o Options, p *policy.Policy) (*dump, error) {
	dir := o.Dump
	if dir == "" {
		return nil, nil
	}
	inner, _ := filepath.Abs(dir)
	outer, _ := filepath.Abs(o.Output)
	if path, err := filepath.Rel(outer, inner); err == nil && filepath.IsLocal(path) {
		return nil, fmt.Errorf("--dump: %s is inside the package; name a folder outside it", dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("--dump: %w", err)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && isDumped(dir, entry) {
			err = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("--dump: %w", err)
	}
	d := &dump{dir: dir}
	p.Dump = d.write
	return d, nil
}

// finish adds the last form, and returns the first error of all.
func (d *dump) finish(m *plan.Manifest) error {
	if d == nil {
		return nil
	}
	d.write("plan", m.Text())
	return d.err
}

func (d *dump) write(name, text string) {
	name = fmt.Sprintf("%02d-%s.txt", d.count, name)
	if err := createFile(filepath.Join(d.dir, name), dumpHeading(name)+text); err != nil && d.err == nil {
		d.err = fmt.Errorf("--dump: %w", err)
	}
	d.count++
}

func createFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is not marked as a dump, so it will not be overwritten; remove it or name another folder", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
