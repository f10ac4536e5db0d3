package kernel

import (
	"slices"
	"strconv"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestDescribe(t *testing.T) {
	for _, c := range []struct {
		name                   string
		shape, strides         []int64
		offset                 int64
		wantShape, wantStrides []int64 // innermost first; nil if there is no descriptor
	}{
		{"singleton and zero-stride dimensions go", []int64{64, 4, 1, 1}, []int64{0, 1, 0, 0}, 0, []int64{4}, []int64{1}},
		{"the rest are sorted", []int64{3, 4, 1, 1, 64}, []int64{64, 192, 0, 0, 1}, 0, []int64{64, 3, 4}, []int64{1, 64, 192}},
		{"a transposition", []int64{16, 32}, []int64{1, 16}, 8, []int64{16, 32}, []int64{1, 16}},
		{"nothing is contiguous", []int64{16, 32}, []int64{64, 2}, 0, nil, nil},
		{"an unaligned stride", []int64{16, 30}, []int64{30, 1}, 0, nil, nil},
		{"an unaligned start", []int64{16, 32}, []int64{32, 1}, 4, nil, nil},
		{"overlapping rows", []int64{16, 32}, []int64{8, 1}, 0, nil, nil},
		{"six dimensions", []int64{2, 2, 2, 2, 2, 8}, []int64{512, 256, 128, 64, 32, 1}, 0, nil, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			var vars []sym.Expr
			index := sym.Const(c.offset)
			for axis, size := range c.shape {
				vars = append(vars, sym.Index("i"+strconv.Itoa(axis), sym.Const(size)))
				index = index.Add(vars[axis].Scale(c.strides[axis]))
			}
			var shape, strides []int64
			if m, ok := Describe(loop.Access{Buffer: &loop.Buffer{DType: tensor.Float16}, Index: index, Load: &loop.Value{}}, vars...); ok {
				for _, d := range m.Dims {
					shape, strides = append(shape, d.Extent.Typical()), append(strides, d.Stride.Typical())
				}
			}
			if !slices.Equal(shape, c.wantShape) || !slices.Equal(strides, c.wantStrides) {
				t.Errorf("got shape %v and strides %v, want %v and %v", shape, strides, c.wantShape, c.wantStrides)
			}
		})
	}
}

func TestOnlyLoadsMayEndInsideAVector(t *testing.T) {
	row, column := sym.Index("row", sym.Const(64)), sym.Index("column", sym.Const(125))
	for _, load := range []*loop.Value{nil, {}} {
		a := loop.Access{Buffer: &loop.Buffer{DType: tensor.Float16}, Index: row.Scale(128).Add(column), Load: load}
		if _, ok := Describe(a, row, column); ok != (load != nil) {
			t.Errorf("with the load %v, there is a descriptor: %t", load, ok)
		}
	}
}
