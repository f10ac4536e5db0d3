package rows

import (
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Sample gives each row of scores a block.
func Sample(c *template.Context, n *loop.Nest) (kernel.Part, kernel.Block) {
	const foldBytes = 512
	block := kernel.Block{Threads: target.MaxBlockThreads, MinBlocks: 1, Cluster: 1, SharedBytes: foldBytes + 4*target.MaxBlockThreads}
	row, lanes, feed := n.Axes[0], 1, template.Feed{Route: template.ByValue}
	scores := template.NewOperand(n.Operands[0], row, n.Inner)
	if v := scores.Value; scores.KMajor && scores.Aligned && v.Buffer.DType == tensor.Float32 && v.Mask.Always() {
		lanes, feed.Route = 4, template.ByAddress
	}
	call := &kernel.Call{
		Header: "aotpack/sample.cuh", Function: "sample", Config: template.Struct(block, template.Ints("kLanes = %d", lanes)),
		Sizes: append(loop.Extents(n.Axes), n.Inner.Extent()), Hooks: []kernel.Hook{scores.Hook(feed, "row", "k")},
	}
	for _, setting := range n.Operands[1:] {
		call.Hooks = append(call.Hooks, &kernel.ValueHook{Params: []string{"row"}, Value: setting})
	}
	call.Hooks = append(call.Hooks, c.Epilogue(n, 1, tensor.Int64, "row"))
	return kernel.Part{Blocks: row.Extent(), Body: call}, block
}
