package cppengine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
)

// A source is a package to be built.
type source struct {
	fsys     fs.FS
	manifest *plan.Manifest
}

func (s source) verify() error {
	for _, file := range s.manifest.Files {
		if err := check(s.fsys, file); err != nil {
			return err
		}
	}
	return nil
}

// check compares a file of fsys with the manifest's entry for it.
func check(fsys fs.FS, file *plan.File) error {
	contents, err := file.Open(fsys)
	if err == nil {
		defer contents.Close()
		err = file.Check(contents)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	return nil
}

// projectFiles returns the files that CMake needs.
func (s source) projectFiles() (files []*plan.File) {
	for _, file := range s.manifest.Files {
		switch top, _, _ := strings.Cut(file.Path, "/"); top {
		case "CMakeLists.txt", "aotpack", "include", "src":
			files = append(files, file)
		default:
			if isObject(file.Path) {
				files = append(files, file)
			}
		}
	}
	return files
}

func isObject(name string) bool { return path.Ext(name) == ".o" }

// update makes a file under dir equal to the package's, and leaves it untouched if it already is.
func (s source) update(dir string, file *plan.File) error {
	if check(os.DirFS(dir), file) == nil {
		return nil
	}
	return s.copy(dir, file.Path)
}

// copyExternalWeights gives dir what a runner reads of a package whose weights are not linked in.
func (s source) copyExternalWeights(dir string) error {
	w := s.manifest.Weights
	if !w.GetExternal() {
		return nil
	}
	if err := s.copy(dir, plan.ManifestName); err != nil || w.Size == 0 {
		return err
	}
	return s.copy(dir, w.Path)
}

func (s source) copy(dir, name string) error {
	from, err := s.fsys.Open(name)
	if err != nil {
		return err
	}
	defer from.Close()
	target := filepath.Join(dir, filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	to, err := os.Create(target)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
