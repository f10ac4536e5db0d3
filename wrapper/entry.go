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
		{"dims", p.dims("kDims", e.Dims)},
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
	needs := e.Needs()
	p.shapes("port_shapes", portsOf(e), needs)
	atStart := slices.DeleteFunc(slices.Clone(e.Guards), func(g *plan.Guard) bool { return needs.Of(g.Slack) > 0 })
	p.guards("broken_guard(", atStart, func(*plan.Guard) string { return "" })
	if len(e.Measured) > 0 {
		p.measuring()
		fields = append(fields, field{"measuring", "&kMeasuring"})
	}
	for _, v := range e.Variants {
		variantPrinter{p, v}.print()
	}
	p.variantChoice()
	p.out.blank()
	p.out.aggregate("constexpr Entry kEntry", fields)
}

func (p entryPrinter) dims(name string, dims []*plan.Dim) string {
	return p.out.table("aotpack_dim", name, each(dims, func(d *plan.Dim) string {
		return braces(literal(d.Name), "/*min=*/"+decimal(d.Min), "/*typical=*/"+decimal(d.Typical), "/*max=*/"+decimal(d.Max))
	}))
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

// shapes defines a function that writes the ports' shapes, with -1 for a size that still needs a measure.
func (p entryPrinter) shapes(name string, ports []*plan.Port, needs plan.Needs) {
	var sizes []uint32
	for _, port := range ports {
		sizes = append(sizes, port.Shape...)
	}
	f := newFunction(p.entry, sizes)
	size := func(expr uint32) string {
		if needs.Of(expr) > 0 {
			return "-1"
		}
		return f.expr(expr, "size")
	}
	for _, port := range ports {
		f.list("shapes.add({", each(port.Shape, size), fmt.Sprintf("});  // %q", port.Name), "            ")
	}
	f.writeTo(p.out, "void "+name+"(ShapeWriter& shapes, ")
}

// guards defines a function that returns the first broken one. Each test starts with what when gives.
func (p entryPrinter) guards(head string, guards []*plan.Guard, when func(*plan.Guard) string) {
	var slacks []uint32
	for _, g := range guards {
		slacks = append(slacks, g.Slack)
	}
	f := newFunction(p.entry, slacks)
	for _, g := range guards {
		f.block("if ("+when(g)+f.expr(g.Slack, "slack")+" < 0) {", func() { f.line("return %s;", literal(g.Message)) }, "}")
	}
	f.line("return nullptr;")
	f.writeTo(p.out, "const char* "+head)
}

// variantChoice tries the variants in order. Each architecture's last has no conditions, so
// whatever reaches the very last is served by it.
func (p entryPrinter) variantChoice() {
	result := func(v *plan.Variant) string { return "return " + stageValue(v, 0) + ";" }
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
