package schedule

import (
	"testing"

	"github.com/aotpack/aotpack/aot/internal/cuda"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

// A copy of a few elements needs 64 bits only for where it reads or for what it tests.
func TestIndexWidth(t *testing.T) {
	i := sym.Index("i", sym.Const(64))
	far := sym.Dim("far", sym.Range{Min: 0, Typical: 1, Max: 1 << 32})
	for name, c := range map[string]struct {
		index sym.Expr
		mask  loop.Mask
		wide  bool
	}{
		"near":                    {index: i.Scale(1 << 20)},
		"far":                     {index: i.Scale(1 << 26), wide: true},
		"near, by a far quotient": {index: i.Add(far).Div(sym.Const(1 << 20)), wide: true},
		"near, under a far mask":  {index: i, mask: loop.Mask{}.And(far.Sub(i)), wide: true},
	} {
		program := &loop.Program{Pool: loop.NewPool()}
		in, out := &loop.Buffer{DType: tensor.Float32, Size: sym.Const(1 << 33)}, &loop.Buffer{DType: tensor.Float32, Size: i.Extent()}
		store := loop.Store{Buffer: out, Index: i, Value: program.Pool.Load(in, in.DType, c.index, c.mask)}
		nest := &loop.Nest{Kind: loop.Pointwise{}, Axes: []sym.Expr{i}, Stores: []loop.Store{store}}
		k, err := Kernel(program, loop.Kernel{nest}, target.For(embed.Arch{Major: 8}), policy.Policy{})
		if err != nil {
			t.Fatal(err)
		}
		if k.WideIndices != c.wide {
			t.Errorf("%s: its indices are wide: %t", name, k.WideIndices)
		}
		k.WideIndices = false
		if _, err := cuda.Print(k.Kernel); (err != nil) != c.wide {
			t.Errorf("%s: printing it with 32 bits gives the error %v", name, err)
		}
	}
}
