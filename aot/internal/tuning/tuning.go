// Package tuning joins the tuner to the compiler: it has a compilation follow a tuning file, and
// compiles the candidates that package tune times to make one.
package tuning

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/compile"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/tune"
	"github.com/aotpack/aotpack/aot/plan"
)

// A chooser answers one compilation's decisions, and remembers them.
type chooser struct {
	pick    func(tune.Key) (config string, ok bool)
	choices []tune.Choice
	kernels map[tune.Key][]string // of the decisions that pick settled
}

func newChooser(s *compile.Settings, pick func(tune.Key) (string, bool)) *chooser {
	c := &chooser{pick: pick, kernels: map[tune.Key][]string{}}
	s.Policy.Tuner = c.choose
	s.Tuned = func(d policy.Decision, kernel string) {
		if key := tune.Key(d); !slices.Contains(c.kernels[key], kernel) {
			c.kernels[key] = append(c.kernels[key], kernel)
		}
	}
	return c
}

func (c *chooser) choose(d policy.Decision, candidates []string, worthTiming int) (int, bool) {
	key := tune.Key(d)
	if !slices.ContainsFunc(c.choices, func(choice tune.Choice) bool { return choice.Key == key }) {
		c.choices = append(c.choices, tune.Choice{Key: key, Candidates: candidates[:worthTiming]})
	}
	config, ok := c.pick(key)
	index := slices.Index(candidates, config)
	return max(index, 0), ok && index >= 0
}

// A Follower is one compilation's use of a tuning file.
type Follower struct {
	*chooser
	path string
	file *tune.File
}

// Follow makes the settings take their configs from the file at path, which need not exist.
func Follow(path string, s *compile.Settings) (*Follower, error) {
	file, err := tune.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return &Follower{newChooser(s, func(key tune.Key) (string, bool) {
		record, ok := file.Find(key)
		return record.Config, ok
	}), path, file}, nil
}

// Report says where the package's configs came from, and whether its binaries are those timed.
func (t *Follower) Report(m *plan.Manifest, files map[string][]byte, noticef func(format string, args ...any)) {
	compiled := tune.Compiled{Manifest: m, Files: files, Kernels: t.kernels}
	untuned, differing := map[string]bool{}, map[string]bool{}
	for _, choice := range t.choices {
		record, recorded := t.file.Find(choice.Key)
		switch built := compiled.Binary(choice.Key); {
		case t.kernels[choice.Key] == nil:
			if untuned[choice.Architecture] = true; recorded {
				noticef("%s: %s is no longer a candidate for %v; tune again.", t.path, record.Config, choice.Key)
			}
		case built.Compiler != record.Compiler:
			differing[fmt.Sprintf("%s made those, and this is %s", record.Compiler, built.Compiler)] = true
		case built != record.Binary:
			differing["a kernel's source has changed"] = true
		}
	}
	if len(t.kernels) > 0 {
		noticef("Tuned configs from %s: %d.", t.path, len(t.kernels))
	}
	if len(differing) > 0 {
		noticef("The configs are kept, but the binaries differ from those that were timed: %s.", strings.Join(slices.Sorted(maps.Keys(differing)), "; "))
	}
	if archs := slices.DeleteFunc(slices.Clone(m.Architectures), func(arch string) bool { return !untuned[arch] }); len(archs) > 0 {
		noticef("Not tuned for %s: configs come from the cost model, or are a kernel's first.", strings.Join(archs, ", "))
	}
}
