package loop

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// What makes a product one of few rows, whose time is that of reading its weights. Its main loop
// keeps the rows whole in shared memory.
const (
	FewRows = 16
	// FewestRows are the columns of one mma.sync. More take it twice the time or the room.
	FewestRows = 8
	// KeptRowBytes is the most that a single row may take there.
	KeptRowBytes = 64 << 10
	// Slice is how many neighbours along k must share a scale and a zero point.
	Slice = 32
)

// FitsPrologue reports whether every target can stream weights past so many computed rows of 16 bits. No
// other main loop takes those, so one row must leave room for two stages in the least shared memory.
// Many long rows would have two blocks read each weight, which takes longer than a launch for the rows.
func FitsPrologue(rows, depth int64) bool {
	if rows > FewestRows {
		depth *= 2
	}
	return rows <= FewRows && 2*depth*max(rows, 2) <= KeptRowBytes
}

// A Field is an element of a weight that is read as an array of fields of so many bits, which may
// be fewer than its type has. The zero value is none.
type Field struct {
	Buffer *Buffer
	Index  sym.Expr
	Bits   int64
}

// Streamed are weights that can be read as plain lines of bytes along k. Each is
// (Value - zero point) × Scale, where the zero point is Zero if that exists, and otherwise Offset.
type Streamed struct {
	Value, Scale, Zero Field
	Offset             int64
}

// StreamedWeights finds that form of the second operand of n, which may be any nest.
func StreamedWeights(n *Nest) (w Streamed, ok bool) {
	kind, isProduct := n.Kind.(Contraction)
	if !isProduct || !kind.Element.IsFloat() || kind.Element.Size() != 2 || !kind.Terms.Always() {
		return w, false
	}
	k, v := n.Inner, n.Operands[1]
	if depth, fixed := k.Extent().Const(); !fixed || depth%Slice != 0 || 2*depth > KeptRowBytes {
		return w, false
	}
	if w.Value, ok = wholeField(v); !ok || v.Buffer.DType != kind.Element {
		w, ok = quantized(v)
	}
	if !ok {
		return w, false
	}
	line := w.Value.Index.Sub(k)
	return w, !line.Uses(k) && line.MultipleOf(128/w.Value.Bits) && IsSameFor(w.Scale.Index, k, Slice) && IsSameFor(w.Zero.Index, k, Slice)
}

// IsSameFor reports whether e stays the same within each run of so many values of the loop variable v.
func IsSameFor(e, v sym.Expr, run int64) bool {
	within := sym.Index("within", sym.Const(run))
	return !e.Subst(sym.Substitution{v: sym.Index("run", v.Extent().CeilDiv(run)).Scale(run).Add(within)}).Uses(within)
}

func quantized(v *Value) (w Streamed, ok bool) {
	for v.Is(graph.Cast) && v.DType.IsFloat() && v.DType.Size() > 1 && v.Args[0].DType.IsFloat() {
		v = v.Args[0]
	}
	if v.Is(graph.Mul) {
		w.Scale, ok = wholeField(exactly(v.Args[1]))
		if !ok || !w.Scale.Buffer.DType.IsFloat() || w.Scale.Bits < 16 || w.Scale.Bits > 32 {
			return w, false
		}
		v = exactly(v.Args[0])
	}
	var zero *Value
	if v.Is(graph.Sub) && v.DType.IsFloat() {
		v, zero = v.Args[0], exactly(v.Args[1])
	}
	if w.Value, ok = integerField(exactly(v)); !ok || zero == nil {
		return w, ok
	}
	if zero.Op == Const {
		offset, least := zero.Const.Float(), graph.Max.Identity(w.Value.Buffer.DType).Float()
		w.Offset = int64(offset)
		return w, offset == math.Trunc(offset) && offset >= least && offset < least+math.Exp2(float64(w.Value.Bits))
	}
	w.Zero, ok = integerField(zero)
	return w, ok && w.Zero.Bits == w.Value.Bits && w.Zero.Buffer.DType == w.Value.Buffer.DType
}

// exactly looks through casts that change no number.
func exactly(v *Value) *Value {
	for v.Is(graph.Cast) && v.DType.IsFloat() && v.DType.Size() > v.Args[0].DType.Size() {
		v = v.Args[0]
	}
	return v
}

func wholeField(v *Value) (Field, bool) {
	if v.Op != Load || v.Buffer.Space != plan.Buffer_WEIGHT || !v.Mask.Always() || len(v.Args) > 0 {
		return Field{}, false
	}
	return Field{v.Buffer, v.Index, 8 * int64(v.Buffer.DType.Size())}, true
}

// integerField recognises a byte, or an unsigned nibble.
func integerField(v *Value) (Field, bool) {
	if v.DType != tensor.Uint8 && v.DType != tensor.Int8 {
		return Field{}, false
	}
	if !v.Is(graph.And) {
		return wholeField(v)
	}
	byteOf, mask, shift := v.Args[0], v.Args[1], sym.Expr{}
	if byteOf.Is(graph.Shr) {
		amount := byteOf.Args[1]
		if amount.Is(graph.Cast) {
			amount = amount.Args[0]
		}
		var known bool
		if shift, known = amount.asIndex(); !known || len(amount.Args) > 0 {
			return Field{}, false
		}
		byteOf = byteOf.Args[0]
	}
	f, ok := wholeField(byteOf)
	isNibble := v.DType == tensor.Uint8 && mask.Op == Const && mask.Const.Int() == 15 && shift.MultipleOf(4) && sym.Within(shift, sym.Const(8))
	return Field{f.Buffer, f.Index.Scale(2).Add(shift.Div(sym.Const(4))), 4}, ok && isNibble
}
