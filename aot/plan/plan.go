// Package plan is the stored form of a compiled model: its entries, with their dimensions, buffers
// and steps, and its kernels. The C++ wrapper prints a plan and the Go runtime interprets it.
//
// Methods of Manifest and Entry assume that the manifest has passed Check.
//
// It is not a supported API. It cannot be internal, since the compiler, the runtime and the wrapper
// all import it.
package plan

//go:generate protoc --go_out=. --go_opt=paths=source_relative manifest.proto

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	// FormatVersion is the format that Encode writes and the newest that Decode reads.
	FormatVersion = 2
	// ManifestName is the manifest's path in a package.
	ManifestName = "manifest.pb"
	// Alignment divides the device address of every buffer.
	Alignment = 16
)

const (
	versionField  protowire.Number = 1
	checksumField protowire.Number = 1000
)

// Encode checks m and returns its stored form, with the format version and checksum filled in.
// Equal manifests give equal bytes.
func Encode(m *Manifest) ([]byte, error) {
	if err := checkStored(m); err != nil {
		return nil, err
	}
	m = proto.CloneOf(m)
	m.FormatVersion, m.Checksum = FormatVersion, nil
	body, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	data := append(body, trailer(body)...)
	return data, cmp.Or(checkManifestSize(int64(len(data))), survey(data))
}

// Decode parses and checks a stored manifest. One of an earlier format comes back in today's, though
// FormatVersion still says what was stored.
func Decode(data []byte) (*Manifest, error) {
	// The version is read first and alone, since a newer format may change all that follows it.
	version := leadingVersion(data)
	switch {
	case version == 0:
		return nil, errors.New("not an aotpack manifest")
	case version > FormatVersion:
		return nil, fmt.Errorf("the package has format version %d and this release reads up to %d: upgrade aotpack",
			version, FormatVersion)
	}
	end := len(data) - len(trailer(nil))
	if end < 0 || !bytes.Equal(data[end:], trailer(data[:end])) {
		return nil, errors.New("changed or truncated: the checksum does not match")
	}
	err := checkManifestSize(int64(len(data)))
	if err == nil && version == 1 {
		data, err = migrate(data)
	}
	if err = cmp.Or(err, survey(data)); err != nil {
		return nil, err
	}
	m := new(Manifest)
	if err := proto.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if err := checkStored(m); err != nil {
		return nil, err
	}
	return m, nil
}

func leadingVersion(data []byte) uint64 {
	rest, ok := bytes.CutPrefix(data, protowire.AppendTag(nil, versionField, protowire.VarintType))
	if !ok {
		return 0
	}
	version, _ := protowire.ConsumeVarint(rest)
	return version
}

// trailer returns the encoded checksum field that follows body.
func trailer(body []byte) []byte {
	sum := sha256.Sum256(body)
	return protowire.AppendBytes(protowire.AppendTag(nil, checksumField, protowire.BytesType), sum[:])
}
