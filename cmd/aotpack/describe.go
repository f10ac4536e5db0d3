package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/cmd/aotpack/internal/report"
	"github.com/aotpack/aotpack/embed"
)

// A description is the JSON that inspect prints. Fields may be added, and none may change.
type description struct {
	Name          string                      `json:"name"`
	Inputs        []portDescription           `json:"inputs"`
	Outputs       []portDescription           `json:"outputs"`
	FixedInputs   []portDescription           `json:"fixed_inputs"`
	Dims          []dimDescription            `json:"dims"`
	Architectures []string                    `json:"architectures"`
	Needs         map[string]needsDescription `json:"needs"` // by architecture
	// Launches and WorkspaceBytes are those of the typical shape; the latter is the most of any architecture.
	Launches       map[string]int `json:"launches"`
	Kernels        int            `json:"kernels"`
	WorkspaceBytes int64          `json:"workspace_bytes"`
	WeightBytes    int64          `json:"weight_bytes"`
	Weights        string         `json:"weights"`
	Samples        []string       `json:"samples"`
	Precision      string         `json:"precision"`
	Model          string         `json:"model"`
	ModelSHA256    string         `json:"model_sha256"`
	Options        []string       `json:"options"`
	Ingredients    []ingredient   `json:"ingredients"`
	AotpackVersion string         `json:"aotpack_version"`
	NVRTCVersion   string         `json:"nvrtc_version"`
	FormatVersion  uint32         `json:"format_version"`
}

type portDescription struct {
	Name  string `json:"name"`
	DType string `json:"dtype"`
	// Shape has a number for each fixed axis, and an expression for each other.
	Shape []any `json:"shape"`
}

// An ingredient is a file, other than the model, that the build read.
type ingredient struct {
	Role   string `json:"role"`
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

type needsDescription struct {
	// CUDA is the version that the driver must support, and Driver names the first that does.
	CUDA        string `json:"cuda"`
	Driver      string `json:"driver"`
	SharedBytes int    `json:"shared_bytes"`
}

type dimDescription struct {
	Name    string `json:"name"`
	Min     int64  `json:"min"`
	Typical int64  `json:"typical"`
	Max     int64  `json:"max"`
}

func describe(pkg *openPackage) description {
	m := pkg.manifest
	origin := m.GetProvenance()
	d := description{
		Name: m.Name, Inputs: describePorts(m, m.Main().Inputs), Outputs: describePorts(m, m.Main().Outputs),
		FixedInputs: []portDescription{}, Dims: []dimDescription{}, Samples: []string{}, Ingredients: []ingredient{},
		Architectures: m.Architectures, Needs: map[string]needsDescription{}, Launches: map[string]int{}, Kernels: len(m.Kernels),
		WeightBytes: m.GetWeights().GetSize(), Weights: "embed",
		Precision: origin.GetPrecision(), Model: origin.GetModelName(), ModelSHA256: hex.EncodeToString(origin.GetModelSha256()),
		Options: append([]string{}, origin.GetOptions()...), AotpackVersion: origin.GetAotpackVersion(),
		NVRTCVersion: origin.GetNvrtcVersion(), FormatVersion: m.FormatVersion,
	}
	if m.GetWeights().GetExternal() {
		d.Weights = "external"
	}
	for _, fixed := range m.Main().FixedInputs {
		port := portDescription{fixed.Name, tensor.DType(fixed.Dtype).String(), []any{}}
		for _, size := range fixed.Shape {
			port.Shape = append(port.Shape, size)
		}
		d.FixedInputs = append(d.FixedInputs, port)
	}
	for _, dim := range m.Main().Dims {
		d.Dims = append(d.Dims, dimDescription{dim.Name, dim.Min, dim.Typical, dim.Max})
	}
	for _, i := range origin.GetIngredients() {
		d.Ingredients = append(d.Ingredients, ingredient{i.Role, i.Name, hex.EncodeToString(i.Sha256)})
	}
	for _, sample := range m.Samples {
		d.Samples = append(d.Samples, sample.Name)
	}
	values := m.Main().Evaluate(dataset.TypicalDims(m.Main()), report.TypicalMultiprocessors)
	for _, arch := range m.Architectures {
		needs := embed.NeedsOf(m, arch, func(path string) ([]byte, error) { return m.ReadFile(pkg.FS(), path) })
		d.Needs[arch] = needsDescription{needs.Driver.String(), needs.Driver.Driver(), needs.SharedBytes}
		variant := m.Main().VariantFor(arch, values)
		d.WorkspaceBytes = max(d.WorkspaceBytes, values[variant.WorkspaceBytes])
		d.Launches[arch] = 0
		for _, launch := range variant.Launches() {
			if !launch.Skipped(values) {
				d.Launches[arch]++
			}
		}
	}
	return d
}

func describePorts(m *plan.Manifest, ports []*plan.Port) []portDescription {
	described := make([]portDescription, len(ports))
	for i, port := range ports {
		described[i] = portDescription{port.Name, port.Type().String(), make([]any, len(port.Shape))}
		for axis, size := range port.Shape {
			described[i].Shape[axis] = m.Main().Format(size)
			if e := m.Main().Exprs[size]; e.Op == plan.Expr_CONST {
				described[i].Shape[axis] = e.Value
			}
		}
	}
	return described
}

// Type returns the element type with the shape: "float32[batch, 768]".
func (p portDescription) Type() string {
	sizes := make([]string, len(p.Shape))
	for axis, size := range p.Shape {
		sizes[axis] = printable(fmt.Sprint(size))
	}
	return p.DType + "[" + strings.Join(sizes, ", ") + "]"
}

func (d description) print(w io.Writer) error {
	fmt.Fprintf(w, "%s, from %s in %s, built by aotpack %s with NVRTC %s\n\n",
		d.Name, printable(d.Model), d.Precision, d.AotpackVersion, d.NVRTCVersion)
	table := newTable(w)
	ports := func(kind string, ports []portDescription) {
		for _, port := range ports {
			fmt.Fprintf(table, "%s\t%s\t%s\n", kind, printable(port.Name), port.Type())
		}
	}
	ports("input", d.Inputs)
	ports("fixed", d.FixedInputs)
	ports("output", d.Outputs)
	for _, dim := range d.Dims {
		fmt.Fprintf(table, "dim\t%s\t%d to %d, typically %d\n", printable(dim.Name), dim.Min, dim.Max, dim.Typical)
	}
	fmt.Fprintln(table)
	for _, arch := range d.Architectures {
		fmt.Fprintf(table, "%s\t%d launches, needs %s\n", arch, d.Launches[arch], d.Needs[arch].Driver)
	}
	fmt.Fprintf(table, "workspace\t%s at the typical shape\n", formatBytes(d.WorkspaceBytes))
	fmt.Fprintf(table, "weights\t%s (%s)\n", formatBytes(d.WeightBytes), d.Weights)
	if len(d.Samples) > 0 {
		fmt.Fprintf(table, "samples\t%s\n", listNames(d.Samples, 8))
	}
	return table.Flush()
}
