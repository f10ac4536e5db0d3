package weights

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/tensor"
)

// WriteNPZ writes an uncompressed NumPy .npz file. Equal tensors give equal bytes.
func WriteNPZ(w io.Writer, tensors map[string]*tensor.Tensor) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		start, err := npyStart(tensors[name])
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy"})
		if err != nil {
			return err
		}
		for _, part := range [][]byte{start, tensors[name].Data} {
			if _, err := member.Write(part); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

// npyStart returns what precedes t's data in a .npy file of version 1.
func npyStart(t *tensor.Tensor) ([]byte, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	var sizes strings.Builder
	for _, size := range t.Shape {
		fmt.Fprintf(&sizes, "%d,", size)
	}
	for code, dtype := range npyTypes {
		if dtype == t.DType {
			const alignment, version = 64, "\x01\x00"
			header := fmt.Sprintf("{'descr': '<%s', 'fortran_order': False, 'shape': (%s)}", code, &sizes)
			header += strings.Repeat(" ", alignment-1-(len(npyMagic+version)+2+len(header))%alignment) + "\n"
			return append(binary.LittleEndian.AppendUint16([]byte(npyMagic+version), uint16(len(header))), header...), nil
		}
	}
	return nil, fmt.Errorf("NumPy has no %v; use the safetensors format", t.DType)
}
