// Package confine keeps the paths that a downloaded file names within that file's folder, wherever
// symbolic links lead. It judges a folder at rest, not one that is being changed meanwhile.
package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// CheckWrite refuses a path that leads out of dir. The path need not exist yet.
func CheckWrite(dir, path string) error {
	return check(dir, path, func(string) []string { return nil })
}

// CheckRead is like CheckWrite, but a snapshot in a Hugging Face cache may also reach that cache's blobs.
func CheckRead(dir, path string) error { return check(dir, path, blobFolders) }

// CheckBeside refuses a location, relative to the folder of file, that leads out of that folder.
// If file is itself a link, the location may lead to where that does.
func CheckBeside(file, location string) error {
	dir := filepath.Dir(file)
	path := filepath.Join(dir, location)
	if CheckWrite(dir, file) == nil {
		return CheckWrite(dir, path)
	}
	original, err := resolve(file)
	if err != nil {
		return err
	}
	return check(dir, path, func(folder string) []string {
		store := filepath.Dir(original)
		if filepath.Base(store) == blobs {
			return append(blobFolders(folder), store)
		}
		return append(blobFolders(folder), filepath.Join(store, location))
	})
}

// check lets path lead into dir, or into one of the places that others gives for the resolved dir.
func check(dir, path string, others func(folder string) []string) error {
	folder, err := resolve(dir)
	if err != nil {
		return err
	}
	target, err := resolve(path)
	if err != nil {
		return err
	}
	holdsTarget := func(place string) bool {
		inner, err := filepath.Rel(place, target)
		return err == nil && filepath.IsLocal(inner)
	}
	if !slices.ContainsFunc(append(others(folder), folder), holdsTarget) {
		return fmt.Errorf("%s leads to %s, outside %s", path, target, folder)
	}
	return nil
}

const blobs = "blobs"

// blobFolders returns where the files below CACHE/REPOSITORY/snapshots are stored: in the
// repository's own blobs, or in those that all repositories share.
func blobFolders(folder string) []string {
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if filepath.Base(folder) == "snapshots" {
			return []string{filepath.Join(folder, "..", blobs), filepath.Join(folder, "..", "..", blobs)}
		}
	}
	return nil
}

// resolve returns the absolute path, free of links, of a file that exists or that could be made.
func resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + "/" + path // Join would cancel a link against a ".." after it.
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	path = strings.TrimRight(path, "/")
	parent, name := filepath.Split(path)
	if _, absent := os.Lstat(path); absent == nil || name == ".." {
		return "", fmt.Errorf("%s leads nowhere", path)
	}
	resolved, err = resolve(parent)
	return filepath.Join(resolved, name), err
}
