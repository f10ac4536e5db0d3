package wrapper

import (
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// RunnerTables defines kPackage, which tells the runner what the C interface does not.
func (p *project) RunnerTables() string {
	var out code
	var entries []string
	for i, e := range p.Entries {
		tolerances := out.table("double", fmt.Sprintf("kEntry%dTolerances", i), each(e.Outputs, func(port *plan.Port) string {
			return strconv.FormatFloat(port.Tolerance, 'g', -1, 64)
		}))
		fixedInputs := out.table("FixedInput", fmt.Sprintf("kEntry%dFixedInputs", i), each(e.FixedInputs, func(f *plan.FixedInput) string {
			return braces(literal(f.Name), literal(fmt.Sprintf("%v%v", tensor.DType(f.Dtype), f.Shape)), literal(hex.EncodeToString(f.Sha256)))
		}))
		entries = append(entries, braces(tolerances, fixedInputs))
	}
	generate, timeGeneration := "nullptr", "nullptr"
	if p.Generation != nil {
		generate, timeGeneration = "generate", "time_generation"
	}
	fields := []field{
		{"program", literal(p.Name + "_run")},
		{"external_weights", strconv.FormatBool(p.Weights.GetExternal())},
		{"entries", out.table("EntryNotes", "kEntries", entries)},
		{"samples", out.table("Sample", "kSamples", each(p.Samples, func(s *plan.Sample) string {
			return braces(literal(s.Name), "/*entry=*/"+decimal(s.Entry), literal(s.InputsPath), literal(s.OutputsPath), strconv.FormatBool(s.SelfGenerated))
		}))},
		{"generate", generate},
		{"time_generation", timeGeneration},
	}
	out.blank()
	out.aggregate("constexpr Package kPackage", fields)
	return out.String()
}
