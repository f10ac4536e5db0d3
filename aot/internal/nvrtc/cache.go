package nvrtc

import (
	"context"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/aotpack/aotpack/aot/toolchain/cache"
)

// An entry of the cache has one file: the parts of an output, each after its length, compressed.
const entryFile = "output.zst"

// Neither constructor can fail with these options.
var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30))
)

// cacheKey hashes everything that a compilation depends on. The options hold the architecture.
func cacheKey(compiler string, job Job) string {
	texts := []string{compiler, job.Name, job.Source, cache.Name(job.Options...)}
	for _, name := range slices.Sorted(maps.Keys(job.Headers)) {
		texts = append(texts, name, job.Headers[name])
	}
	return cache.Name(texts...)
}

func (c *Compiler) recall(key string) (*output, bool) {
	dir, ok := c.cache.Get(key)
	if !ok {
		return nil, false
	}
	packed, err := os.ReadFile(filepath.Join(dir, entryFile))
	if err != nil {
		return nil, false
	}
	data, err := decoder.DecodeAll(packed, nil)
	if err != nil {
		return nil, false
	}
	var out output
	for _, field := range []*[]byte{&out.cubin, &out.ptx, &out.log} {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n) {
			return nil, false
		}
		*field, data = data[n:][:size:size], data[n:][size:]
	}
	return &out, true
}

func (c *Compiler) remember(ctx context.Context, key string, out *output) error {
	var data []byte
	for _, field := range [][]byte{out.cubin, out.ptx, out.log} {
		data = append(binary.AppendUvarint(data, uint64(len(field))), field...)
	}
	_, err := c.cache.Make(ctx, key, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, entryFile), encoder.EncodeAll(data, nil), 0o600)
	})
	return err
}
