package onnx

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/aotpack/aotpack/aot/internal/confine"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/tensor"
)

// DataFiles lists the files beside the model at path that hold its tensors, by their locations.
func DataFiles(path string) ([]string, error) {
	f, err := Read(path)
	if err != nil {
		return nil, err
	}
	defer f.Release()
	locations := map[string]bool{}
	err = protorange.Range(f.Model.ProtoReflect(), func(path protopath.Values) error {
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		if entry, ok := message.Interface().(*onnxpb.Entry); ok && entry.GetKey() == "location" {
			// A file that is missing or refused is one that no node reads.
			if _, err := f.open(entry.GetValue()); err == nil {
				locations[filepath.Clean(entry.GetValue())] = true
			}
		}
		return nil
	})
	return slices.Sorted(maps.Keys(locations)), err
}

// Tensor returns a stored tensor, wherever its data is.
func (f *File) Tensor(stored *onnxpb.Tensor) (*tensor.Tensor, error) {
	if _, isNibble := graph.ByteOf(tensor.DType(stored.GetDataType())); isNibble {
		return f.nibbles(stored)
	}
	if !onnxpb.IsExternal(stored) {
		return DecodeTensor(stored)
	}
	dtype, err := ops.ElementType(int64(stored.GetDataType()))
	if err != nil {
		return nil, err
	}
	size, err := tensor.ByteSize(dtype, stored.Dims)
	if err != nil {
		return nil, err
	}
	entries := map[string]string{"offset": "0", "length": "0"}
	for _, entry := range stored.ExternalData {
		entries[entry.GetKey()] = entry.GetValue()
	}
	data, err := f.read(entries["location"], entries["offset"], entries["length"], size)
	if err != nil {
		return nil, fmt.Errorf("external data %q: %w", entries["location"], err)
	}
	return &tensor.Tensor{DType: dtype, Shape: stored.Dims, Data: data}, nil
}

func (f *File) read(location, offsetText, lengthText string, size int64) ([]byte, error) {
	offset, err := strconv.ParseInt(offsetText, 10, 64)
	if err != nil || offset < 0 {
		return nil, fmt.Errorf("%q is not an offset", offsetText)
	}
	// Some exporters write a length of 0 for one that they leave to the shape.
	if length, err := strconv.ParseInt(lengthText, 10, 64); err != nil || length != size && length != 0 {
		return nil, fmt.Errorf("the length is given as %q, but the tensor has %d bytes", lengthText, size)
	}
	file, err := f.open(location)
	if err != nil {
		return nil, err
	}
	if have := int64(len(file)); offset > have || size > have-offset {
		return nil, fmt.Errorf("the file has %d bytes, too few for %d at offset %d; it may be cut short or belong to another model", have, size, offset)
	}
	return file[offset : offset+size : offset+size], nil
}

func (f *File) open(location string) ([]byte, error) {
	if !filepath.IsLocal(location) {
		return nil, errors.New("the location must be a relative path within the model's folder")
	}
	path := filepath.Join(filepath.Dir(f.Path), location)
	data, ok := f.mapped[path]
	if !ok {
		err := confine.CheckBeside(f.Path, location)
		if err != nil {
			return nil, fmt.Errorf("%w; put the file itself in the model's folder, not a link to it", err)
		}
		if data, err = mapFile(path); err != nil {
			return nil, fmt.Errorf("%w; it must be copied along with the model, to %s", err, path)
		}
		f.mapped[path] = data
	}
	if isLFSPointer(data) {
		return nil, errors.New("it is " + lfsAdvice)
	}
	return data, nil
}

// Release unmaps the memory that the file's tensors point into.
func (f *File) Release() {
	for _, data := range f.mapped {
		unmap(data)
	}
	clear(f.mapped)
}
