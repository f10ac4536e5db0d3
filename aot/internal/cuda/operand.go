package cuda

import (
	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// An operand is a matrix that a main loop reads.
type operand struct {
	gemm.Operand
	value        *loop.Value
	major, minor sym.Expr // loop variables
	vectors      split
	descriptor   *TensorMap
}

func analyzeOperand(v *loop.Value, row, k sym.Expr, batch ...sym.Expr) operand {
	o := operand{Operand: gemm.Operand{KMajor: true}, value: v, major: k, minor: row}
	if v.Op != loop.Load {
		return o
	}
	access := loop.Access{Buffer: v.Buffer, Index: v.Index, Mask: v.Mask, Load: v}
	if access.Step(k) != 1 && access.Step(row) == 1 {
		o.KMajor, o.major, o.minor = false, row, k
	}
	o.Constant = v.Buffer.Space == plan.Buffer_WEIGHT
	if lanes := lanesOf(v.Buffer.DType); o.major.Extent().MultipleOf(lanes) {
		o.vectors = splitLoop(o.major, lanes)
		o.Aligned = o.vectors.vectorizes(access)
	}
	// A descriptor cannot be empty, and an empty depth does not skip the launch.
	if m, ok := describe(access, append(batch, row, k)...); ok && k.Extent().Offset(-1).NonNegative() {
		if o.minor.IsZero() && len(m.Dims) < maxTensorMapRank {
			// A single row still needs a dimension, for TMA to fill the rest of the tile with zeros.
			last := m.Dims[len(m.Dims)-1]
			stride := last.Stride.Mul(last.Extent).RoundUp(lanesOf(v.Buffer.DType))
			m.Dims, m.Box = append(m.Dims, sym.Digit{Unit: sym.One, Extent: sym.One, Stride: stride}), append(m.Box, 1)
		}
		o.descriptor, o.Affine = m, m.dimension(o.major) == 0 && m.dimension(o.minor) > 0
	}
	return o
}

func (e *emitter) operandHook(o operand, feed gemm.Feed, indices ...string) {
	e.hook(indices, "", ",", func() {
		switch feed.Hook {
		case gemm.Value:
			e.returnValue(o.value)
		case gemm.Address:
			e.newScope(o.vectors).declareVector()
			start, mask, _ := o.vectors.asVector(o.value.Index.Subst(o.vectors.subst()), o.value.Mask.Subst(o.vectors.subst()), o.value.Buffer.DType)
			if address := e.address(e.source(o.value.Buffer), start); mask.Always() {
				e.linef("return %s;", address)
			} else {
				e.linef("const bool inside = %s;", e.condition(mask))
				e.linef("return Source(%s, inside);", address)
			}
		case gemm.Coordinates:
			m := o.descriptor
			m.Box[0], m.Box[m.dimension(o.minor)] = feed.BoxInner, feed.BoxOuter
			m.SwizzleBytes, m.L2PromotionBytes = feed.SwizzleBytes, feed.L2PromotionBytes
			e.linef("return box_at(%s);", e.coordinates(m))
		}
	})
}
