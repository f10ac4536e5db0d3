package plan

import (
	"fmt"
	"strings"

	"github.com/aotpack/aotpack/aot/tensor"
)

// Text returns the plan in a form for people to read. The form may change between releases.
func (m *Manifest) Text() string {
	p := printer{m: m}
	p.line(0, "plan %s for %s", m.Name, strings.Join(m.Architectures, ", "))
	if g := m.Generation; g != nil {
		p.line(0, "generate with %s and %s: vocabulary %d, context %d", m.Entries[g.Prefill].Name, m.Entries[g.Decode].Name, g.Vocabulary, g.Context)
		if g.Encodes {
			p.line(1, "the prompt goes to an encoder")
		}
		p.line(1, "temperature %v, top_k %d, top_p %v, repetition_penalty %v, stop_tokens %v, max_tokens %d",
			g.Temperature, g.TopK, g.TopP, g.RepetitionPenalty, g.StopTokens, g.MaxTokens)
	}
	for _, p.e = range m.Entries {
		if len(m.Entries) > 1 {
			p.line(0, "\nentry %s", p.e.Name)
		}
		p.signature()
		for _, v := range p.e.Variants {
			p.variant(v)
		}
	}
	return p.String()
}

type printer struct {
	strings.Builder
	m *Manifest
	e *Entry
}

func (p *printer) line(depth int, format string, args ...any) {
	fmt.Fprintf(p, strings.Repeat("  ", depth)+format+"\n", args...)
}

func (p *printer) signature() {
	for _, d := range p.e.Dims {
		p.line(0, "dim %q %d:%d:%d", d.Name, d.Min, d.Typical, d.Max)
	}
	for _, d := range p.e.Measured {
		p.line(0, "measured %q %d:%d:%d", d.Name, d.Min, d.Typical, d.Max)
	}
	for _, g := range p.e.Guards {
		p.line(0, "guard %s >= 0", p.e.Format(g.Slack))
	}
	p.ports("input", p.e.Inputs)
	p.ports("output", p.e.Outputs)
	p.ports("state", p.e.States)
}

func (p *printer) ports(role string, ports []*Port) {
	for _, port := range ports {
		var alias string
		if port.AliasesInput != nil && role == "output" {
			alias = fmt.Sprintf(" may alias %q", p.e.Inputs[*port.AliasesInput].Name)
		}
		p.line(0, "%s %q %v%s%s", role, port.Name, port.Type(), p.e.FormatShape(port.Shape), alias)
	}
}

func (p *printer) variant(v *Variant) {
	p.line(0, "\nvariant %s for %s", v.Name, strings.Join(v.Architectures, ", "))
	for _, condition := range v.Conditions {
		p.line(1, "when %s >= 0", p.e.Format(condition))
	}
	p.line(1, "workspace %s", p.e.Format(v.WorkspaceBytes))
	for i, b := range v.Buffers {
		p.line(1, "%%%d %q = %s bytes %s", i, b.Name, p.e.Format(b.Bytes), p.e.placeText(b))
	}
	for _, stage := range v.Stages() {
		p.steps(1, stage.Steps)
		for i, buffer := range stage.Measure.GetBuffers() {
			p.line(1, "measure %q in %%%d", p.e.Measured[stage.Known+i].Name, buffer)
		}
		if stage.Measure != nil {
			p.line(1, "workspace %s", p.e.Format(stage.Measure.WorkspaceBytes))
		}
	}
}

func (p *printer) steps(depth int, steps []*Step) {
	for _, s := range steps {
		switch kind := s.Kind.(type) {
		case *Step_Launch:
			p.launch(depth, kind.Launch)
		case *Step_Parallel:
			p.line(depth, "parallel")
			for _, branch := range kind.Parallel.Branches {
				p.line(depth+1, "branch")
				for _, l := range branch.Launches {
					p.launch(depth+2, l)
				}
			}
		case *Step_Loop:
			if count := p.e.Format(kind.Loop.Count); kind.Loop.Predicate == nil {
				p.line(depth, "loop %s times", count)
			} else {
				p.line(depth, "loop while %%%d, at most %s times", *kind.Loop.Predicate, count)
			}
			p.steps(depth+1, kind.Loop.Body)
		case *Step_Branch:
			p.line(depth, "if %%%d", kind.Branch.Predicate)
			p.steps(depth+1, kind.Branch.Then)
			if len(kind.Branch.Else) > 0 {
				p.line(depth, "else")
				p.steps(depth+1, kind.Branch.Else)
			}
		}
	}
}

func (e *Entry) placeText(b *Buffer) string {
	if b.Space == Buffer_ARENA {
		return "at " + e.Format(b.Offset)
	}
	return fmt.Sprintf("of %s %d", strings.ToLower(b.Space.String()), b.Index)
}

func (p *printer) launch(depth int, l *Launch) {
	args := make([]string, len(l.Args))
	for i, arg := range l.Args {
		args[i] = p.e.argText(arg)
	}
	text := fmt.Sprintf("%s(%s) grid %s block %v",
		p.m.Kernels[l.Kernel].Name, strings.Join(args, ", "), p.e.FormatShape(l.Grid), l.Block)
	if len(l.Cluster) > 0 {
		text += fmt.Sprintf(" cluster %v", l.Cluster)
	}
	if shared := p.e.Format(l.SharedBytes); shared != "0" {
		text += " shared " + shared
	}
	if l.Programmatic {
		text += " programmatic"
	}
	p.line(depth, "%s for %s", text, quoted(p.m.NodeNames(l)))
}

// NodeNames returns the names of the ONNX nodes that a launch computes.
func (m *Manifest) NodeNames(l *Launch) []string {
	names := make([]string, len(l.Nodes))
	for i, n := range l.Nodes {
		names[i] = m.Nodes[n].Name
	}
	return names
}

func (e *Entry) argText(arg *Arg) string {
	switch value := arg.Value.(type) {
	case *Arg_Buffer:
		return fmt.Sprintf("%%%d", value.Buffer)
	case *Arg_Integer:
		return e.Format(value.Integer)
	case *Arg_Trip:
		return fmt.Sprintf("trip%d", value.Trip)
	case *Arg_Bits:
		return fmt.Sprintf("%#x", value.Bits)
	case *Arg_TensorMap:
		t := value.TensorMap
		return fmt.Sprintf("map{%%%d + %s, %v%s, strides %s, box %v, swizzle %d}", t.Buffer, e.Format(t.Offset),
			tensor.DType(t.Dtype), e.FormatShape(t.Dims), e.FormatShape(t.Strides), t.Box, t.SwizzleBytes)
	}
	return "status"
}
