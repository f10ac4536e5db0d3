package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/cmd/aotpack/internal/onnxruntime"
	"github.com/aotpack/aotpack/runtime"
)

// A sourceModel gives expected outputs by running in ONNX Runtime.
type sourceModel struct {
	path, python string
	announced    bool
}

// whyNoSource says why ONNX Runtime cannot give what the package should, or returns nil.
func whyNoSource(m *plan.Manifest) error {
	switch {
	case m.Generation.GetEncodes():
		return errors.New("an encoder-decoder is several models")
	case m.Generation == nil && len(m.Main().States) > 0:
		return errors.New("the package has state, which ONNX Runtime does not keep; compare one that was built without --state")
	case m.Main().IsSeeded():
		return errors.New("the model draws random numbers, and ONNX Runtime would draw others")
	}
	return nil
}

// againstAdvice says how to get a check that does not rest on aotpack's importer, if there is one.
func againstAdvice(m *plan.Manifest) string {
	if whyNoSource(m) != nil {
		return "For a check that is independent of aotpack, give the source model's outputs with --data."
	} else if filepath.Ext(m.GetProvenance().GetModelName()) == ".pt2" {
		return "For a check that is independent of aotpack, give PyTorch's outputs with --data, or an export with the same names to --against."
	}
	return "For a check that is independent of aotpack, add --against MODEL.onnx to `aotpack validate`, which compares with ONNX Runtime."
}

func openSourceModel(c *cli.Context, pkg *openPackage) (*sourceModel, error) {
	if err := whyNoSource(pkg.manifest); err != nil {
		return nil, fmt.Errorf("--against: %w", err)
	}
	s := &sourceModel{path: c.String("against"), python: c.String("python")}
	if filepath.Ext(s.path) == ".pt2" {
		return nil, errors.New("--against takes an ONNX file; for a .pt2 file, give PyTorch's outputs with --data")
	}
	file, err := os.Open(s.path)
	if err != nil {
		return nil, fmt.Errorf("--against: %w", err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil, fmt.Errorf("--against takes an ONNX file: %w", err)
	}
	if origin := pkg.manifest.GetProvenance(); !bytes.Equal(hash.Sum(nil), origin.GetModelSha256()) {
		fmt.Fprintf(c.App.Writer, "Note: %s is not the file that the package was built from, %s.\n", s.path, printable(origin.GetModelName()))
	}
	return s, nil
}

// expect gives the samples of each series the model's outputs, in place of any that they have.
// It takes away the inputs that only the model needs.
func (s *sourceModel) expect(c *cli.Context, pkg *openPackage, series [][]runtime.Sample) ([][]runtime.Sample, error) {
	m := pkg.manifest
	job := onnxruntime.Job{Model: s.path, Literals: literalsOf(m), Decodes: m.Generation != nil}
	for _, port := range m.Main().Outputs {
		job.Outputs = append(job.Outputs, port.Name)
	}
	var asked []*runtime.Sample
	for _, samples := range series {
		for i, inputs := range sourceInputs(m, samples) {
			for _, fixed := range m.Main().FixedInputs {
				if _, isLiteral := job.Literals[fixed.Name]; !isLiteral && inputs[fixed.Name] == nil && !job.Decodes {
					return nil, fmt.Errorf("--against: the build fixed input %q from a file; give it among the inputs, with --data", fixed.Name)
				}
			}
			job.Runs, asked = append(job.Runs, inputs), append(asked, &samples[i])
		}
	}
	if len(asked) == 0 {
		return series, nil
	}
	answer, err := onnxruntime.Run(c.Context, s.python, job)
	if err != nil {
		return nil, err
	}
	if !s.announced {
		fmt.Fprintf(c.App.Writer, "Expected outputs are those of %s in ONNX Runtime %s, on the CPU.\n", s.path, answer.Version)
		s.announced = true
	}
	for i, outputs := range answer.Runs {
		*asked[i] = runtime.Sample{Name: asked[i].Name, Entry: asked[i].Entry, Inputs: asked[i].Inputs, Outputs: outputs}
		for _, fixed := range m.Main().FixedInputs {
			delete(asked[i].Inputs, fixed.Name)
		}
	}
	for i, samples := range series {
		if !slices.ContainsFunc(samples, func(s runtime.Sample) bool { return s.SelfGenerated }) {
			if series[i], err = pkg.asQuantized(c, samples); err != nil {
				return nil, err
			}
		}
	}
	return series, nil
}

// sourceInputs returns what the model is to read for each of the first samples. A decoder reads the
// whole sequence so far, so it stops at a sample that does not continue one sequence from a prefill.
func sourceInputs(m *plan.Manifest, samples []runtime.Sample) (runs []tensors) {
	var sequence []byte
	for _, sample := range samples {
		if m.Generation == nil {
			runs = append(runs, sample.Inputs)
			continue
		}
		ids, prefills := sample.Inputs["ids"], sample.Entry != m.Entries[m.Generation.Decode].Name
		if ids == nil || ids.DType != tensor.Int64 || len(ids.Shape) != 2 || ids.Shape[0] != 1 || sequence == nil && !prefills {
			break
		}
		sequence = slices.Concat(sequence, ids.Data)
		runs = append(runs, tensors{"ids": {DType: ids.DType, Shape: []int64{1, int64(len(sequence) / ids.DType.Size())}, Data: sequence}})
	}
	return runs
}

// literalsOf returns the inputs that the build fixed with a value on its command line.
func literalsOf(m *plan.Manifest) map[string]onnxruntime.Literal {
	literals := map[string]onnxruntime.Literal{}
	for _, fixed := range m.Main().FixedInputs {
		for _, word := range m.GetProvenance().GetOptions() {
			if value, ok := strings.CutPrefix(word, "--const="+fixed.Name+"="); ok {
				literals[fixed.Name] = onnxruntime.Literal{Value: value, Shape: fixed.Shape}
			}
		}
	}
	return literals
}
