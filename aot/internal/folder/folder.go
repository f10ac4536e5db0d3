// Package folder puts a package's folder in place, whole or not at all, and never at the cost of a
// file of the user's.
package folder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

// Replace has fill make a package beside dir, and then swaps it in with one rename.
// What the user keeps inside an old package, such as a CMake build folder, is carried over.
func Replace(ctx context.Context, dir string, fill func(staging string) error) error {
	target, err := filepath.Abs(scratch.Target(dir))
	if err != nil {
		return err
	}
	hidden, remove, err := scratch.Make(filepath.Dir(target))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", dir, err)
	}
	defer remove()
	staging := filepath.Join(hidden, "package")
	if err = os.Mkdir(staging, 0o777); err == nil {
		err = fill(staging)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return scratch.Blame(err, staging, dir)
	}

	// Unlike os.Rename, this replaces an empty folder. Of builds that race, it lets one through.
	if err = unix.Rename(staging, target); errors.Is(err, fs.ErrExist) {
		defer scratch.LockFolder(target)()
		generated, refusal := generatedFiles(dir)
		if refusal != nil {
			return refusal
		}
		if err := linkUserFiles(target, staging, generated); err != nil {
			return err
		}
		err = exchange(staging, target)
	}
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EXDEV) {
		return fmt.Errorf("%s is a mount point, which cannot be replaced; name a folder inside it", dir)
	} else if err != nil {
		return fmt.Errorf("cannot put the package at %s: %w", dir, err)
	}
	return nil
}

// CheckReplaceable refuses a folder that a build must not replace.
func CheckReplaceable(dir string) error {
	defer scratch.LockFolder(dir)()
	_, err := generatedFiles(dir)
	return err
}

// generatedFiles returns the paths that a build wrote into dir, or nil if dir is absent or empty.
// It fails if replacing dir could lose something of the user's.
func generatedFiles(dir string) (map[string]bool, error) {
	info, err := os.Stat(dir)
	switch {
	case dir == "":
		return nil, errors.New("no folder was given for the package")
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot write the package: %w", err)
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a file, and a package is a folder; choose another with -o", dir)
	}
	if here, err := os.Stat("."); err == nil && os.SameFile(info, here) {
		return nil, errors.New("the package cannot replace the working folder; choose another with -o")
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) == 0 {
		return nil, err
	}
	m, err := plan.Read(os.DirFS(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not an aotpack package, so it will not be overwritten; choose another folder with -o", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("%s will not be overwritten (%w); remove it or choose another folder with -o", dir, err)
	}

	generated := map[string]bool{plan.ManifestName: true}
	for _, file := range m.Files {
		name := filepath.FromSlash(file.Path)
		generated[name] = true
		// The weights are large, and nobody edits them.
		if file.Path != m.GetWeights().GetPath() && wasEdited(dir, file) {
			return nil, fmt.Errorf("%s has changed since it was generated, and a build would overwrite it; move it or remove it", filepath.Join(dir, name))
		}
	}
	return generated, nil
}

func wasEdited(dir string, file *plan.File) bool {
	_, err := file.Read(os.DirFS(dir))
	return err != nil && !errors.Is(err, fs.ErrNotExist)
}

// linkUserFiles gives staging a hard link to all in old that was not generated. Both folders are
// then complete, so there is no moment at which a crash could lose a file.
func linkUserFiles(old, staging string, generated map[string]bool) error {
	generatedDirs := map[string]bool{}
	for name := range generated {
		for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
			generatedDirs[dir] = true
		}
	}
	return filepath.WalkDir(old, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(old, path)
		if err != nil || generated[name] || generatedDirs[name] && entry.IsDir() {
			return err
		}
		if err = linkEntry(path, filepath.Join(staging, name), entry); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s was not made by aotpack, and the new package needs its place; move it", path)
		} else if err != nil {
			return fmt.Errorf("cannot keep %s in the new package (%w); move it out", path, err)
		}
		return nil
	})
}

func linkEntry(from, to string, entry fs.DirEntry) error {
	if !entry.IsDir() {
		if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
			return err
		}
		return os.Link(from, to)
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o777); err != nil {
		return err
	}
	return os.Chmod(to, info.Mode()|0o700)
}

// exchange swaps two folders. Where the file system cannot (NFS), the old one first steps aside,
// to a place that no later build sweeps.
func exchange(staging, target string) error {
	err := unix.Renameat2(unix.AT_FDCWD, staging, unix.AT_FDCWD, target, unix.RENAME_EXCHANGE)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	aside := fmt.Sprintf("%s.old-%d", target, os.Getpid())
	if err := os.Rename(target, aside); err != nil {
		return err
	}
	if err := os.Rename(staging, target); err != nil {
		return errors.Join(err, os.Rename(aside, target))
	}
	return os.Rename(aside, staging)
}
