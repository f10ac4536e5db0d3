package randomgraph

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first graph's seed; -seed N -graphs 1 repeats a failure alone")
	graphs    = flag.Int("graphs", 0, "how many graphs each test takes, instead of its few")
	perModel  = flag.Int("per-model", 12, "how many graphs are built as one model")
	arch      = flag.String("arch", "sm_90a", "the architecture to compile for")
	precision = flag.String("precision", "fp32", "the precision to build with")
	keep      = flag.String("keep", "", "a folder in which to leave the packages")
)

// sizes are values of Dims: the ends of their ranges, an odd size and a round one.
var sizes = [][]int64{{0, 1}, {1, 70}, {3, 37}, {2, 16}}

func TestKernelsMatchEvaluator(t *testing.T) {
	compare(t, 36, 3, nil)
}

func TestWithEachPassOff(t *testing.T) {
	optional := passes.Optional()
	if testing.Short() {
		optional = []policy.Pass{policy.Fuse}
	}
	for _, pass := range optional {
		t.Run(string(pass), func(t *testing.T) { compare(t, 4, 1, []string{string(pass)}) })
	}
}

// Few graphs have a convolution that gets padded, so these are picked out.
func TestPaddedConvolutions(t *testing.T) {
	wanted := 6
	if testing.Short() {
		wanted = 1
	}
	for seed := uint64(0); wanted > 0; seed++ {
		path, _ := model(t, seed, 1)
		g := imported(t, path)
		check(t, passes.Run(g, policy.Policy{}))
		if slices.ContainsFunc(g.Nodes(), func(n *graph.Node) bool {
			conv, ok := n.Op.(graph.Conv)
			return ok && conv.Real != nil
		}) {
			wanted--
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareModel(t, seed, 1, nil) })
		} else if seed > 10_000 {
			t.Fatal("too few graphs have one")
		}
	}
}

// The generator is of use only if its graphs are valid, and between them reach every primitive.
func TestGraphsAreValidAndVaried(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(10) {
		path, _ := model(t, 30*seed, 30)
		g := imported(t, path)
		for _, guard := range g.Guards {
			for _, size := range sizes {
				if guard.Slack.Eval(bind(g, size)) < 0 {
					t.Errorf("at %v: %s", size, guard.Message)
				}
			}
		}
		for _, n := range g.Nodes() {
			seen[strings.TrimPrefix(fmt.Sprintf("%T", n.Op), "graph.")] = true
		}
	}
	for name := range strings.FieldsSeq("Constant Iota Map Reduce Scan View Concat Gather Scatter Sort MatMul Conv") {
		if !seen[name] {
			t.Errorf("no graph has a %s", name)
		}
	}
}

func compare(t *testing.T, count, short int, disabled []string) {
	if *graphs > 0 {
		count = *graphs
	} else if testing.Short() {
		count = short
	}
	for done := 0; done < count; done += *perModel {
		seed, n := *firstSeed+uint64(done), min(*perModel, count-done)
		t.Run(fmt.Sprintf("seeds %d to %d", seed, seed+uint64(n)-1), func(t *testing.T) {
			t.Parallel()
			compareModel(t, seed, n, disabled)
		})
	}
}

func model(t *testing.T, seed uint64, count int) (path string, parts []Graph) {
	m := onnxtest.New(23)
	m.Input("sizes", tensor.Bool, Dims[0].Name, Dims[1].Name) // so that every model has both
	for i := range count {
		parts = append(parts, Add(m, seed+uint64(i)))
	}
	return m.Save(t), parts
}

func ranges[Dim aot.Dim | onnx.Dim]() map[string]Dim {
	dims := map[string]Dim{}
	for _, d := range Dims {
		dims[d.Name] = Dim(aot.Dim{Min: d.Min, Typical: d.Max, Max: d.Max})
	}
	return dims
}

func imported(t *testing.T, path string) *graph.Graph {
	g, err := onnx.Import(path, onnx.Options{Dims: ranges[onnx.Dim]()})
	check(t, err)
	t.Cleanup(g.Release)
	return g
}

func bind(g *graph.Graph, size []int64) sym.Env {
	return sym.Env{g.Dims[0].Var: size[0], g.Dims[1].Var: size[1]}
}

func compareModel(t *testing.T, seed uint64, count int, disabled []string) {
	path, parts := model(t, seed, count)
	if count == 1 {
		t.Log("\n" + parts[0].Listing)
	}
	g, session := imported(t, path), load(t, path, disabled)
	// The last runs repeat the larger sizes, with floats that are not finite.
	for run, size := range slices.Concat(sizes, sizes[1:]) {
		inputs := map[string]*tensor.Tensor{}
		for _, port := range g.Inputs {
			// Seeded by name, so that a graph gets the same inputs in any company.
			var id uint64
			for _, c := range port.Name {
				id = 31*id + uint64(c)
			}
			inputs[port.Name] = onnxtest.Random(id, port.Node.DType, sym.EvalAll(port.Node.Shape, bind(g, size))...)
			if run >= len(sizes) {
				spoil(inputs[port.Name], id+uint64(run))
			}
		}
		want, err := eval.Run(t.Context(), g, bind(g, size), inputs)
		check(t, err)
		got, err := session.Run(t.Context(), inputs)
		check(t, err)
		parts = slices.DeleteFunc(parts, func(part Graph) (failed bool) {
			for _, name := range part.Outputs {
				if fault := difference(got[name], want[name], part.Rounds || *precision != "fp32"); fault != "" {
					t.Errorf("%s in run %d, at %v = %v: %s\n%s", name, run, Dims, size, fault, part.Listing)
					return true
				}
			}
			return false
		})
	}
}

// spoil puts a NaN or an infinity into two of three tensors of floats. More would hide how far one reaches.
func spoil(x *tensor.Tensor, seed uint64) {
	if random := rand.New(rand.NewPCG(seed, 2)); x.DType.IsFloat() && x.Len() > 0 && random.IntN(3) > 0 {
		x.SetFloat(random.IntN(x.Len()), []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)])
	}
}

func load(t *testing.T, path string, disabled []string) *runtime.Session {
	device, compileFor := plantest.Target(*arch)
	output := filepath.Join(t.TempDir(), "package")
	if *keep != "" {
		output = filepath.Join(*keep, strings.ReplaceAll(t.Name(), "/", "-"))
	}
	check(t, aot.Build(t.Context(), aot.Options{
		Model: path, Output: output, Archs: []string{compileFor}, Dims: ranges[aot.Dim](),
		Precision: *precision, Disable: disabled, NoSamples: true,
	}))
	pkg, err := runtime.Open(output)
	check(t, err)
	plantest.CloseAtEnd(t, pkg)
	loaded, err := pkg.Load(t.Context(), device)
	check(t, err)
	plantest.CloseAtEnd(t, loaded)
	session, err := loaded.NewSession()
	check(t, err)
	plantest.CloseAtEnd(t, session)
	t.Logf("%s kernels on %v", compileFor, loaded.Device())
	return session
}

// difference describes the first element that is off. An error is measured against the largest
// element, or against 1, the magnitude of the terms, where a sum has cancelled.
func difference(got, want *tensor.Tensor, rounds bool) string {
	if got.DType != want.DType || !slices.Equal(got.Shape, want.Shape) {
		return fmt.Sprintf("got %v, want %v", got, want)
	}
	tolerance, scale := 1e-4, 1.0
	if rounds {
		tolerance = 1e-2
	}
	for i := range want.Len() {
		if v := math.Abs(want.Float(i)); v <= math.MaxFloat64 {
			scale = max(scale, v)
		}
	}
	for i := range want.Len() {
		x, y := got.Float(i), want.Float(i)
		same := got.Int(i) == want.Int(i)
		if want.DType.IsFloat() {
			same = x == y || math.Abs(x-y) <= tolerance*scale || (math.IsNaN(x) && math.IsNaN(y))
		}
		if !same {
			return fmt.Sprintf("element %d of %v is %g, want %g", i, want, x, y)
		}
	}
	return ""
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
