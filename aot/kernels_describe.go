package aot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/userkernel"
)

// A KernelQuery names one of a project's own kernels, and says how to compile it.
type KernelQuery struct {
	// Name is that of its [kernel.NAME] table. It may be left out if there is only one.
	Name string
	// Target is an architecture or, for a Triton kernel, an AMD processor such as "gfx942".
	// The default is sm_90a.
	Target string
	// Config counts the kernel's configs from 1. The default is the one that an untuned build uses.
	Config int
	// Options add to the declaration's compiler options. The values are expressions.
	Options map[string]string
}

// DescribeKernel compiles a user's kernel as the model first calls it, and returns its parameters,
// resources and assembly as text for people. It needs no GPU.
func DescribeKernel(ctx context.Context, o Options, q KernelQuery) (string, error) {
	target := cmp.Or(q.Target, "sm_90a")
	if o.Archs = nil; !userkernel.IsAMD(target) {
		o.Archs = []string{target}
	}
	o, err := o.resolved()
	if err != nil {
		return "", err
	}
	if !userkernel.IsAMD(target) {
		if target = o.Archs[0]; len(o.Archs) > 1 {
			return "", errors.New("name one architecture")
		}
	}
	project, err := o.readKernels()
	if err != nil {
		return "", err
	}
	if q.Name, err = q.apply(project); err != nil {
		return "", err
	}
	users, err := openProject(ctx, o, project, target)
	if err != nil {
		return "", err
	}
	defer users.Close()
	g, _, err := importModel(o, withKernels(onnx.Options{}, users))
	if err != nil {
		return "", err
	}
	defer g.Release()
	i := slices.IndexFunc(users.Sites, func(s *userkernel.Site) bool { return s.Name() == q.Name })
	if i < 0 {
		return "", fmt.Errorf("the model never calls kernel %s, so its types are not known", q.Name)
	}
	text, err := users.Sites[i].Describe(ctx, target, q.Config)
	if err != nil {
		return "", fmt.Errorf("kernel %s, for %s: %w", q.Name, target, err)
	}
	return text, nil
}

// apply finds the kernel's declaration, adds the options to it, and returns its name.
func (q KernelQuery) apply(project *userkernel.Project) (string, error) {
	names := slices.Sorted(maps.Keys(project.Kernels))
	switch {
	case len(names) == 0:
		return "", errors.New("the project declares no kernel; see docs/kernels.md")
	case q.Name == "" && len(names) == 1:
		q.Name = names[0]
	case project.Kernels[q.Name] == nil:
		return "", fmt.Errorf("name one of the kernels with --kernel: %s", strings.Join(names, ", "))
	}
	d := project.Kernels[q.Name]
	if d.Options == nil {
		d.Options = map[string]any{}
	}
	for name, value := range q.Options {
		d.Options[name] = value
	}
	return q.Name, nil
}
