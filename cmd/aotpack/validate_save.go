package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
	"github.com/aotpack/aotpack/weights"
)

// savedSteps is the folder that --save names.
type savedSteps string

func (dir savedSteps) save(sample, launch int, kernel string, tensors map[string]*tensor.Tensor) error {
	path := filepath.Join(string(dir), fmt.Sprint("sample", sample), fmt.Sprintf("%03d-%s.safetensors", launch, kernel))
	if err := savedStepKind.checkReplaceable(path); err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	return scratch.WriteFile(path, func(w io.Writer) error { return weights.WriteSafetensors(w, tensors) })
}

// clear removes an earlier run's files, which would pass for this one's.
func (dir savedSteps) clear() error {
	names, err := fs.Glob(os.DirFS(string(dir)), "sample[0-9]*/[0-9][0-9][0-9]*-*.safetensors")
	for _, name := range names {
		if path := filepath.Join(string(dir), name); savedStepKind.describes(path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
