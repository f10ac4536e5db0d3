package graph

import (
	"errors"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Suppress goes through each row of float32 boxes [rows, n, 4] in order, and keeps a box unless its
// intersection with one that was kept is above a share of their union. A box has the low ends of its
// two sides, and then the high ends. The other arguments are [rows]: how many of the first boxes
// take part, the most to keep (both int64), and the share. The result is bool [rows, n].
type Suppress struct{}

func (Suppress) primitive() {}

func (n *Node) checkSuppress() error {
	fits := n.DType == tensor.Bool && n.Rank() == 2 &&
		slices.Equal(Types(n.Args), []tensor.DType{tensor.Float32, tensor.Int64, tensor.Int64, tensor.Float32}) &&
		slices.Equal(n.Args[0].Shape, Shape{n.Shape[0], n.Shape[1], sym.Const(4)}) &&
		!slices.ContainsFunc(n.Args[1:], func(arg *Node) bool { return !slices.Equal(arg.Shape, n.Shape[:1]) })
	if !fits {
		return errors.New("the boxes to suppress, or their settings, have the wrong types or shapes")
	}
	return nil
}
