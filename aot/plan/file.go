package plan

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"
)

// BlockBytes is the size of the blocks that File.BlockChecksums covers.
const BlockBytes = 1 << 20

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewChecksum returns a CRC-32C, which is what loaders check where SHA-256 would be too slow.
func NewChecksum() hash.Hash32 { return crc32.New(castagnoli) }

// BlockSums takes the CRC-32C of each block of the bytes that are written to it.
type BlockSums struct {
	Size int64
	Sums []uint32
}

// Write never fails.
func (b *BlockSums) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		filled := int(b.Size % BlockBytes)
		if filled == 0 {
			b.Sums = append(b.Sums, 0)
		}
		n, last := min(len(rest), BlockBytes-filled), &b.Sums[len(b.Sums)-1]
		*last = crc32.Update(*last, castagnoli, rest[:n])
		b.Size, rest = b.Size+int64(n), rest[n:]
	}
	return len(data), nil
}

// A Digest describes the bytes that are written to it as an entry of Manifest.Files.
type Digest struct {
	whole  hash.Hash
	blocks BlockSums
}

// NewDigest returns the digest of an empty file.
func NewDigest() *Digest { return &Digest{whole: sha256.New()} }

// Write never fails.
func (d *Digest) Write(data []byte) (int, error) {
	return io.MultiWriter(d.whole, &d.blocks).Write(data)
}

// File returns the entry for what has been written so far.
func (d *Digest) File(path string) *File {
	return &File{Path: path, Size: d.blocks.Size, Sha256: d.whole.Sum(nil), BlockChecksums: slices.Clone(d.blocks.Sums)}
}

// FileAt returns the entry of m.Files with that path, or nil.
func (m *Manifest) FileAt(path string) *File {
	for _, f := range m.Files {
		if f.Path == path {
			return f
		}
	}
	return nil
}

// Blocks returns how many blocks the file has.
func (f *File) Blocks() int64 { return f.Size/BlockBytes + min(f.Size%BlockBytes, 1) }

func (f *File) checkSize(size int64) error {
	if size != f.Size {
		return fmt.Errorf("changed or truncated: it has %d bytes and should have %d", size, f.Size)
	}
	return nil
}

// Check reads contents and reports whether they are the file's.
func (f *File) Check(contents io.Reader) error {
	whole := sha256.New()
	if _, err := io.Copy(whole, io.LimitReader(contents, f.Size+1)); err != nil {
		return err
	}
	if !bytes.Equal(whole.Sum(nil), f.Sha256) {
		return errors.New("changed since the package was built: its SHA-256 is not the manifest's")
	}
	return nil
}

// CheckBlock reports whether contents are those of a block of the weights' file.
func (f *File) CheckBlock(index int64, contents []byte) error {
	if crc32.Checksum(contents, castagnoli) != f.BlockChecksums[index] {
		return fmt.Errorf("changed since the package was built: the block at byte %d does not match its checksum", index*BlockBytes)
	}
	return nil
}
