package runtime_test

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

//go:embed testdata
var testdata embed.FS

type (
	tensors       = map[string]*tensor.Tensor
	deviceTensors = map[string]runtime.DeviceTensor

	runner interface {
		Run(context.Context, tensors) (tensors, error)
	}
)

// Most tests run on this device, with kernels for this architecture.
var device, arch = plantest.Target("sm_80")

// A lookup is the model that most tests run: y = table[indices] + 2*bias, in two launches.
// Both weights depend on the version, so a run that mixed two versions would match neither.
type lookup struct {
	version  int
	rows     int // of the table; 0 means 100
	external bool
}

const width = 8

func (l lookup) tableAt(row, column int) float32 {
	return float32(row%4096*width + column + 100_000*l.version)
}

// In version 0 the bias equals the table's first row, and so shares its place among the weights.
func (l lookup) biasAt(column int) float32 { return float32(column + 7*l.version) }

func (l lookup) plan() *plantest.Plan {
	rows := max(l.rows, 100)
	table, bias := tensor.New(tensor.Float32, int64(rows), width), tensor.New(tensor.Float32, width)
	for i := range table.Len() {
		table.SetFloat(i, float64(l.tableAt(i/width, i%width)))
	}
	for i := range bias.Len() {
		bias.SetFloat(i, float64(l.biasAt(i)))
	}
	p := plantest.New("lookup")
	p.Manifest.Weights.External = l.external
	n := p.Dim("n", 0, 5, 1<<20)
	indices, y := p.Input("indices", tensor.Int64, n), p.Output("y", tensor.Float32, n, width)
	p.Manifest.Main().Inputs[0].ValueLimit = p.Size(rows).Index
	gathered := p.Scratch("gathered", tensor.Float32, n, width)
	addKernels(p, "gather", "add_bias")
	fault := p.Fault("/embeddings/Gather", "Gather", "node /embeddings/Gather: an index is out of range")
	p.Launch(plantest.Launch{
		Kernel: "gather", Grid: []any{n}, Block: []uint32{width},
		Args: []any{p.Weight("table", table), indices, gathered, int64(rows), plantest.Status{}, fault},
	}).BytesMoved = n.Mul(2 * 4 * width).Index
	p.Launch(plantest.Launch{
		Kernel: "add_bias", Grid: []any{n.Min(p.SMCount())}, Block: []uint32{width},
		Args: []any{gathered, p.Weight("bias", bias), float32(2), plantest.Int32(n), y},
	}).Flops = n.Mul(2 * width).Index
	p.Sample(inputs(3, 99, 0), tensors{"y": l.expected(3, 99, 0)})
	return p
}

func addKernels(p *plantest.Plan, names ...string) {
	for _, name := range names {
		p.Kernel(name, string(must(testdata.ReadFile("testdata/"+name+".cu"))))
	}
}

func (l lookup) write(t testing.TB) string          { return l.plan().Write(t, arch) }
func (l lookup) open(t testing.TB) *runtime.Package { return open(t, l.write(t)) }
func (l lookup) load(t testing.TB) *runtime.Model   { return load(t, l.open(t)) }

func inputs(indices ...int64) tensors {
	return tensors{"indices": must(tensor.Of(indices, int64(len(indices))))}
}

// someIndices returns n valid indices, which differ from one n to the next.
func someIndices(n int) []int64 {
	indices := make([]int64, n)
	for i := range indices {
		indices[i] = int64((n + 37*i) % 100)
	}
	return indices
}

func (l lookup) expected(indices ...int64) *tensor.Tensor {
	y := tensor.New(tensor.Float32, int64(len(indices)), width)
	for i := range y.Len() {
		y.SetFloat(i, float64(l.tableAt(int(indices[i/width]), i%width)+2*l.biasAt(i%width)))
	}
	return y
}

func (l lookup) matches(y *tensor.Tensor, indices ...int64) bool {
	return equal(y, l.expected(indices...))
}

// check runs a session or a pool, and reports a failure or a wrong result.
func (l lookup) check(t testing.TB, r runner, indices ...int64) {
	t.Helper()
	outputs, err := r.Run(t.Context(), inputs(indices...))
	noError(t, err)
	if !l.matches(outputs["y"], indices...) {
		t.Fatalf("the result for %d indices is not that of version %d", len(indices), l.version)
	}
}

func equal(a, b *tensor.Tensor) bool {
	return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) && slices.Equal(a.Data, b.Data)
}

func open(t testing.TB, path string) *runtime.Package {
	t.Helper()
	pkg, err := runtime.Open(path)
	noError(t, err)
	plantest.CloseAtEnd(t, pkg)
	return pkg
}

func load(t testing.TB, pkg *runtime.Package) *runtime.Model {
	t.Helper()
	model, err := pkg.Load(t.Context(), device)
	noError(t, err)
	plantest.CloseAtEnd(t, model)
	return model
}

// buffers returns the device's side of a lookup of the indices.
func buffers(t testing.TB, m *runtime.Model, indices ...int64) (in, out deviceTensors, y *runtime.Buffer) {
	t.Helper()
	n := int64(len(indices))
	x, y := must(m.NewBuffer(tensor.Int64, n)), must(m.NewBuffer(tensor.Float32, n, width))
	noError(t, x.Upload(inputs(indices...)["indices"]))
	return deviceTensors{"indices": x.Tensor()}, deviceTensors{"y": y.Tensor()}, y
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("unexpected error: %v", err))
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError requires an error of that kind which contains each of the texts.
func wantError(t testing.TB, err, kind error, texts ...string) {
	t.Helper()
	if !errors.Is(err, kind) || !containsAll(err.Error(), texts...) {
		t.Errorf("got the error %q, want %q with %q", err, kind, texts)
	}
}

func containsAll(s string, texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(s, text) })
}
