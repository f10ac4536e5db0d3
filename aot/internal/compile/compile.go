// Package compile turns a packed graph into plans and kernel images.
package compile

import (
	"context"
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/userkernel"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/embed"
)

// Settings say what to compile for, and how.
type Settings struct {
	Name   string
	Archs  []embed.Arch
	Policy policy.Policy
	// Compiler may be nil, which leaves every image empty.
	Compiler *nvrtc.Compiler
	// Sites are those of the graph's calls to users' kernels.
	Sites []*userkernel.Site
	// Tuned, if set, is told of each kernel whose config the policy's Tuner chose.
	Tuned func(d policy.Decision, kernel string)
	// Progress, if set, is told how many images are to be compiled, and returns a function to call
	// after each.
	Progress func(images int) (step func())
}

// Compile returns a manifest without weights, samples or a list of files, and the kernels' sources
// and images by path. It does not change g, which has been through the passes.
func Compile(ctx context.Context, g *graph.Graph, s Settings) (m *plan.Manifest, files map[string][]byte, err error) {
	if refusal := graph.Catch(func() { m, files, err = compile(ctx, g, s) }); refusal != nil {
		return nil, nil, fmt.Errorf("%w; --disable %s,%s gives each node a kernel of its own", refusal, policy.Inline, policy.Fuse)
	}
	return m, files, err
}

func compile(ctx context.Context, g *graph.Graph, s Settings) (*plan.Manifest, map[string][]byte, error) {
	drafts, err := newDrafts(g, s)
	if err != nil {
		return nil, nil, err
	}
	if drafts, err = newKernelSet(s).build(ctx, drafts); err != nil {
		return nil, nil, err
	}
	m := newManifest(g, drafts[0].program, s)
	for _, t := range drafts {
		m.addVariant(t)
	}
	return m.Manifest, m.files, nil
}
