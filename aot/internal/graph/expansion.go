package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
)

// IsQuantizedType reports whether stored data of type t stands for something wider.
func IsQuantizedType(t tensor.DType) bool {
	return t == tensor.Float8E4M3 || (t.Size() <= 2 && (t.IsSigned() || t.IsUnsigned()))
}

// IsElementwise reports whether each of n's elements follows from a few of its arguments'.
func (n *Node) IsElementwise() bool {
	return Is[Map](n) || Is[View](n) || Is[Concat](n) || Is[Gather](n)
}

// AttentionProducts returns the products of queries and keys among nodes.
func AttentionProducts(nodes []*Node) map[*Node]bool {
	products := map[*Node]bool{}
	for _, n := range nodes {
		if attention, ok := n.Op.(Attention); ok {
			products[attention.Product] = true
		}
	}
	return products
}

// Expansions are the operands of a packed graph that are computed from quantized weights as they are read.
type Expansions struct {
	// Parts has every node between those operands and their weights, both included.
	Parts   map[*Node]bool
	readers map[*Node][]*Node // the operands that each product expands
}

// ExpansionsOf finds them among a graph's nodes.
func ExpansionsOf(nodes []*Node) Expansions {
	e := Expansions{map[*Node]bool{}, map[*Node][]*Node{}}
	fixed, quantized, ofAttention := map[*Node]bool{}, map[*Node]bool{}, AttentionProducts(nodes)
	for _, n := range nodes {
		fixed[n] = Is[Weight](n) || Is[Splat](n) || Is[Iota](n) ||
			(n.IsElementwise() && !slices.ContainsFunc(n.Args, func(arg *Node) bool { return !fixed[arg] }))
		quantized[n] = fixed[n] && ((Is[Weight](n) && IsQuantizedType(n.DType)) ||
			slices.ContainsFunc(n.Args, func(arg *Node) bool { return quantized[arg] }))
		for _, arg := range n.Args {
			if (Is[MatMul](n) || Is[Conv](n)) && !ofAttention[n] && quantized[arg] && !Is[Weight](arg.Base()) {
				e.readers[n] = append(e.readers[n], arg)
				for _, part := range Reachable(arg) {
					e.Parts[part] = true
				}
			}
		}
	}
	return e
}

// Expands reports whether product computes its operand arg.
func (e Expansions) Expands(product, arg *Node) bool { return slices.Contains(e.readers[product], arg) }
