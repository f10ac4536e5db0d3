package aot

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/aotpack/aotpack/aot/internal/locate"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// LocateOptions describe one search for a faulty kernel. Package, Device and Samples are required.
type LocateOptions struct {
	// Package is the path of a package's folder or of an .aotpkg.
	Package string
	// Device is what [runtime.Package.Load] takes.
	Device string
	// Samples are run in order, on one fresh state. They need no expected outputs.
	Samples []runtime.Sample
	// Save, if not nil, receives the tensors that each launch completes, as "got:NAME" and
	// "expected:NAME". Samples and launches count from 0.
	Save func(sample, launch int, kernel string, tensors map[string]*tensor.Tensor) error
	// Log, if not nil, receives the error of each of those tensors, and notes, as text whose form may change.
	Log io.Writer
}

// A Finding says where a run goes wrong.
type Finding struct {
	// Kernel is the one to blame and Nodes its ONNX nodes. Both are empty if no kernel is.
	Kernel string
	Nodes  []string
	// Summary is one line for people, and Details has more.
	Summary string
	Details []string
	// Harmless is set if the outputs are as they should be all the same.
	Harmless bool
}

// Locate runs a package launch by launch beside aotpack's evaluator. If a run fails, or an output is
// wrong or has a NaN or an infinity, it returns the first kernel that accounts for that. Otherwise
// it returns the first that diverges from the evaluator, as harmless, or else nil.
func Locate(ctx context.Context, o LocateOptions) (*Finding, error) {
	stored, err := openStored(o.Package)
	if err != nil {
		return nil, err
	}
	defer stored.close()
	p := locate.Package{Manifest: stored.manifest, Log: cmp.Or(o.Log, io.Discard)}
	if p.Graph, p.Nodes, err = stored.graph.Numbered(stored.slots); err != nil {
		return nil, fmt.Errorf("%s: %w", o.Package, err)
	}
	if p.Model, err = stored.Load(ctx, o.Device); err != nil {
		return nil, err
	}
	defer p.Model.Close()
	if p.State, err = p.Model.NewState(); err != nil {
		return nil, err
	}
	fmt.Fprintf(p.Log, "%s kernels on %v\n", p.Model.Architecture(), p.Model.Device())
	var harmless *Finding
	for i, sample := range o.Samples {
		if o.Save != nil {
			p.Save = func(launch int, kernel string, tensors map[string]*tensor.Tensor) error {
				return o.Save(i, launch, kernel, tensors)
			}
		}
		fmt.Fprintf(p.Log, "sample %q\n", sample.Name)
		finding, err := p.Run(ctx, sample)
		if err != nil {
			return nil, fmt.Errorf("sample %q: %w", sample.Name, err)
		} else if finding != nil && !finding.Harmless {
			return (*Finding)(finding), nil
		}
		harmless = cmp.Or(harmless, (*Finding)(finding))
	}
	return harmless, nil
}
