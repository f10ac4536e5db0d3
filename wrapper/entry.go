package wrapper

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
)

// An entryPrinter defines kEntry, and all that it refers to.
type entryPrinter struct {
	out      *code
	manifest *plan.Manifest
	entry    *plan.Entry
	kernels  []string // the constant for each
}

func (p entryPrinter) print() {
	e := p.entry
	// These print as they are evaluated, in order.
	fields := []field{
		{"name", literal(e.Name)},
		{"dims", p.out.table("aotpack_dim", "kDims", each(e.Dims, func(d *plan.Dim) string {
			return braces(literal(d.Name), "/*min=*/"+decimal(d.Min), "/*typical=*/"+decimal(d.Typical), "/*max=*/"+decimal(d.Max))
		}))},
		{"dim_sources", p.out.table("DimSource", "kDimSources", each(e.Dims, func(d *plan.Dim) string {
			return braces("/*input=*/"+decimal(d.Input), "/*axis=*/"+decimal(d.Axis), "/*scale=*/"+decimal(d.Scale), "/*offset=*/"+decimal(d.Offset))
		}))},
		{"inputs", p.ports("Input", e.Inputs)},
		{"outputs", p.ports("Output", e.Outputs)},
		{"states", p.ports("State", e.States)},
		{"aliases", p.out.table("Alias", "kAliases", p.aliases())},
		{"port_shapes", "port_shapes"},
		{"broken_guard", "broken_guard"},
		{"choose_variant", "choose_variant"},
	}
	p.portShapes()
	p.guards()
	for _, v := range e.Variants {
		variantPrinter{p, v}.print()
	}
	p.variantChoice()
	p.out.blank()
	p.out.aggregate("constexpr Entry kEntry", fields)
}

func portsOf(e *plan.Entry) []*plan.Port { return slices.Concat(e.Inputs, e.Outputs, e.States) }

func (p entryPrinter) ports(role string, ports []*plan.Port) string {
	axis := func(expr uint32) string {
		if e := p.entry.Exprs[expr]; e.Op == plan.Expr_CONST {
			return braces(decimal(e.Value), "nullptr")
		}
		return braces("-1", literal(p.entry.Format(expr)))
	}
	var rows []string
	var axes code
	for i, port := range ports {
		name := "nullptr"
		if len(port.Shape) > 0 {
			name = fmt.Sprintf("k%s%dAxes", role, i)
			axes.list("constexpr aotpack_axis "+name+"[] = {", each(port.Shape, axis), "};", "    ")
		}
		rows = append(rows, braces(literal(port.Name), dtypeConstant(port.Dtype), strconv.Itoa(len(port.Shape)), name))
	}
	if axes.Len() > 0 {
		p.out.WriteString("\n" + axes.String())
	}
	return p.out.table("aotpack_port", "k"+role+"s", rows)
}

func (p entryPrinter) aliases() (rows []string) {
	for i, port := range p.entry.Outputs {
		if port.AliasesInput != nil {
			rows = append(rows, fmt.Sprintf("{/*output=*/%d, /*input=*/%d}", i, *port.AliasesInput))
		}
	}
	return rows
}

func (p entryPrinter) portShapes() {
	ports := portsOf(p.entry)
	var sizes []uint32
	for _, port := range ports {
		sizes = append(sizes, port.Shape...)
	}
	f := newFunction(p.entry, sizes)
	for _, port := range ports {
		f.list("shapes.add({", f.exprs(port.Shape, "size"), fmt.Sprintf("});  // %q", port.Name), "            ")
	}
	f.writeTo(p.out, "void port_shapes(ShapeWriter& shapes, ")
}

func (p entryPrinter) guards() {
	var slacks []uint32
	for _, g := range p.entry.Guards {
		slacks = append(slacks, g.Slack)
	}
	f := newFunction(p.entry, slacks)
	for _, g := range p.entry.Guards {
		f.block("if ("+f.expr(g.Slack, "slack")+" < 0) {", func() { f.line("return %s;", literal(g.Message)) }, "}")
	}
	f.line("return nullptr;")
	f.writeTo(p.out, "const char* broken_guard(")
}

// variantChoice tries the variants in order. Each architecture's last has no conditions, so
// whatever reaches the very last is served by it.
func (p entryPrinter) variantChoice() {
	result := func(v *plan.Variant) string {
		fields := []string{"workspace_" + v.Name, "launch_" + v.Name}
		if v.TestsPredicates() {
			fields = append(fields, "/*has_predicates=*/true")
		}
		return "return " + braces(fields...) + ";"
	}
	earlier, last := p.entry.Variants[:len(p.entry.Variants)-1], p.entry.Variants[len(p.entry.Variants)-1]
	var conditions []uint32
	for _, v := range earlier {
		conditions = append(conditions, v.Conditions...)
	}
	f := newFunction(p.entry, conditions)
	for _, v := range earlier {
		indices := each(v.Architectures, func(arch string) string {
			return fmt.Sprintf("%d /*%s*/", slices.Index(p.manifest.Architectures, arch), arch)
		})
		tests := []string{"is_one_of(architecture, " + braces(indices...) + ")"}
		for _, condition := range v.Conditions {
			tests = append(tests, f.expr(condition, "slack")+" >= 0")
		}
		head := "if (" + strings.Join(tests, " && ") + ") {"
		if !f.fits(head) {
			head = "if (" + strings.Join(tests, " &&\n      ") + ") {"
		}
		f.block(head, func() { f.line("%s", result(v)) }, "}")
	}
	f.line("%s", result(last))
	if len(earlier) == 0 {
		f.writeTo(p.out, "Variant choose_variant(size_t /*architecture*/, ")
	} else {
		f.writeTo(p.out, "Variant choose_variant(size_t architecture, ")
	}
}
