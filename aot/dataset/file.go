package dataset

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/weights"
)

// ReadTensor returns a file's only tensor or, if it holds several, the one called name.
func ReadTensor(path, name string) (*tensor.Tensor, error) {
	tensors, err := readTensors(path)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(tensors))
	if len(names) == 1 {
		name = names[0]
	}
	if tensors[name] == nil {
		return nil, fmt.Errorf("%s has no tensor called %q, only %q", path, name, names)
	}
	return tensors[name], nil
}

// readTensors reads a file of any supported kind. A .npy file's tensor takes the file's name, and a
// .pb file's has its own, which may be empty.
func readTensors(path string) (map[string]*tensor.Tensor, error) {
	if !IsTensorFile(path) {
		return nil, fmt.Errorf("%s is not a .safetensors, .npz, .npy or .pb file", path)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // A pipe would block, and a device may never end.
		return nil, fmt.Errorf("%s is not a regular file", path)
	case extension(path) == ".pb":
		name, t, err := onnx.ReadTensorFile(path)
		return map[string]*tensor.Tensor{name: t}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tensors, err := parseTensors(path, io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tensors, nil
}

func parseTensors(path string, contents *io.SectionReader) (map[string]*tensor.Tensor, error) {
	const lfsPointer = "version https://git-lfs"
	start := make([]byte, len(lfsPointer))
	n, _ := contents.ReadAt(start, 0) // A failure recurs below.
	switch {
	case string(start) == lfsPointer:
		return nil, errors.New("it is a Git LFS pointer; run `git lfs pull` to get the data")
	case extension(path) == ".npy":
		t, err := weights.ReadNPY(contents)
		return map[string]*tensor.Tensor{stem(path): t}, err
	case extension(path) == ".npz":
		return weights.ReadNPZ(contents, contents.Size())
	}
	if err := weights.CheckSafetensorsStart(start[:n], contents.Size()); err != nil {
		return nil, err
	}
	data := make([]byte, contents.Size())
	if _, err := io.ReadFull(contents, data); err != nil {
		return nil, err
	}
	return weights.ReadSafetensors(data)
}

// parsePosition takes "input_3" apart.
func parsePosition(key string) (noun string, position uint32, ok bool) {
	noun, digits, _ := strings.Cut(key, "_")
	k, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || noun != "input" && noun != "output" {
		return "", 0, false
	}
	return noun, uint32(k), true
}

// IsTensorFile reports whether path is named as a file of tensors is.
func IsTensorFile(path string) bool {
	return extension(path) == ".pb" || extension(path) == ".npy" || isArchive(path)
}

// isArchive reports whether path is of a kind that holds named tensors.
func isArchive(path string) bool {
	return extension(path) == ".safetensors" || extension(path) == ".npz"
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
