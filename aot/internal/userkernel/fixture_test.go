package userkernel

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/nvrtc/nvrtctest"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// keys are those of a [kernel.k] table, with their values in TOML. An empty value leaves one out.
type keys map[string]string

func (k keys) with(changes keys) keys {
	k = maps.Clone(k)
	maps.Copy(k, changes)
	return k
}

// A fixture is a program that calls one kernel, k, whose sources are in a copy of testdata.
type fixture struct {
	testing.TB
	dir, python string
	set         *Set
	graph       *graph.Graph
	notices     []string
	// compiledOnly refuses any source but k.ptx.
	compiledOnly bool
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{TB: t, dir: t.TempDir()}
	f.must(os.CopyFS(f.dir, os.DirFS("testdata")))
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(name string, data []byte) string {
	path := filepath.Join(f.dir, name)
	f.must(os.WriteFile(path, data, 0o666))
	return path
}

// bind imports "y = k(x)" for an x of the given type and shape. The dimension n runs from 1 to 1000.
func (f *fixture) bind(x string, table keys) error {
	return f.open(programText(x, table), strings.Contains(x, "n"))
}

func programText(x string, table keys) string {
	text := fmt.Sprintf("[program]\ninputs = ['x: %s']\ncalls = ['y = k(x)']\noutputs = ['y']\n[kernel.k]\n", x)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if table[key] != "" {
			text += key + " = " + table[key] + "\n"
		}
	}
	return text
}

func (f *fixture) open(text string, hasN bool) error {
	project, err := Read(f.write("aotpack.toml", []byte(text)))
	if err != nil {
		return err
	}
	tools := Tools{
		Prefix: "test", Python: f.python, SMCount: sym.Dim("sms", sym.Range{Min: 1, Typical: 8, Max: 512}),
		Noticef: func(format string, args ...any) { f.notices = append(f.notices, fmt.Sprintf(format, args...)) },
	}
	for _, d := range project.Kernels {
		if f.compiledOnly && !slices.Equal(d.sources, []string{filepath.Join(f.dir, "k.ptx")}) {
			return errors.New("the source is not k.ptx")
		}
	}
	if !f.compiledOnly {
		tools.NVRTC = nvrtctest.Compiler(f)
	}
	if f.set, err = Open(f.Context(), project, tools, "sm_90a"); err != nil {
		return err
	}
	f.Cleanup(f.set.Close)
	model, err := project.ONNX()
	if err != nil {
		return err
	}
	options := onnx.Options{Custom: f.set.Operators()}
	if hasN {
		options.Dims = map[string]onnx.Dim{"n": {Min: 1, Typical: 100, Max: 1000}}
	}
	f.graph, err = onnx.NewFile(model, "program").Import(options)
	return err
}

// build returns the launch that an untuned build would use.
func (f *fixture) build(x string, table keys, target string) (*Launch, error) {
	if err := f.bind(x, table); err != nil {
		return nil, err
	}
	candidates, err := f.set.Sites[0].Candidates(f.Context(), target)
	if err != nil {
		return nil, err
	}
	return f.set.Sites[0].Build(f.Context(), target, candidates[0])
}

func (f *fixture) mustBuild(x string, table keys, target string) *Launch {
	f.Helper()
	l, err := f.build(x, table, target)
	f.must(err)
	return l
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want an error with %q", err, want)
	}
}

func wantEqual(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s is %s; want %s", what, text, want)
	}
}

func paramSizes(l *Launch) (sizes []uint32) {
	for _, p := range l.Params {
		sizes = append(sizes, p.Size)
	}
	return sizes
}
