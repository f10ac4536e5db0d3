package userkernel

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/triton"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Tools are what a build lends to its users' kernels.
type Tools struct {
	// Prefix starts the kernels' symbols.
	Prefix string
	NVRTC  *nvrtc.Compiler
	Python string
	// SMCount is the variable that the plan binds to the device's multiprocessors.
	SMCount sym.Expr
	Noticef func(format string, args ...any)
}

// A Set is a project's kernels and the sites that a model calls them at.
type Set struct {
	// Sites is indexed by graph.Call.Site.
	Sites []*Site

	Tools
	kernels []*kernel
	archs   []string // that the package is meant to have
	triton  *triton.Compiler
	mu      sync.Mutex
	noticed map[string]bool
	sources map[string]bool
}

// A kernel is a declaration and what its source adds to it.
type kernel struct {
	*Declaration
	set         *Set
	description *triton.Description // nil unless it is Triton
}

// Open reads the Triton kernels' decorators as they are for the target.
func Open(ctx context.Context, p *Project, tools Tools, target string) (_ *Set, err error) {
	set := &Set{Tools: tools, noticed: map[string]bool{}, sources: map[string]bool{}}
	defer func() {
		if err != nil {
			set.Close()
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(p.Kernels)) {
		k := &kernel{Declaration: p.Kernels[name], set: set}
		if k.language == tritonSource {
			if set.triton == nil {
				if set.triton, err = triton.Open(tools.Python); err != nil {
					return nil, fmt.Errorf("kernel %s: %w", name, err)
				}
			}
			if k.description, err = set.triton.Describe(ctx, k.tritonKernel(target)); err != nil {
				return nil, fmt.Errorf("kernel %s: %w", name, err)
			}
			set.noteSources(k.description.Imports...)
		}
		set.noteSources(k.sources...)
		set.kernels = append(set.kernels, k)
	}
	return set, nil
}

// Close releases the compilers.
func (set *Set) Close() {
	if set.triton != nil {
		set.triton.Close()
	}
}

// Sources returns the paths of the kernels' files, and of what they have included or imported.
func (set *Set) Sources() []string {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Sorted(maps.Keys(set.sources))
}

func (set *Set) noteSources(paths ...string) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		set.sources[path] = true
	}
}

// An Operator defines an ONNX operator for the importer.
type Operator = func(b *graph.Builder, inputs []*graph.Node, attributes map[string]any) []*graph.Node

// Operators returns the operators that the kernels are bound to. Using one adds to Sites.
func (set *Set) Operators() map[string]Operator {
	operators := map[string]Operator{}
	for _, k := range set.kernels {
		operators[k.Op] = func(b *graph.Builder, inputs []*graph.Node, attributes map[string]any) (outputs []*graph.Node) {
			if err := graph.Catch(func() { outputs = set.call(b, k, inputs, attributes) }); err != nil {
				graph.Failf("kernel %s: %v", k.name, err)
			}
			return outputs
		}
	}
	return operators
}

func (set *Set) call(b *graph.Builder, k *kernel, inputs []*graph.Node, attributes map[string]any) []*graph.Node {
	s, args, starts := k.bind(b, inputs, attributes)
	index := slices.IndexFunc(set.Sites, func(other *Site) bool { return other.identity() == s.identity() })
	if index < 0 {
		s.symbol = set.Prefix + "_user_" + k.name
		for n := 2; slices.ContainsFunc(set.Sites, func(other *Site) bool { return other.symbol == s.symbol }); n++ {
			s.symbol = fmt.Sprintf("%s_user_%s_%d", set.Prefix, k.name, n)
		}
		index, set.Sites = len(set.Sites), append(set.Sites, s)
	}
	op := graph.Call{Site: index, Reads: len(s.reads), Starts: starts}
	for _, t := range s.writes {
		op.DTypes, op.Shapes = append(op.DTypes, t.dtype), append(op.Shapes, t.shape)
	}
	node := b.Node(op, tensor.Bool, nil, args...)
	var outputs []*graph.Node
	for _, text := range k.Outputs {
		t := s.scope[parsePattern(text).name].(*operand)
		outputs = append(outputs, b.Node(graph.Result{Index: slices.Index(s.writes, t)}, t.dtype, t.shape, node))
	}
	return outputs
}

// mutates reports whether the kernel changes the named input.
func (k *kernel) mutates(input string) bool {
	isOutput := slices.ContainsFunc(k.Outputs, func(text string) bool { return parsePattern(text).name == input })
	if d := k.description; d != nil && k.passesAs(input, slices.Concat(d.RestoreValue, d.ResetToZero)) {
		return true
	}
	return isOutput || slices.Contains(k.Mutates, input)
}

// zeroes reports whether the kernel counts on the named output or scratch being cleared.
func (k *kernel) zeroes(name string) bool {
	return slices.Contains(k.Zeroed, name) || k.description != nil && k.passesAs(name, k.description.ResetToZero)
}

// Narrow returns the architectures that every site can serve. If they were requested, it is an
// error that any is left out.
func (set *Set) Narrow(ctx context.Context, archs []string, requested bool) ([]string, error) {
	set.archs = archs
	for _, k := range set.kernels {
		if !slices.ContainsFunc(set.Sites, func(s *Site) bool { return s.kernel == k }) {
			set.notice("Kernel %s is not used: the model has no %s node.", k.name, k.Op)
		}
	}
	for _, s := range set.Sites {
		failures := make([]error, len(archs))
		var group sync.WaitGroup
		for i, arch := range archs {
			group.Go(func() { _, failures[i] = s.Candidates(ctx, arch) })
		}
		group.Wait()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if !slices.Contains(failures, nil) {
			return nil, s.mostTelling(archs, failures)
		}
		var served []string
		for i, arch := range archs {
			switch {
			case failures[i] == nil:
				served = append(served, arch)
			case requested:
				return nil, fmt.Errorf("kernel %s, for %s: %w", s.name, arch, failures[i])
			default:
				set.notice("The package leaves out %s, which kernel %s cannot serve: %s", arch, s.name, firstLines(failures[i], 2))
			}
		}
		archs = served
	}
	return archs, nil
}

// mostTelling reports the failure on Hopper if there is one, since on older architectures a kernel
// may fail for want of a feature before its own mistake shows.
func (s *Site) mostTelling(archs []string, failures []error) error {
	i := max(slices.Index(archs, "sm_90a"), 0)
	return fmt.Errorf("kernel %s, for %s: %w", s.name, archs[i], failures[i])
}

func firstLines(err error, count int) string {
	lines := strings.Split(err.Error(), "\n")
	return strings.Join(lines[:min(count, len(lines))], " ")
}

// notice says each thing once.
func (set *Set) notice(format string, args ...any) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if text := fmt.Sprintf(format, args...); !set.noticed[text] {
		set.noticed[text] = true
		set.Noticef("%s", text)
	}
}
