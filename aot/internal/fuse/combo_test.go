package fuse

import (
	"fmt"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lower"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestNestsWithManyFunctionsDoNotAllShareALaunch(t *testing.T) {
	for sines, want := range map[int]int{10: 1, 200: 2} {
		g := new(graph.Graph)
		b := graph.NewBuilder(g)
		for i := range 4 {
			n := b.Node(graph.Input{Index: i}, tensor.Float32, sym.Consts(int64(3+i)))
			g.Inputs = append(g.Inputs, graph.Port{Name: fmt.Sprint("x", i), Node: n})
			for range sines {
				n = b.Map(graph.Sin, n)
			}
			g.Outputs = append(g.Outputs, graph.Port{Name: fmt.Sprint("y", i), Node: n})
		}
		program := lower.Lower(g, policy.Policy{})
		if Run(program, policy.Policy{}); len(program.Kernels()) != want {
			t.Errorf("four nests of %d sines take %d launches, want %d", sines, len(program.Kernels()), want)
		}
	}
}
