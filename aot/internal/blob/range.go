package blob

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/aotpack/aotpack/aot/tensor"
)

// WithinRange refuses a 16-bit weight that is infinite where the old one was not. A build would
// have kept it in float32, which changes the kernels.
func WithinRange(source Source, old *tensor.Tensor) Source {
	infinity, ok := map[tensor.DType]uint16{tensor.Float16: 0x7c00, tensor.BFloat16: 0x7f80}[old.DType]
	if !ok {
		return source
	}
	return func(ctx context.Context, w io.Writer, elements int64) error {
		return source(ctx, &rangeChecker{w, old.DType, infinity, old.Data}, elements)
	}
}

type rangeChecker struct {
	w        io.Writer
	dtype    tensor.DType
	infinity uint16
	old      []byte // from the next element on
}

func (c *rangeChecker) Write(piece []byte) (int, error) {
	isInfinite := func(data []byte) bool { return binary.LittleEndian.Uint16(data)&0x7fff == c.infinity }
	for i := 0; i < len(piece); i += 2 {
		if isInfinite(piece[i:]) && !isInfinite(c.old[i:]) {
			return 0, fmt.Errorf("a new value is beyond the range of %v, which the kernels expect; build the package again", c.dtype)
		}
	}
	c.old = c.old[len(piece):]
	return c.w.Write(piece)
}
