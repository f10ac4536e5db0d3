package ops

// A recurrent layer is one product over all its inputs, and then a loop over time that takes both
// directions together. A step is one product whose columns hold each unit's gates side by side, so
// that the rest of the cell fuses into its epilogue.

import (
	"math/bits"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// The inputs of a recurrent layer that follow the sequence.
const (
	inputWeights = 1 + iota
	stateWeights
	gateBiases
	sequenceLengths
	initialHidden
	initialCell
	peepholes
	inputWeightScales // and their zero points
	_
	stateWeightScales
)

// A recurrence is what the kinds of layer share.
type recurrence struct {
	*call
	x           *graph.Node // [time, batch, feature]
	state       graph.Shape // [direction, batch, unit]
	gates       int64
	activations []func(*graph.Node) *graph.Node
}

// A cell makes the next states, the hidden one first. input returns the input's share of a gate.
type cell func(input func(gate int64) *graph.Node, states []*graph.Node) []*graph.Node

func (c *call) recurrence(gates int64, activations ...string) *recurrence {
	r := &recurrence{call: c, x: c.timeFirst(needFloat(c.ranked(0, 3, 3))), gates: gates}
	directions, units := 1, c.ranked(stateWeights, 3, 3).Shape[2]
	if c.choice("direction", "forward", "reverse", "bidirectional") == "bidirectional" {
		directions = 2
	}
	if c.has("hidden_size") {
		units = sym.Const(c.count("hidden_size"))
	}
	r.state = graph.Shape{sym.Const(int64(directions)), r.x.Shape[1], units}

	names := slices.Repeat(activations, directions)
	if c.has("activations") {
		given := required[[]string](c, "activations")
		if c.Operator == "RNN" && len(given) == 2 { // as its default has, for either number of directions
			given = given[:directions]
		}
		names = needLength("activations", given, len(names))
	}
	values := map[string]func() any{"alpha": c.floatQueue("activation_alpha"), "beta": c.floatQueue("activation_beta")}
	for _, name := range names {
		r.activations = append(r.activations, c.activationNamed(name, func(parameter string) any {
			if values[parameter] == nil {
				graph.Failf("a recurrent layer cannot have the activation %q", name)
			}
			return values[parameter]()
		}))
	}
	return r
}

// timeFirst swaps the first two axes if the layout has the batch first.
func (c *call) timeFirst(x *graph.Node) *graph.Node {
	if !c.flag("layout") {
		return x
	}
	return c.Transpose(x, []int{1, 0, 2})
}

// activate applies each direction's i-th activation.
func (r *recurrence) activate(i int, x *graph.Node) *graph.Node {
	y := r.activations[i](x)
	if r.state[0] == sym.One {
		return y
	}
	backward := r.activations[len(r.activations)/2+i](x)
	if backward == y {
		return y
	}
	return r.where(r.Cast(r.positions(r.state, 0), tensor.Bool), backward, y)
}

// gate clips the sum of the terms that are not nil, and activates it.
func (r *recurrence) gate(activation int, x *graph.Node, terms ...*graph.Node) *graph.Node {
	for _, term := range terms {
		x = r.addOptional(x, term)
	}
	if limit := r.float("clip", 0); r.has("clip") {
		x = r.clamp(x, -limit, limit)
	}
	return r.activate(activation, x)
}

// wide is the type in which a cell computes.
func (r *recurrence) wide(x *graph.Node) *graph.Node { return r.Cast(x, graph.Arithmetic(r.x.DType)) }

// part returns one of the vectors that an input holds so many of for each direction, or nil if it is omitted.
func (r *recurrence) part(input int, index, of int64) *graph.Node {
	if r.optional(input) == nil {
		return nil
	}
	units := r.state[2]
	all := r.Conform(r.in(input), graph.Shape{r.state[0], units.Scale(of)})
	return r.wide(r.insert(r.Slice(all, 1, units.Scale(index), units, 1), 1))
}

// withBiases adds to the inputs' share of the gates their biases, and those of the state's share but
// for a GRU's last, if its reset gate applies to that.
func (r *recurrence) withBiases(projected *graph.Node) *graph.Node {
	if r.optional(gateBiases) == nil {
		return projected
	}
	columns := r.state[2].Scale(r.gates)
	both, count := r.Conform(r.in(gateBiases), graph.Shape{r.state[0], columns.Scale(2)}), columns
	if r.flag("linear_before_reset") {
		count = count.Sub(r.state[2])
	}
	own := r.Slice(both, 1, sym.Expr{}, columns, 1)
	others := r.Padded(r.Slice(both, 1, columns, count, 1), own.Shape, graph.Int(own.DType, 0), func(i []sym.Expr) []sym.Expr { return i })
	return r.add(projected, r.Reshape(r.add(own, others), projected.Shape[2:]))
}

// weights returns an input as [direction, depth, gate·unit].
func (r *recurrence) weights(input int, depth sym.Expr) *graph.Node {
	return r.swapLast(r.Conform(r.in(input), graph.Shape{r.state[0], r.state[2].Scale(r.gates), depth}))
}

// projected returns the product of all inputs with their weights, as [time, batch, direction·gate·unit].
func (r *recurrence) projected() *graph.Node {
	weights := r.Transpose(r.weights(inputWeights, r.x.Shape[2]), []int{1, 0, 2})
	return r.MatMul(r.x, r.Reshape(weights, graph.Shape{weights.Shape[0], weights.Shape[1].Mul(weights.Shape[2])}))
}

// interleaved returns count gates' columns of x from the first on, unit by unit. Three are padded to
// four, as an epilogue's columns come in powers of two.
func (r *recurrence) interleaved(x *graph.Node, first, count int64) *graph.Node {
	last, units, group := x.Rank()-1, r.state[2], sym.Const(1<<bits.Len64(uint64(count-1)))
	x = r.Slice(x, last, units.Scale(first), units.Scale(count), 1)
	return r.Padded(x, graph.With(x.Shape, last, units.Mul(group)), graph.Int(x.DType, 0), func(i []sym.Expr) []sym.Expr {
		return graph.With(i, last, i[last].Mod(group).Mul(units).Add(i[last].Div(group)))
	})
}

// separated returns the gates of a product with interleaved weights.
func (r *recurrence) separated(product *graph.Node) (gates []*graph.Node) {
	group, _ := r.quotient(product.Shape[2], r.state[2]).Const()
	for gate := range group {
		gates = append(gates, r.wide(r.Slice(product, 2, sym.Const(gate), r.state[2], group)))
	}
	return gates
}

// recurring returns the function that gives a hidden state's share of count gates.
func (r *recurrence) recurring(first, count int64) func(*graph.Node) []*graph.Node {
	weights := r.interleaved(r.weights(stateWeights, r.state[2]), first, count)
	return func(hidden *graph.Node) []*graph.Node {
		return r.separated(r.MatMul(r.Cast(hidden, r.x.DType), weights))
	}
}

func rnn(c *call) *graph.Node {
	r := c.recurrence(1, "Tanh")
	recurring := r.recurring(0, 1)
	return r.run(r.projected(), 1, func(input func(int64) *graph.Node, states []*graph.Node) []*graph.Node {
		return []*graph.Node{r.gate(0, recurring(states[0])[0], input(0))}
	})
}

func gru(c *call) *graph.Node {
	const update, reset, candidate = 0, 1, 2
	r := c.recurrence(3, "Sigmoid", "Tanh")
	resetsProduct := c.flag("linear_before_reset")
	gated, fresh := r.recurring(update, 2), r.recurring(candidate, 1)
	if resetsProduct {
		gated = r.recurring(update, 3)
	}
	return r.run(r.projected(), 1, func(input func(int64) *graph.Node, states []*graph.Node) []*graph.Node {
		hidden, shares := r.wide(states[0]), gated(states[0])
		z, kept := r.gate(0, shares[update], input(update)), r.gate(0, shares[reset], input(reset))
		var next *graph.Node
		if resetsProduct {
			share := c.addOptional(shares[candidate], r.part(gateBiases, 3+candidate, 6))
			next = r.gate(1, c.mul(kept, share), input(candidate))
		} else {
			next = r.gate(1, fresh(c.mul(kept, hidden))[0], input(candidate))
		}
		return []*graph.Node{c.add(next, c.mul(z, c.sub(hidden, next)))}
	})
}

func lstm(c *call) *graph.Node {
	r := c.recurrence(4, "Sigmoid", "Tanh", "Tanh")
	return r.run(r.projected(), 2, r.lstmCell(r.recurring(0, 4)))
}

func (r *recurrence) lstmCell(recurring func(*graph.Node) []*graph.Node) cell {
	const in, out, forget, candidate = 0, 1, 2, 3
	return func(input func(int64) *graph.Node, states []*graph.Node) []*graph.Node {
		shares, memory := recurring(states[0]), states[1]
		gate := func(which int64) *graph.Node {
			peep := r.part(peepholes, which, 3)
			if peep != nil {
				peep = r.mul(peep, memory)
			}
			return r.gate(0, shares[which], input(which), peep)
		}
		admitted, kept := gate(in), gate(forget)
		if r.flag("input_forget") {
			kept = r.sub(r.like(admitted, 1), admitted)
		}
		memory = r.add(r.mul(kept, memory), r.mul(admitted, r.gate(1, shares[candidate], input(candidate))))
		return []*graph.Node{r.mul(gate(out), r.activate(2, memory)), memory}
	}
}

// dynamicQuantizeLSTM quantizes the whole input once, and each direction's hidden state at each step.
// Its weights are [direction, depth, gate·unit].
func dynamicQuantizeLSTM(c *call) *graph.Node {
	c.count("hidden_size")
	r := c.recurrence(4, "Sigmoid", "Tanh", "Tanh")
	directions, _ := r.state[0].Const()
	columns := r.state[2].Scale(4)
	// Each direction has a product of its own, since its operand has a scale of its own.
	products := func(axis int, operand func(direction int) *graph.Node, weights, scales int, order func(*graph.Node) *graph.Node) *graph.Node {
		return c.Concat(axis, lists.Each(graph.Axes(0, int(directions)), func(d int) *graph.Node {
			own := lists.Each([]int{weights, scales, scales + 1}, func(i int) *graph.Node {
				x := c.Conform(c.ranked(i, 1, 3), graph.With(c.in(i).Shape, 0, r.state[0]))
				if x = c.drop(c.Slice(x, 0, sym.Const(int64(d)), sym.One, 1), 0); x.Rank() == 0 {
					return x
				}
				return order(c.Conform(x, graph.With(x.Shape, x.Rank()-1, columns)))
			})
			return c.scaledProduct(c.quantizeDynamically(operand(d)), c.withInputs(own...).quantizedInput(0, 1, 2, perColumn))
		})...)
	}
	c.ranked(inputWeights, 3, 3)
	projected := products(2, func(int) *graph.Node { return r.x }, inputWeights, inputWeightScales, func(x *graph.Node) *graph.Node { return x })
	return r.run(projected, 2, r.lstmCell(func(hidden *graph.Node) []*graph.Node {
		own := func(d int) *graph.Node { return c.Slice(hidden, 0, sym.Const(int64(d)), sym.One, 1) }
		return r.separated(products(0, own, stateWeights, stateWeightScales, func(x *graph.Node) *graph.Node { return r.interleaved(x, 0, 4) }))
	}))
}
