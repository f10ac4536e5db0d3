package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime"
)

// samples returns the user's data, or else the package's samples, or else one from the evaluator.
func (v validation) samples(c *cli.Context, pkg *openPackage) ([]runtime.Sample, error) {
	if len(v.data) > 0 {
		samples, err := readData(v.data, pkg.manifest)
		if i := slices.IndexFunc(samples, func(s runtime.Sample) bool { return len(s.Outputs) == 0 }); i >= 0 {
			return nil, fmt.Errorf("%s has inputs but no expected outputs; `aotpack run` and --locate take those", samples[i].Name)
		}
		return samples, err
	}
	if samples, err := pkg.Samples(); err != nil || len(samples) > 0 {
		return samples, err
	}
	return references(c, pkg, smallShape(pkg.manifest))
}

func smallShape(m *plan.Manifest) []dataset.Shape {
	dims, _ := dataset.SmallDims(m.Main())
	return []dataset.Shape{{Label: "small shape", Dims: dims}}
}

func readData(roots []string, m *plan.Manifest) ([]runtime.Sample, error) {
	var samples []runtime.Sample
	for _, root := range roots {
		paths, err := dataset.List(root)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			set, err := dataset.Read(path, m.Main())
			if err != nil {
				return nil, err
			}
			samples = append(samples, runtime.Sample{Name: filepath.Base(path), Inputs: set.Inputs, Outputs: set.Outputs})
		}
	}
	return samples, nil
}

var errNoSizes = errors.New("no sizes were found that meet all of the model's conditions; give inputs and outputs with --data")

// references has the evaluator make a sample at each shape.
func references(c *cli.Context, pkg *openPackage, shapes []dataset.Shape) ([]runtime.Sample, error) {
	if len(shapes) == 0 || len(shapes[0].Dims) != len(pkg.manifest.Main().Dims) {
		return nil, errNoSizes
	}
	var samples []runtime.Sample
	for _, shape := range shapes {
		name := shapeName(pkg.manifest, shape)
		inputs, outputs, err := aot.Reference(c.Context, pkg.path, dimsByName(pkg.manifest, shape.Dims))
		if err != nil {
			return nil, fmt.Errorf("evaluating the %s: %w", name, err)
		}
		samples = append(samples, runtime.Sample{Name: name, Inputs: inputs, Outputs: outputs, SelfGenerated: true})
	}
	return samples, nil
}

func shapeName(m *plan.Manifest, shape dataset.Shape) string {
	if len(shape.Dims) == 0 {
		return shape.Label
	}
	return shape.Label + " " + m.Main().FormatDims(shape.Dims)
}

func dimsByName(m *plan.Manifest, dims []int64) map[string]int64 {
	sizes := map[string]int64{}
	for i, dim := range m.Main().Dims {
		sizes[dim.Name] = dims[i]
	}
	return sizes
}
