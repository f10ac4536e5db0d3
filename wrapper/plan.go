package wrapper

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// printPlan returns the definition of kPlan, and the definitions that it refers to.
func printPlan(p *project) (definitions, kPlan string) {
	m, out := p.Manifest, new(code)
	// These print as they are evaluated, in order.
	fields := []field{
		{"sha256", literal(hex.EncodeToString(m.PlanSha256))},
		{"dims", out.table("aotpack_dim", "kDims", each(m.Main().Dims, func(d *plan.Dim) string {
			return braces(literal(d.Name), "/*min=*/"+decimal(d.Min), "/*typical=*/"+decimal(d.Typical), "/*max=*/"+decimal(d.Max))
		}))},
		{"dim_sources", out.table("DimSource", "kDimSources", each(m.Main().Dims, func(d *plan.Dim) string {
			return braces("/*input=*/"+decimal(d.Input), "/*axis=*/"+decimal(d.Axis), "/*scale=*/"+decimal(d.Scale), "/*offset=*/"+decimal(d.Offset))
		}))},
		{"inputs", printPorts(out, m, "Input", m.Main().Inputs)},
		{"outputs", printPorts(out, m, "Output", m.Main().Outputs)},
		{"aliases", out.table("Alias", "kAliases", aliases(m))},
		{"faults", out.table("const char*", "kFaults", each(m.Faults, func(f *plan.Fault) string { return literal(f.Message) }))},
		{"architectures", out.table("Architecture", "kArchitectures", each(m.Architectures, func(arch string) string {
			needs := p.Needs[arch]
			return braces(literal(arch), "/*shared_bytes=*/"+strconv.Itoa(needs.SharedBytes), "/*driver=*/"+strconv.Itoa(int(needs.Driver)), literal(needs.Driver.Driver()))
		}))},
		{"kernels", out.table("const char*", "kKernels", each(m.Kernels, func(k *plan.Kernel) string { return literal(k.Name) }))},
		{"images", braces("&"+p.KernelsSymbol(), literal(p.kernelsObject()))},
		{"weights", braces(linkedWeights(p), literal(p.Weights.GetPath()))},
		{"weight_checksums", printWeightChecksums(out, p)},
		{"slots", printSlots(out, m)},
		{"port_shapes", "port_shapes"},
		{"broken_guard", "broken_guard"},
		{"choose_variant", "choose_variant"},
	}
	kernels := printKernelNames(out, m)
	printPortShapes(out, m)
	printGuards(out, m)
	for _, v := range m.Main().Variants {
		printVariant(out, m, v, kernels)
	}
	printVariantChoice(out, m)

	var last code
	last.aggregate("const Plan kPlan", fields)
	return out.String(), last.String()
}

func linkedWeights(p *project) string {
	switch {
	case p.Weights.GetSize() == 0:
		return "&kNoWeights"
	case p.Weights.External:
		return "nullptr"
	}
	return "&" + p.WeightsSymbol()
}

func printWeightChecksums(out *code, p *project) string {
	if p.WeightsObject() == "" {
		return "{}"
	}
	return out.packedTable("uint32_t", "kWeightChecksums", each(p.weightSums, func(sum uint32) string { return fmt.Sprintf("0x%08x", sum) }))
}

func printPorts(out *code, m *plan.Manifest, role string, ports []*plan.Port) string {
	axis := func(expr uint32) string {
		if e := m.Main().Exprs[expr]; e.Op == plan.Expr_CONST {
			return braces(decimal(e.Value), "nullptr")
		}
		return braces("-1", literal(m.Main().Format(expr)))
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
		out.WriteString("\n" + axes.String())
	}
	return out.table("aotpack_port", "k"+role+"s", rows)
}

func aliases(m *plan.Manifest) (rows []string) {
	for i, port := range m.Main().Outputs {
		if port.AliasesInput != nil {
			rows = append(rows, fmt.Sprintf("{/*output=*/%d, /*input=*/%d}", i, *port.AliasesInput))
		}
	}
	return rows
}

func printSlots(out *code, m *plan.Manifest) string {
	return out.packedTable("Slot", "kSlots", each(m.Weights.GetSlots(), func(s *plan.Slot) string {
		return braces(decimal(s.Offset), decimal(s.Bytes()))
	}))
}

// printKernelNames defines a constant for each kernel's index, and returns their names.
func printKernelNames(out *code, m *plan.Manifest) []string {
	if len(m.Kernels) == 0 {
		return nil
	}
	names, constants := newNamer(""), make([]string, len(m.Kernels))
	out.blank()
	out.line("namespace kernel {")
	out.block("enum : size_t {", func() {
		for i, k := range m.Kernels {
			name := names.name(strings.TrimPrefix(k.Name, m.Name+"_"), "kernel")
			out.line("%s,", name)
			constants[i] = "kernel::" + name
		}
	}, "};")
	out.line("}  // namespace kernel")
	return constants
}

func printPortShapes(out *code, m *plan.Manifest) {
	ports := slices.Concat(m.Main().Inputs, m.Main().Outputs)
	var sizes []uint32
	for _, port := range ports {
		sizes = append(sizes, port.Shape...)
	}
	f := newFunction(m.Main(), sizes)
	for _, port := range ports {
		f.list("shapes.add({", f.exprs(port.Shape, "size"), fmt.Sprintf("});  // %q", port.Name), "            ")
	}
	f.writeTo(out, "void port_shapes(ShapeWriter& shapes, ")
}

func printGuards(out *code, m *plan.Manifest) {
	var slacks []uint32
	for _, g := range m.Main().Guards {
		slacks = append(slacks, g.Slack)
	}
	f := newFunction(m.Main(), slacks)
	for _, g := range m.Main().Guards {
		f.block("if ("+f.expr(g.Slack, "slack")+" < 0) {", func() { f.line("return %s;", literal(g.Message)) }, "}")
	}
	f.line("return nullptr;")
	f.writeTo(out, "const char* broken_guard(")
}

// printVariantChoice tries the variants in order. Each architecture's last has no conditions, so
// whatever reaches the very last is served by it.
func printVariantChoice(out *code, m *plan.Manifest) {
	result := func(v *plan.Variant) string { return fmt.Sprintf("return {workspace_%s, launch_%[1]s};", v.Name) }
	earlier, last := m.Main().Variants[:len(m.Main().Variants)-1], m.Main().Variants[len(m.Main().Variants)-1]
	var conditions []uint32
	for _, v := range earlier {
		conditions = append(conditions, v.Conditions...)
	}
	f := newFunction(m.Main(), conditions)
	for _, v := range earlier {
		indices := each(v.Architectures, func(arch string) string {
			return fmt.Sprintf("%d /*%s*/", slices.Index(m.Architectures, arch), arch)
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
		f.writeTo(out, "Variant choose_variant(size_t /*architecture*/, ")
	} else {
		f.writeTo(out, "Variant choose_variant(size_t architecture, ")
	}
}

// RunnerTables defines kPackage, which tells the runner what the C interface does not.
func (p *project) RunnerTables() string {
	var out code
	fields := []field{
		{"program", literal(p.Name + "_run")},
		{"external_weights", strconv.FormatBool(p.Weights.GetExternal())},
		{"tolerances", out.table("double", "kTolerances", each(p.Main().Outputs, func(port *plan.Port) string {
			return strconv.FormatFloat(port.Tolerance, 'g', -1, 64)
		}))},
		{"fixed_inputs", out.table("FixedInput", "kFixedInputs", each(p.Main().FixedInputs, func(f *plan.FixedInput) string {
			return braces(literal(f.Name), literal(fmt.Sprintf("%v%v", tensor.DType(f.Dtype), f.Shape)), literal(hex.EncodeToString(f.Sha256)))
		}))},
		{"samples", out.table("Sample", "kSamples", each(p.Samples, func(s *plan.Sample) string {
			return braces(literal(s.Name), literal(s.InputsPath), literal(s.OutputsPath), strconv.FormatBool(s.SelfGenerated))
		}))},
	}
	out.blank()
	out.aggregate("constexpr Package kPackage", fields)
	return out.String()
}
