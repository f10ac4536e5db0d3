package sim

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/aotpack/aotpack/aot/toolchain/cache"
)

// digest names the files together with whatever else a result depends on.
func (t tree) digest(context ...string) string {
	texts := []string{cache.Name(context...)}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		texts = append(texts, name, t[name])
	}
	return cache.Name(texts...)
}

func (t tree) write(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for name, contents := range t {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(contents), 0o666); err != nil {
			return err
		}
	}
	return nil
}
