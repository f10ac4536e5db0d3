package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot"
)

type modelDescription struct {
	Inputs   []portDescription `json:"inputs"`
	Outputs  []portDescription `json:"outputs"`
	Dims     []dimDescription  `json:"dims"`
	Blockers []string          `json:"blockers"`
}

// inspectModel describes an ONNX file, and fails if a build would.
func inspectModel(c *cli.Context, path string) error {
	if c.Bool("plan") || c.IsSet("html") {
		return usagef("--plan and --html need a package; build %s first", path)
	}
	report, err := aot.InspectModel(path)
	if err != nil {
		return err
	}
	d := modelDescription{modelPorts(report.Inputs), modelPorts(report.Outputs), []dimDescription{}, append([]string{}, report.Blockers...)}
	for _, dim := range report.Dims {
		d.Dims = append(d.Dims, dimDescription{dim.Name, dim.Range.Min, dim.Range.Typical, dim.Range.Max})
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, d)
	} else {
		err = d.print(c.App.Writer)
	}
	if err == nil && len(d.Blockers) > 0 {
		return fmt.Errorf("%s cannot be built as it is; docs/operators.md says what is supported", path)
	}
	return err
}

func modelPorts(ports []aot.ModelPort) []portDescription {
	described := make([]portDescription, len(ports))
	for i, p := range ports {
		described[i] = portDescription{Name: p.Name, DType: p.DType, Shape: p.Shape}
	}
	return described
}

func (d modelDescription) print(w io.Writer) error {
	table := newTable(w)
	entryDescription{Inputs: d.Inputs, Outputs: d.Outputs, Dims: d.Dims}.print(table)
	if err := table.Flush(); err != nil {
		return err
	}
	for _, blocker := range d.Blockers {
		fmt.Fprintf(w, "blocked by %s\n", printable(strings.Join(strings.Fields(blocker), " ")))
	}
	return nil
}
