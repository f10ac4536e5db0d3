package sym

import "slices"

// An Env gives values to variables.
type Env map[Expr]int64

// Eval returns e's value. A dimension that env lacks takes its typical value, and an index 0.
func (e Expr) Eval(env Env) int64 { return e.Compile(nil, env)(nil) }

// Typical returns e's value when every dimension has its typical size.
func (e Expr) Typical() int64 { return e.Eval(nil) }

// EvalAll evaluates each expression: a shape.
func EvalAll(exprs []Expr, env Env) []int64 {
	values := make([]int64, len(exprs))
	for i, e := range exprs {
		values[i] = e.Eval(env)
	}
	return values
}

// Compile returns e as a function of the values of params. Other variables are fixed as by Eval.
func (e Expr) Compile(params []Expr, env Env) func(args []int64) int64 {
	type product struct {
		coef    int64
		factors []func([]int64) int64
	}
	products := make([]product, len(e.terms()))
	for i, t := range e.terms() {
		products[i].coef = t.coef
		for _, a := range t.atoms {
			products[i].factors = append(products[i].factors, a.compile(params, env))
		}
	}
	return func(args []int64) (sum int64) {
		for _, p := range products {
			value := p.coef
			for _, factor := range p.factors {
				value *= factor(args)
			}
			sum += value
		}
		return sum
	}
}

func (a *atom) compile(params []Expr, env Env) func([]int64) int64 {
	if a.isVar() {
		v := a.expr()
		if i := slices.Index(params, v); i >= 0 {
			return func(args []int64) int64 { return args[i] }
		}
		value, ok := env[v]
		if !ok {
			value = a.sizes.Typical
		}
		return func([]int64) int64 { return value }
	}
	x, y := a.a.Compile(params, env), a.b.Compile(params, env)
	switch a.op {
	case OpDiv:
		return func(args []int64) int64 { return floorDiv(x(args), y(args)) }
	case OpMod:
		return func(args []int64) int64 { return floorMod(x(args), y(args)) }
	case OpMin:
		return func(args []int64) int64 { return min(x(args), y(args)) }
	}
	return func(args []int64) int64 { return max(x(args), y(args)) }
}

func floorMod(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	return a - b*floorDiv(a, b)
}
