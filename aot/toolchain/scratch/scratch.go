// Package scratch prepares files and folders out of sight, so that they appear whole or not at all.
//
// It is not a supported API. It cannot be internal, since the command imports it as well as the
// compiler.
package scratch

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Prefix starts the name of every scratch folder.
const Prefix = ".aotpack-partial-"

// Make makes a folder in parent, locked for as long as it is in use. That is how the leftovers of
// a process that was killed are recognised, and they are removed here.
func Make(parent string) (dir string, remove func(), err error) {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return "", nil, err
	}
	Sweep(parent)
	if dir, err = os.MkdirTemp(parent, Prefix); err != nil {
		return "", nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX) // Where locks fail, nothing is ever swept.
	return dir, func() {
		_ = os.RemoveAll(dir)
		_ = lock.Close()
	}, nil
}

// Sweep removes the scratch folders in parent whose processes have ended.
func Sweep(parent string) {
	children, _ := os.ReadDir(parent)
	for _, child := range children {
		if child.IsDir() && strings.HasPrefix(child.Name(), Prefix) {
			removeIfAbandoned(filepath.Join(parent, child.Name()))
		}
	}
}

func removeIfAbandoned(dir string) {
	lock, err := os.Open(dir)
	if err != nil {
		return
	}
	defer lock.Close()
	// An empty folder's owner may be just about to lock it.
	if names, _ := lock.Readdirnames(1); len(names) > 0 && unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = os.RemoveAll(dir)
	}
}

// WriteFile replaces the file at path, or the one that a link there points to, and keeps its
// permissions. A pipe or a device is written in place.
func WriteFile(path string, fill func(io.Writer) error) error {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		return fillFile(path, os.O_WRONLY, fill)
	}
	target := Target(path)
	dir, remove, err := Make(filepath.Dir(target))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer remove()
	partial := filepath.Join(dir, "file")
	if err := fillFile(partial, os.O_WRONLY|os.O_CREATE, fill); err != nil {
		return Blame(err, partial, path)
	}
	if old != nil {
		_ = os.Chmod(partial, old.Mode().Perm()) // Some file systems have none.
	}
	return os.Rename(partial, target)
}

func fillFile(path string, flags int, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	return cmp.Or(fill(out), out.Flush(), file.Close())
}

// Target follows a symbolic link at path, so that the link survives a rename onto the result.
func Target(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// Blame restates a failure to write at or below partial as one to write final, which the user knows.
func Blame(err error, partial, final string) error {
	for cause := err; ; {
		failure, ok := errors.AsType[*fs.PathError](cause)
		if !ok {
			return err
		}
		if cause = failure.Err; strings.HasPrefix(failure.Path, partial) {
			err = &fs.PathError{Op: "cannot write", Path: final, Err: cause}
		}
	}
}

// LockFolder waits until it alone has locked the folder that is at dir, which an earlier holder may
// have replaced. If there is none, or the file system has no locks, it does nothing.
func LockFolder(dir string) (unlock func()) {
	for {
		lock, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return func() {}
		}
		_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
		locked, _ := lock.Stat()
		if current, err := os.Stat(dir); err != nil || locked == nil || os.SameFile(locked, current) {
			return func() { _ = lock.Close() }
		}
		_ = lock.Close()
	}
}
