package plan

import (
	"fmt"
	"strings"

	"github.com/aotpack/aotpack/aot/tensor"
)

// Text returns the plan in a form for people to read. The form may change between releases.
func (m *Manifest) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "plan %s for %s\n", m.Name, strings.Join(m.Architectures, ", "))
	for _, d := range m.Dims {
		fmt.Fprintf(&out, "dim %q %d:%d:%d\n", d.Name, d.Min, d.Typical, d.Max)
	}
	for _, g := range m.Guards {
		fmt.Fprintf(&out, "guard %s >= 0\n", m.Format(g.Slack))
	}
	for _, p := range m.Inputs {
		fmt.Fprintf(&out, "input %q %v%s\n", p.Name, p.Type(), m.FormatShape(p.Shape))
	}
	for _, p := range m.Outputs {
		fmt.Fprintf(&out, "output %q %v%s\n", p.Name, p.Type(), m.FormatShape(p.Shape))
	}
	for _, v := range m.Variants {
		fmt.Fprintf(&out, "\nvariant %s for %s\n", v.Name, strings.Join(v.Architectures, ", "))
		for _, e := range v.Conditions {
			fmt.Fprintf(&out, "  when %s >= 0\n", m.Format(e))
		}
		fmt.Fprintf(&out, "  workspace %s\n", m.Format(v.WorkspaceBytes))
		for i, b := range v.Buffers {
			fmt.Fprintf(&out, "  %%%d %q = %s bytes %s\n", i, b.Name, m.Format(b.Bytes), m.placeText(b))
		}
		for _, l := range v.Launches {
			if l.JoinsBranches {
				out.WriteString("  join\n")
			}
			if l.StartsBranch {
				out.WriteString("  branch\n")
			}
			fmt.Fprintf(&out, "  %s\n", m.launchText(l))
		}
	}
	return out.String()
}

func (m *Manifest) placeText(b *Buffer) string {
	if b.Space == Buffer_ARENA {
		return "at " + m.Format(b.Offset)
	}
	return fmt.Sprintf("of %s %d", strings.ToLower(b.Space.String()), b.Index)
}

func (m *Manifest) launchText(l *Launch) string {
	args := make([]string, len(l.Args))
	for i, arg := range l.Args {
		args[i] = m.argText(arg)
	}
	text := fmt.Sprintf("%s(%s) grid %s block %v",
		m.Kernels[l.Kernel].Name, strings.Join(args, ", "), m.FormatShape(l.Grid), l.Block)
	if len(l.Cluster) > 0 {
		text += fmt.Sprintf(" cluster %v", l.Cluster)
	}
	if shared := m.Format(l.SharedBytes); shared != "0" {
		text += " shared " + shared
	}
	if l.Programmatic {
		text += " programmatic"
	}
	return text + " for " + quoted(m.NodeNames(l))
}

// NodeNames returns the names of the ONNX nodes that a launch computes.
func (m *Manifest) NodeNames(l *Launch) []string {
	names := make([]string, len(l.Nodes))
	for i, n := range l.Nodes {
		names[i] = m.Nodes[n].Name
	}
	return names
}

func (m *Manifest) argText(arg *Arg) string {
	switch value := arg.Value.(type) {
	case *Arg_Buffer:
		return fmt.Sprintf("%%%d", value.Buffer)
	case *Arg_Integer:
		return m.Format(value.Integer)
	case *Arg_Bits:
		return fmt.Sprintf("%#x", value.Bits)
	case *Arg_TensorMap:
		t := value.TensorMap
		return fmt.Sprintf("map{%%%d + %s, %v%s, strides %s, box %v, swizzle %d}", t.Buffer, m.Format(t.Offset),
			tensor.DType(t.Dtype), m.FormatShape(t.Dims), m.FormatShape(t.Strides), t.Box, t.SwizzleBytes)
	}
	return "status"
}
