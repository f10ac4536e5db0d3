package wrapper

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/aotpack/aotpack/aot/plan"
)

// measuring defines kMeasuring, for an entry with sizes that depend on data.
func (p entryPrinter) measuring() {
	e, needs := p.entry, p.entry.Needs()
	fields := []field{
		{"dims", p.dims("kMeasured", e.Measured)},
		{"output_needs", p.out.packedTable("size_t", "kOutputNeeds", each(e.Outputs, func(port *plan.Port) string {
			return strconv.Itoa(needs.Of(port.Shape...))
		}))},
		{"output_shapes", "measured_shapes"},
		{"broken_guard", "broken_measured_guard"},
	}
	p.shapes("measured_shapes", e.Outputs, nil)
	waiting := slices.DeleteFunc(slices.Clone(e.Guards), func(g *plan.Guard) bool { return needs.Of(g.Slack) == 0 })
	p.guards("broken_measured_guard([[maybe_unused]] size_t known, ", waiting, func(g *plan.Guard) string {
		return fmt.Sprintf("known == %d && ", needs.Of(g.Slack))
	})
	p.out.blank()
	p.out.aggregate("constexpr Measuring kMeasuring", fields)
}

// stageName returns the suffix of the functions of a stage of v.
func stageName(v *plan.Variant, stage int) string {
	if stage == 0 {
		return v.Name
	}
	return fmt.Sprintf("%s_stage_%d", v.Name, stage)
}

// stageValue returns the C++ Variant for a stage of v, which points at the stage after it.
func stageValue(v *plan.Variant, stage int) string {
	name := stageName(v, stage)
	fields := []string{"workspace_" + name, "launch_" + name}
	if v.Waits() {
		fields = append(fields, "/*waits=*/true")
	}
	if stage+1 < len(v.Stages()) {
		fields = append(fields, "&k_"+stageName(v, stage+1))
	}
	return braces(fields...)
}

func (p *stepPrinter) measure(m *plan.Measure) {
	p.paragraph()
	p.list("run.measure({", each(m.Buffers, p.buffer), "});", "    ")
}
