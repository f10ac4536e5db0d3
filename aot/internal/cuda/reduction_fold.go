package cuda

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/loop"
)

// A fold is the accumulator of a Reduce, and for an online softmax of its sum as well.
type fold struct {
	value, sum    *loop.Value
	name, partial string // the variable, and this lane's part of it
	functor       string
}

func (r *reducer) startFold(v, sum *loop.Value) fold {
	f := fold{value: v, sum: sum, name: r.fresh(string(v.Fn)), functor: functor(v.Fn)}
	start := literal(v.Fn.Identity(v.DType))
	if f.sum != nil {
		f.functor, start = "OnlineSoftmax", "SoftmaxState{-infinity(), 0}"
	}
	if f.partial = f.name; r.Rows.Lanes > 1 {
		f.partial, start = r.element(f.name), fmt.Sprintf("splat<%d>(%s)", r.Lanes, start)
	}
	r.linef("auto %s = %s;", f.name, start)
	return f
}

func (f fold) add(lane *scope) string {
	term := lane.name(f.value.Operands()[0])
	switch {
	case f.sum != nil:
		return fmt.Sprintf("%[1]s = OnlineSoftmax{}(%[1]s, {%s, 1});", f.partial, term)
	case operators[f.value.Fn] != "":
		return fmt.Sprintf("%s %s= %s;", f.partial, operators[f.value.Fn], term)
	}
	return fmt.Sprintf("%[1]s = %s(%[1]s, %[3]s);", f.partial, genericFunctions[f.value.Fn], term)
}

func (r *reducer) finishFold(f fold) {
	if r.Team > 1 {
		functor, team := f.functor, fmt.Sprint(r.Team)
		if r.Rows.Lanes > 1 {
			functor = "EachLane<" + functor + ">"
		}
		if r.Width > 1 {
			team += fmt.Sprint(", ", r.Width)
		}
		r.linef("%[1]s = fold_across<%s>(%[1]s, %[3]s{});", f.name, team, functor)
	}
	if r.Rows.Lanes > 1 && !f.value.Uses(r.Lane) {
		// It is the same in every lane, so what follows from it is computed outside their loop.
		f.partial = f.name + "[0]"
	}
	if r.names[f.value] = f.partial; f.sum != nil {
		r.names[f.value], r.names[f.sum] = f.partial+".max", f.partial+".sum()"
	}
}
