package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/runtime"
)

// locate looks for the launch at which a sample goes wrong.
func (v validation) locate(c *cli.Context, pkg *openPackage) error {
	devices := []string{v.device}
	if v.allShapes && v.device == "sim" {
		devices = nil
		for _, variant := range pkg.manifest.Main().Variants {
			if variant.Conditions == nil {
				devices = append(devices, "sim:"+variant.Architectures[0])
			}
		}
	}
	var finding *aot.Finding
	for i := 0; i < len(devices) && (finding == nil || finding.Harmless); i++ {
		v.device = devices[i]
		samples, err := v.samplesToFollow(c, pkg)
		if err != nil {
			return err
		}
		options := aot.LocateOptions{Package: pkg.path, Device: v.device, Samples: samples, Log: c.App.Writer}
		if dir := savedSteps(c.String("save")); dir != "" {
			if options.Save, err = dir.save, dir.clear(); err != nil {
				return err
			}
		}
		found, err := aot.Locate(c.Context, options)
		if err != nil {
			return err
		} else if found != nil && (finding == nil || !found.Harmless) {
			finding = found
		}
	}
	if isSimulator(v.device) {
		fmt.Fprintln(c.App.Writer, simulatorNotice)
	}
	if finding == nil {
		fmt.Fprintln(c.App.Writer, "Nothing was found.")
		return nil
	}
	fmt.Fprintf(c.App.Writer, "\nFound: %s.\n", finding.Summary)
	for _, line := range finding.Details {
		fmt.Fprintf(c.App.Writer, "  %s\n", line)
	}
	if finding.Harmless {
		return nil
	}
	return errors.New("validation failed: " + finding.Summary)
}

// samplesToFollow is like samples, but takes inputs alone, since the evaluator runs beside the device.
func (v validation) samplesToFollow(c *cli.Context, pkg *openPackage) (samples []runtime.Sample, err error) {
	if len(v.data) > 0 {
		samples, err = readData(v.data, pkg.manifest)
	} else {
		samples, err = pkg.Samples()
	}
	if err != nil {
		return nil, err
	}
	var shapes []dataset.Shape
	if len(samples) == 0 {
		shapes = smallShape(pkg.manifest)
	}
	magnitudes, err := v.otherMagnitudes(c, pkg, samples)
	if err != nil {
		return nil, err
	}
	if v.allShapes || len(magnitudes) > 0 {
		engine, err := pkg.load(c.Context, "go", v.device, v.tools)
		if err != nil {
			return nil, err
		}
		defer engine.Close()
		if v.allShapes {
			shapes = append(shapes, dataset.AllShapes(pkg.manifest.Main(), engine.Architecture())...)
		}
		if magnitudes, err = tryEach(c, pkg, engine, magnitudes, &summary{w: io.Discard}); err != nil {
			return nil, err
		}
	}
	for _, shape := range shapes {
		if len(shape.Dims) != len(pkg.manifest.Main().Dims) {
			return nil, errNoSizes
		}
		inputs := pkg.manifest.Main().RandomInputs(shape.Dims, dataset.Seed)
		samples = append(samples, runtime.Sample{Name: shapeName(pkg.manifest, shape), Inputs: inputs})
	}
	return append(samples, magnitudes...), nil
}
