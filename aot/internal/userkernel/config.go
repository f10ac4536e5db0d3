package userkernel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/embed"
)

// A config is one way to compile a site.
type config struct {
	index      int // among Triton's
	name       string
	values     map[string]any // all constants and options
	notApplied []string
}

// configNames names the site's configs for a target, in the order in which they were written.
func (s *Site) configNames(ctx context.Context, target string) ([]string, error) {
	configs, err := s.configs(ctx, target)
	var names []string
	for _, c := range configs {
		if !slices.Contains(names, c.name) {
			names = append(names, c.name)
		}
	}
	return names, err
}

func (s *Site) configs(ctx context.Context, target string) ([]config, error) {
	return once(s, target, func() ([]config, error) {
		if s.language == tritonSource {
			return s.tritonConfigs(ctx, target)
		}
		return s.cudaConfigs(), nil
	})
}

// Build compiles the named config for a target, and checks the declaration against the result.
func (s *Site) Build(ctx context.Context, target, name string) (*Launch, error) {
	configs, err := s.configs(ctx, target)
	if err != nil {
		return nil, err
	}
	c := configs[slices.IndexFunc(configs, func(c config) bool { return c.name == name })]
	for _, option := range c.notApplied {
		s.set.notice("Kernel %s: the option %s is for another vendor's GPUs, and is not applied.", s.name, option)
	}
	// A package's kernel has one source and one list of parameters for all its images.
	symbol := s.symbol
	if s.language == tritonSource || len(configs) > 1 {
		symbol += "_" + target
	}
	return once(s, [2]string{target, name}, func() (l *Launch, err error) {
		arch, archErr := embed.ParseArch(target)
		switch {
		case s.language == tritonSource:
			l, err = s.buildTriton(ctx, target, c, symbol)
		case archErr != nil:
			return nil, errors.New("only Triton kernels compile for AMD")
		default:
			l, err = s.buildCUDA(ctx, arch, c, symbol)
		}
		if err != nil {
			return nil, err
		}
		if l.checkArgs(); archErr == nil {
			l.checkLimits(arch)
		}
		return l, nil
	})
}

// Candidates returns the site's configs for a target, led by the one to use without tuning: the
// first that fits every device that depends on the target, or else the first that builds.
func (s *Site) Candidates(ctx context.Context, target string) ([]string, error) {
	names, first := s.configNames(ctx, target)
	var tooLarge []string // for some of those devices
	for i, name := range names {
		l, err := s.Build(ctx, target, name)
		if err == nil {
			if err = s.set.checkFitsAll(l, target); err != nil {
				tooLarge = append(tooLarge, name)
			}
		}
		if err == nil {
			if first != nil {
				s.set.notice("Kernel %s: on %s, %d of its configs are passed over, the first because %v", s.name, target, i, first)
			}
			return slices.Concat(names[i:], tooLarge), nil
		}
		if i == 0 {
			first = err
		}
	}
	if len(tooLarge) > 0 {
		return tooLarge, nil
	}
	return nil, first
}

func (set *Set) checkFitsAll(l *Launch, target string) error {
	if IsAMD(target) {
		return nil
	}
	arch, err := embed.ParseArch(target)
	if common := arch.CommonSharedBytes(set.archs); err == nil && l.mostSharedBytes() > common {
		err = fmt.Errorf("it needs up to %d bytes of shared memory, and some GPUs that run %s code allow only %d", l.mostSharedBytes(), target, common)
	}
	return err
}

// once runs f the first time that it is given a key, and turns graph.Failf into an error.
func once[T any](s *Site, key any, f func() (T, error)) (T, error) {
	get, _ := s.memo.LoadOrStore(key, sync.OnceValues(func() (result T, err error) {
		if failure := graph.Catch(func() { result, err = f() }); failure != nil {
			err = failure
		}
		return result, err
	}))
	return get.(func() (T, error))()
}

func (s *Site) evaluate(table map[string]any) map[string]any {
	values := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		values[name] = s.scope.value(table[name])
	}
	return values
}

func assignments(values map[string]any) []string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		words = append(words, fmt.Sprintf("%s=%v", name, values[name]))
	}
	return words
}
