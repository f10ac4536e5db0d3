package passes

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/narrowing"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

// checkUnderflow makes a run fail if an input is so small that a product's float16 operand would
// underflow. Few models need that: a bias or a norm ends an input's hold on the magnitude.
func checkUnderflow(g *graph.Graph, p policy.Policy) {
	isWide := func(port graph.Port) bool { return port.Node.DType == tensor.Float32 && !port.State }
	if p.Narrowed(tensor.Float32) != tensor.Float16 || !slices.ContainsFunc(g.Inputs, isWide) {
		return
	}
	analysis := narrowing.Of(g)
	small, causes := analysis.Exposed(), mustStayWide(g, analysis, p)
	products := slices.DeleteFunc(g.Nodes(), func(n *graph.Node) bool {
		return !n.IsContraction() || causeOfWidth(n, causes) != nil || (small[n.Args[0]] == nil && small[n.Args[1]] == nil)
	})
	b, feeds := graph.NewBuilder(g), graph.Reachable(products...)
	for _, port := range g.Inputs {
		if !isWide(port) || !slices.Contains(feeds, port.Node) {
			continue
		}
		least, product := analysis.LeastInput(port.Node, products)
		if product == nil {
			continue
		}
		p.Explainf(policy.CheckUnderflow, "%s needs the input %q to reach %.3g", g.SourceOf(product), port.Name, least)
		b.Origins = product.Origins
		peak := b.Reduce(graph.Max, b.Map(graph.Abs, port.Node), graph.Axes(0, port.Node.Rank())...)
		tooSmall := b.Map(graph.And, b.Map(graph.Less, b.Number(tensor.Float32, 0), peak), b.Map(graph.Less, peak, b.Number(tensor.Float32, least)))
		b.Assert(b.Map(graph.Not, tooSmall),
			fmt.Sprintf("an operand underflows float16, since all of the input %q is below %.3g; build with --precision bf16 or tf32", port.Name, least))
	}
}
