package onnx

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/cuda"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/memplan"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/schedule"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

// NewOutline is set from outside the package, since the outline's own imports this one.
var NewOutline func() Outline

var operators = ops.Operators()

func seedModels() []*model {
	return append(lists.Each(examples, example.model), withFunctions(), withBranches(), withInputs([]any{"n", "(n - 1)//2 + Max(1, n)"}))
}

// survive imports a model, or returns nil if it is refused. Its graph must be well formed and,
// where it is small, must evaluate or fail without a crash.
func survive(t *testing.T, m *onnxpb.Model, emptyFolder string) *graph.Graph {
	file := NewFile(m, emptyFolder+"/model.onnx")
	g, err := file.Import(Options{Dims: ranges{"n": {0, 3, 5}}, Outline: NewOutline()})
	if err != nil {
		if g, err = file.Import(Options{}); err != nil {
			return nil
		}
	}
	checkGraph(t, g)
	if slices.ContainsFunc(g.Nodes(), func(n *graph.Node) bool { return ops.LargestSize(n.Shape) > 1<<12 }) {
		return g
	}
	inputs := tensors{}
	for _, port := range g.Inputs {
		sizes := sym.EvalAll(port.Node.Shape, nil)
		if slices.ContainsFunc(sizes, func(size int64) bool { return size < 0 }) {
			return g
		}
		inputs[port.Name] = onnxtest.Random(1, port.Node.DType, sizes...)
	}
	_, _ = run(t, g, inputs)
	return g
}

// emit takes a graph as far as the text of its kernels.
func emit(source *graph.Graph) (err error) {
	refusal := graph.Catch(func() {
		g, p := source.Clone(), policy.Policy{Precision: "fp16"}
		if err = passes.Run(g, p); err != nil {
			return
		}
		var program *loop.Program
		hopper := target.For(embed.Arch{Major: 9, Suffix: "a"})
		if program, err = passes.Lower(g, hopper.Lowering(), p); err != nil {
			return
		}
		memplan.Plan(program, p)
		for _, nests := range program.Kernels() {
			var scheduled schedule.Result
			if scheduled, err = schedule.Kernel(program, nests, hopper, p); err != nil {
				return
			}
			if _, err = cuda.Print(scheduled.Kernel); err != nil {
				return
			}
		}
	})
	return cmp.Or(refusal, err)
}

// FuzzImport reads its bytes as a model, as a tensor's file and as a dim_param. A seed above 0 also
// damages what the model's nodes mean, which gets further into the operators.
func FuzzImport(f *testing.F) {
	for i, m := range seedModels() {
		f.Add(m.Bytes(), uint64(0))
		f.Add(m.Bytes(), uint64(1+i))
	}
	f.Add(must(proto.Marshal(onnxtest.Stored("x", counting(2, 3)))), uint64(0))
	f.Add([]byte("(n - 1)//2 + Max(1, n) * -m % 3"), uint64(0))
	f.Add([]byte("n//(1073741824*1073741824*8) + n%(1073741824*1073741824*8)"), uint64(0)) // the least int64
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		if m, err := decodeModel(data); identify(data) == "" && err == nil && m.Graph != nil {
			if seed > 0 && len(m.Graph.Node) > 0 && len(m.Graph.Input) > 0 && len(m.OpsetImport) > 0 {
				damager{rand.New(rand.NewPCG(seed, 0))}.damageSome(m)
			}
			if g := survive(t, m, folder); g != nil {
				if err := emit(g); err != nil && strings.Contains(err.Error(), "internal error") {
					t.Error(err)
				}
			}
		}
		if _, value, err := parseTensorFile(data); err == nil && value.Check() != nil {
			t.Errorf("%v was read with %d bytes", value, len(value.Data))
		}
		_ = graph.Catch(func() {
			if size, ok := parseDim(string(data)); ok && len(size.String()) > ops.MaxFormula {
				t.Errorf("%q was read as %v", data, size)
			}
		})
	})
}

func TestDamagedNodes(t *testing.T) {
	folder, seeds := t.TempDir(), seedModels()
	for seed := range uint64(30) {
		d := damager{rand.New(rand.NewPCG(seed, 0))}
		for _, m := range seeds {
			damaged := proto.CloneOf(m.Proto)
			d.damageSome(damaged)
			survive(t, damaged, folder)
		}
	}
}

type damager struct{ *rand.Rand }

func oneOf[T any](d damager, options ...T) T { return options[d.IntN(len(options))] }

func (d damager) number() int64 {
	return oneOf[int64](d, 0, 0, 1, 1, 1, 2, 2, 3, 4, -1, -1, -2, 1<<18, 1<<31, 1<<44, math.MaxInt64, math.MinInt64)
}

func (d damager) numbers() []int64 {
	return lists.Each(make([]int, d.IntN(5)), func(int) int64 { return d.number() })
}

func (d damager) dtype() tensor.DType {
	return oneOf(d, f32, f32, i64, i64, tensor.Bool, tensor.Float16, tensor.Uint8, tensor.Float64)
}

func (d damager) tensor() *tensor.Tensor {
	if values := d.numbers(); d.IntN(2) == 0 {
		return must(tensor.Of(values, int64(len(values))))
	}
	return onnxtest.Random(d.Uint64(), d.dtype(), lists.Each(d.numbers(), func(n int64) int64 { return n & 3 })...)
}

func (d damager) damageSome(m *onnxpb.Model) {
	for range 1 + d.IntN(3) {
		d.damage(m)
	}
}

func (d damager) damage(m *onnxpb.Model) {
	donor := onnxtest.New(1)
	node := oneOf(d, m.Graph.Node...)
	switch d.IntN(7) {
	case 0:
		donor.Op(oneOf(d, slices.Sorted(maps.Keys(operators))...))
		node.OpType, node.Domain, node.Attribute = donor.Proto.Graph.Node[0].OpType, donor.Proto.Graph.Node[0].Domain, nil
	case 1, 2:
		name := oneOf(d, append(slices.Clone(operators[onnxpb.OperatorName(node)]), "consumed_inputs")...)
		text := oneOf(d, "", "cubic", "SAME_UPPER", "reflect", "not_larger", "tf_crop_and_resize", "...i,i->", "ij,jk")
		donor.Op("", attrs{name: oneOf[any](d, d.number(), d.number(), d.numbers(), d.numbers(), d.NormFloat64(), text, d.tensor())})
		node.Attribute = append(node.Attribute, donor.Proto.Graph.Node[0].Attribute...)
	case 3:
		name := string(rune('a' + d.IntN(4)))
		m.Graph.Initializer = append(m.Graph.Initializer, onnxtest.Stored(name, d.tensor()))
		if d.IntN(2) == 0 {
			node.Input = append(node.Input[:d.IntN(len(node.Input)+1)], oneOf(d, name, name, "", "x"))
		}
	case 4:
		donor.Input(m.Graph.Input[0].GetName(), d.dtype(), lists.Each(d.numbers(), func(n int64) any { return oneOf[any](d, n, n, "n") })...)
		m.Graph.Input = donor.Proto.Graph.Input
	case 5:
		if axes := onnxpb.AxesOf(m.Graph.Input[0]); len(axes) > 0 {
			donor.Input("", f32, oneOf[any](d, "n", d.number()))
			axes[d.IntN(len(axes))] = onnxpb.AxesOf(donor.Proto.Graph.Input[0])[0]
		}
	default:
		m.OpsetImport[0].Version = new(d.Int64N(ops.NewestOpset + 1))
	}
}
