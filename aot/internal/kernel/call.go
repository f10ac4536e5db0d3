package kernel

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Call hands hooks to a main loop that finds its own work, as Function<Config>({Sizes}, Scalars, Hooks).
type Call struct {
	Header, Function string
	// Config is the C++ definition of the struct of that name.
	Config  string
	Sizes   []sym.Expr // of 32 bits
	Scalars []graph.Scalar
	Hooks   []Hook
	// WGMMAWidths has the N of each wgmma instruction that the main loop may use.
	WGMMAWidths []int
}

// A RowCall hands one row to a main loop, as Function<Parameters, index type>(Sizes, Scratch, element, store).
// The hook element takes k, and store takes col and a result.
type RowCall struct {
	Header, Function, Parameters string
	// Item is the loop variable of which each block takes a value or, if PerThread, each thread.
	Item      sym.Expr
	PerThread bool
	// Row is the row's loop variable. Unless it is Item, RowOfItem gives its value.
	Row, RowOfItem sym.Expr
	Sizes          []sym.Expr
	Scratch        *loop.Buffer // nil if it takes none
	Element        *loop.Value
	Result         tensor.DType
	Stores         []loop.Store
}

func (c *Call) addIndices(x *indices) {
	x.add(c.Sizes...)
	for _, h := range c.Hooks {
		h.addIndices(x)
	}
}

func (c *RowCall) addIndices(x *indices) {
	x.addLoops(c.Item, c.Row)
	x.add(c.Sizes...)
	if c.Scratch != nil {
		x.add(c.Scratch.Size)
	}
	x.addValues([]*loop.Value{c.Element}, nil)
	x.addStores(c.Stores)
}
