// Package zipfile opens ZIP files within a bound on memory.
//
// It is not a supported API. It cannot be internal, since the runtime imports it as well as
// weights.
package zipfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zip"
)

// maxDirectoryBytes has room for the most files that a package can have, with the longest paths.
const maxDirectoryBytes = 40 << 20

// Open is like zip.NewReader, which would decode a directory of any size. It accepts any names, so a
// caller that takes them for paths must check them.
func Open(r io.ReaderAt, size int64) (*zip.Reader, error) {
	metered := &meteredReader{ReaderAt: r, room: maxDirectoryBytes}
	file, err := zip.NewReader(metered, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, err
	}
	metered.opened = true
	return file, nil
}

type meteredReader struct {
	io.ReaderAt
	room   int
	opened bool
}

func (m *meteredReader) ReadAt(to []byte, offset int64) (int, error) {
	if !m.opened {
		if m.room -= len(to); m.room < 0 {
			return 0, fmt.Errorf("its ZIP directory is past the limit of %d bytes", maxDirectoryBytes)
		}
	}
	return m.ReaderAt.ReadAt(to, offset)
}
