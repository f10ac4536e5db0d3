// Package wrappertest makes small packages, with their C++ projects, for tests.
//
// It is not a supported API. It cannot be internal, since the tests of the command and the examples
// import it.
package wrappertest

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/wrapper"
)

// The size of Lookup's table, which spans several blocks of an upload.
const (
	Rows  = 9000
	Width = 64
)

// Lookup returns a model that computes y[i] = table[ids[i]] + 2*bias, and has one sample.
// Version 1's bias is its table's first row and is stored as that, so versions differ in layout too.
func Lookup(t testing.TB, name string, version int) *plantest.Plan {
	table, bias := tensor.New(tensor.Float32, Rows, Width), tensor.New(tensor.Float32, Width)
	for i := range table.Len() {
		table.SetFloat(i, float64(version*(i/Width+i%Width)))
	}
	for i := range bias.Len() {
		bias.SetFloat(i, float64(i+version-1))
	}

	p := plantest.New(name)
	n := p.Dim("n", 0, 16, 4096)
	ids, y := p.Input("ids", tensor.Int64, n), p.Output("y", tensor.Float32, n, Width)
	rows := p.Scratch("rows", tensor.Float32, n, Width)
	fault := p.Fault("Gather_rows", "Gather", `node "Gather_rows": an index is out of range`)
	AddKernels(t, p, "gather", "add_bias")
	p.Launch(plantest.Launch{
		Kernel: "gather", Grid: []any{n}, Block: []uint32{Width},
		Args: []any{p.Weight("table", table), ids, rows, int64(Rows), plantest.Status{}, fault},
	})
	p.Launch(plantest.Launch{
		Kernel: "add_bias", Grid: []any{n.Min(p.SMCount())}, Block: []uint32{Width},
		Args: []any{rows, p.Weight("bias", bias), float32(2), plantest.Int32(n), y},
	})
	p.Sample(LookupSample(version, 0, 17, Rows-1))
	return p
}

// LookupSample returns inputs for Lookup, and the outputs that a version gives for them.
func LookupSample(version int, rows ...int) (inputs, outputs map[string]*tensor.Tensor) {
	ids, y := tensor.New(tensor.Int64, int64(len(rows))), tensor.New(tensor.Float32, int64(len(rows)), Width)
	for i, row := range rows {
		ids.SetInt(i, int64(row))
		for column := range Width {
			y.SetFloat(i*Width+column, float64(version*(row+column)+2*(column+version-1)))
		}
	}
	return map[string]*tensor.Tensor{"ids": ids}, map[string]*tensor.Tensor{"y": y}
}

// AddKernels adds kernels from runtime/testdata, so that both executors are tested on the same ones.
func AddKernels(t testing.TB, p *plantest.Plan, names ...string) {
	t.Helper()
	for _, name := range names {
		source, err := os.ReadFile(InModule(t, "runtime/testdata/"+name+".cu"))
		Must(t, err)
		p.Kernel(name, string(source))
	}
}

// InModule returns the absolute path of a file of the module that holds the working folder.
func InModule(t testing.TB, path string) string {
	t.Helper()
	dir, err := os.Getwd()
	Must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	t.Fatal("the test must run inside the module")
	return ""
}

// Write returns a temporary folder with the whole package.
func Write(t testing.TB, p *plantest.Plan, archs ...string) string {
	t.Helper()
	m, files := p.Compile(t, archs...)
	project, err := wrapper.Generate(m, files, WeightSums(m, files))
	Must(t, err)
	maps.Copy(files, project)
	return plantest.Write(t, m, files)
}

// WeightSums returns the checksums of the blob that files holds.
func WeightSums(m *plan.Manifest, files map[string][]byte) []uint32 {
	var blocks plan.BlockSums
	_, _ = blocks.Write(files[m.Weights.Path][m.Weights.FileOffset:])
	return blocks.Sums
}

// Configure returns CMake's arguments to set up an unoptimised build of source in tree.
func Configure(t testing.TB, source, tree string, options ...string) []string {
	t.Helper()
	tool, err := toolchain.BuildTool(t.Context(), toolchain.Settings{})
	Must(t, err)
	return slices.Concat([]string{"-S", source, "-B", tree, "-DCMAKE_BUILD_TYPE=None"}, wrapper.GeneratorFor(tool), options)
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
