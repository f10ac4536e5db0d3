package sym

import (
	"slices"
	"strconv"
)

// A Digit is one place of an index variable written in a mixed radix: Of / Unit % Extent.
type Digit struct {
	Of           Expr
	Unit, Extent Expr
	Stride       Expr // what the expression gains for each step of the digit
}

// Value returns the digit in terms of its variable.
func (d Digit) Value() Expr { return d.Of.Div(d.Unit).Mod(d.Extent) }

// Digits undoes flattening: it cuts the index variables vars wherever e divides them, and writes
// e as offset + Σ digit·Stride. Each variable's digits are listed from its lowest. It fails if
// no such form exists.
func (e Expr) Digits(vars ...Expr) (digits []Digit, offset Expr, ok bool) {
	var places []Expr // the variable that stands for each digit in e
	for _, v := range vars {
		if !v.IsZero() {
			digits, places = append(digits, Digit{Of: v, Unit: One, Extent: v.Extent()}), append(places, v)
		}
	}
	for {
		i, radix, found := e.nextCut(places)
		if !found {
			break
		}
		d, name := digits[i], "digit"+strconv.Itoa(len(digits))
		above, _ := d.Extent.Quotient(radix)
		low, high := Index(name+"low", radix), Index(name+"high", above)
		e = e.Subst(Substitution{places[i]: high.Mul(radix).Add(low)})
		digits = slices.Replace(digits, i, i+1, Digit{Of: d.Of, Unit: d.Unit, Extent: radix}, Digit{Of: d.Of, Unit: d.Unit.Mul(radix), Extent: above})
		places = slices.Replace(places, i, i+1, low, high)
	}
	offset = e
	for i, place := range places {
		stride, linear := e.Stride(place)
		if !linear || stride.identity().indexed {
			return nil, Expr{}, false
		}
		digits[i].Stride, offset = stride, offset.minus(stride.Mul(place))
	}
	return digits, offset, true
}

// nextCut finds a division in e that would come apart if one of places were cut at radix.
func (e Expr) nextCut(places []Expr) (place int, radix Expr, found bool) {
	e.eachAtom(func(a *atom) {
		if (a.op != OpDiv && a.op != OpMod) || a.b.identity().indexed {
			return
		}
		for i, v := range places {
			stride, linear := a.a.Stride(v)
			if found || !linear || stride.IsZero() {
				continue
			}
			if r, ok := a.b.Quotient(stride); ok && r != One && r != v.Extent() && r.NonNegative() {
				if _, ok := v.Extent().Quotient(r); ok {
					place, radix, found = i, r, true
				}
			}
		}
	})
	return place, radix, found
}

// Invert solves e = target for vars, provided that e visits each of 0, 1, 2, ... exactly once as
// they run through their extents: a reshape or a transposition.
func (e Expr) Invert(target Expr, vars ...Expr) (Substitution, bool) {
	digits, offset, ok := e.Digits(vars...)
	if !ok || !offset.IsZero() {
		return nil, false
	}
	solution := Substitution{}
	for stride := One; len(digits) > 0; {
		i := slices.IndexFunc(digits, func(d Digit) bool { return d.Stride == stride })
		if i < 0 {
			return nil, false
		}
		d := digits[i]
		solution[d.Of] = solution[d.Of].Add(target.Div(stride).Mod(d.Extent).Mul(d.Unit))
		stride, digits = stride.Mul(d.Extent), slices.Delete(digits, i, i+1)
	}
	return solution, true
}
