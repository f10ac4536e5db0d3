package cache

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A root is the folder that the user gave the cache. It may hold their own files too, so all that
// aotpack writes goes into one folder in it, the store.
type root string

const (
	storeName     = "aotpack-store"
	scratchFolder = "scratch"
)

func (r root) store(names ...string) string {
	return filepath.Join(string(r), storeName, filepath.Join(names...))
}

// Root returns the absolute path of the cache, which it creates if need be: $AOTPACK_CACHE, or else
// a folder in the user's cache.
func Root() (string, error) {
	dir := os.Getenv("AOTPACK_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("there is no cache folder (%w); set AOTPACK_CACHE", err)
		}
		dir = filepath.Join(base, "aotpack")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("cannot make the cache folder (%w); set AOTPACK_CACHE to another", err)
	}
	return filepath.Abs(dir)
}

// makePrivate closes the store to other users, and the root too unless it serves another purpose.
func (r root) makePrivate() error {
	if r.isDedicated() {
		_ = restrict(string(r)) // It may be a volume that another user owns.
	}
	if os.Mkdir(r.store(), 0o700) == nil {
		return nil
	}
	if err := restrict(r.store()); !os.IsNotExist(err) {
		return err
	}
	return nil // The root is read-only, which matters only to those who must write.
}

func (r root) isDedicated() bool {
	info, err := os.Stat(string(r))
	if err != nil || info.Mode()&fs.ModeSticky != 0 {
		return false
	}
	children, err := os.ReadDir(string(r))
	return err == nil && !slices.ContainsFunc(children, func(child fs.DirEntry) bool {
		return child.Name() != storeName && !slices.Contains(kinds, Kind(child.Name()))
	})
}

// restrict takes away all permissions but the owner's.
func restrict(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&0o077 == 0 {
		return err
	}
	return os.Chmod(path, info.Mode()&^0o077)
}
