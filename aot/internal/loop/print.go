package loop

import (
	"fmt"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
)

// String lists every nest.
func (p *Program) String() string {
	var out strings.Builder
	for i, kernel := range p.Kernels {
		fmt.Fprintf(&out, "kernel %d: %s\n", i, Describe(p.Sources, kernel.Origins()))
		for _, n := range kernel {
			out.WriteString(n.String())
		}
	}
	for _, fork := range p.Forks {
		fmt.Fprintf(&out, "branches start at kernels %v and join before %d\n", fork.Starts(), fork.End())
	}
	return out.String()
}

// Describe names ONNX nodes briefly, for an explanation.
func Describe(sources []graph.Source, origins []int) string {
	switch len(origins) {
	case 0:
		return "a copy"
	case 1:
		return fmt.Sprintf("%q", sources[origins[0]].Name)
	}
	return fmt.Sprintf("%q..%q", sources[origins[0]].Name, sources[origins[len(origins)-1]].Name)
}

// String lists the nest's loops, values and stores.
func (n *Nest) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "  %v %v < %v", n.Kind, n.Axes, Extents(n.Axes))
	if n.Kind != Pointwise {
		fmt.Fprintf(&out, " over %v < %v", n.Inner, n.Inner.Extent())
	}
	out.WriteByte('\n')
	ids := map[*Value]int{}
	for id, v := range n.Values() {
		ids[v] = id
		fmt.Fprintf(&out, "    %%%d %v = %s", id, v.DType, v.describe())
		for _, operand := range v.Operands() {
			fmt.Fprintf(&out, " %%%d", ids[operand])
		}
		fmt.Fprintf(&out, "%s\n", v.Mask.describe())
	}
	for _, operand := range n.Operands {
		fmt.Fprintf(&out, "    operand %%%d\n", ids[operand])
	}
	if !n.Terms.Always() {
		fmt.Fprintf(&out, "    terms count%s\n", n.Terms.describe())
	}
	for _, s := range n.Stores {
		if s.Buffer == nil {
			fmt.Fprintf(&out, "    assert %%%d\n", ids[s.Value])
		} else {
			fmt.Fprintf(&out, "    %q[%v] %s= %%%d%s\n", s.Buffer.Name, s.Index, s.Combine, ids[s.Value], s.Mask.describe())
		}
	}
	return out.String()
}

func (v *Value) describe() string {
	switch v.Op {
	case Const:
		return v.Const.String()
	case Index:
		return v.Index.String()
	case Holds:
		return "true"
	case Load:
		return fmt.Sprintf("%q[%v]", v.Buffer.Name, v.Index)
	case Checked:
		return fmt.Sprintf("%v, checked below %v:", v.Var, v.Index)
	case Divisor:
		return "checked not to be 0:"
	case Reduce:
		return "reduce " + string(v.Fn)
	case Result:
		return "result"
	}
	return string(v.Fn)
}

func (m Mask) describe() string {
	if m.Always() {
		return ""
	}
	return fmt.Sprintf(" where %v >= 0", m.Slacks())
}
