package aot

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/internal/confine"
)

// readFoundConfig reads an aotpack.toml that the user did not name. It may have come with a
// download, so it is data: it runs no code, and reaches no file outside its folder.
func readFoundConfig(path string, omit []string) (Config, error) {
	distrust := func(err error) error {
		return fmt.Errorf("%s: %w\nA file that is only found in a folder may not run code or reach outside it. "+
			"To trust this one, name it in the folder's place: %s", path, err, path)
	}
	dir := filepath.Dir(path)
	if err := confine.CheckRead(dir, path); err != nil {
		return Config{}, distrust(err)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return Config{}, fmt.Errorf("%s is not a regular file", path)
	}
	config, err := readNamedConfig(path, omit)
	if err != nil {
		return Config{}, err
	}
	if err := cmp.Or(config.Options.checkNoCode(), config.Options.checkWithin(dir, omit)); err != nil {
		return Config{}, distrust(err)
	}
	return config, nil
}

func (o Options) checkNoCode() error {
	switch {
	case o.Python != "":
		return errors.New("python names a program to start")
	case o.NVRTC != "":
		return errors.New("nvrtc names a library to load")
	case o.Kernels != "":
		return errors.New("its kernels are code")
	case o.modelIsProgram():
		return errors.New("its model is a program of kernels, which are code")
	}
	return nil
}

// checkWithin covers the files that the keys name, and those that a build derives from them.
func (o Options) checkWithin(dir string, omit []string) (first error) {
	check := func(key string, allowed func(dir, path string) error, paths ...string) {
		for _, path := range paths {
			if first != nil || path == "" {
				continue
			}
			if err := allowed(dir, path); err != nil {
				first = fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	// The importer keeps external data within the model's folder.
	check("model", confine.CheckRead, o.Model, filepath.Dir(o.Model))
	check("const", confine.CheckRead, slices.Sorted(maps.Values(o.constFiles()))...)
	check("sample", confine.CheckRead, o.Samples...)
	for _, root := range o.Samples {
		if first == nil {
			check("sample", confine.CheckRead, dataset.Files(root)...)
		}
	}
	if !slices.Contains(omit, "tuning") {
		if check("tuning", confine.CheckRead, o.tuningPath()); o.Tune {
			check("tuning", confine.CheckWrite, o.tuningPath())
		}
	}
	check("dump", confine.CheckWrite, o.Dump)
	// The default output is in the working folder, which is the user's own unless it came with the file.
	if o.Output != "" || !slices.Contains(omit, "output") && confine.CheckWrite(dir, ".") == nil {
		check("output", confine.CheckWrite, o.OutputDir())
	}
	return first
}
