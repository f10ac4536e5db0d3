package generate_test

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/generate"
	"github.com/aotpack/aotpack/aot/internal/generate/generatetest"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

type tensors = map[string]*tensor.Tensor

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func build(t *testing.T, path string, context int64) (*generate.Module, error) {
	model, err := generate.Open(path, must(generate.ReadSettings(path))(t))
	m, err := generate.Build(generate.Options{Model: must(model, err)(t), Context: context})
	if err == nil {
		t.Cleanup(m.Release)
		err = m.Check()
	}
	return m, err
}

// run evaluates an entry, whose results then hold its new state. A state that is not given is zeros.
func run(t *testing.T, m *generate.Module, entry int, state tensors, ids *tensor.Tensor) tensors {
	t.Helper()
	g, inputs, dims := m.Entry(entry), tensors{"repetition_penalty": must(tensor.Of([]float32{1}, 1))(t)}, sym.Env{}
	maps.Copy(inputs, state)
	inputs[g.Inputs[0].Name] = ids
	for _, d := range g.Dims {
		dims[d.Var] = ids.Shape[d.Axis]
	}
	for _, port := range g.Inputs {
		if inputs[port.Name] == nil {
			inputs[port.Name] = tensor.New(port.Node.DType, sym.EvalAll(port.Node.Shape, dims)...)
		}
	}
	return must(eval.Run(t.Context(), g, dims, inputs))(t)
}

func stacked(rows ...*tensor.Tensor) *tensor.Tensor {
	all := &tensor.Tensor{DType: rows[0].DType, Shape: graph.With(rows[0].Shape, 0, int64(len(rows)))}
	for _, row := range rows {
		all.Data = append(all.Data, row.Data...)
	}
	return all
}

func TestEveryFormGivesTheWholeModelsLogits(t *testing.T) {
	ids := []int64{3, 17, 17, 39, 0, 8, 21, 5, 30, 12, 9, 1}
	want := generatetest.Logits(t, 1, ids)
	expect := func(t *testing.T, got, want *tensor.Tensor) {
		t.Helper()
		if d := must(tensor.Compare(got, want, 1e-5))(t); !d.OK {
			t.Error(d)
		}
	}
	for _, form := range generatetest.Cached {
		t.Run(string(form), func(t *testing.T) {
			m := must(build(t, generatetest.Write(t, form, 1), int64(len(ids))))(t)
			prefill := func(state tensors, from, to int) tensors {
				results := run(t, m, generate.Prefill, state, must(tensor.Of(ids[from:to], 1, int64(to-from)))(t))
				expect(t, results["logits"], want[to-1])
				return results
			}
			// A long sequence that came in chunks, a free row, and a short sequence.
			long, short, batch := prefill(prefill(nil, 0, 4), 4, 10), prefill(nil, 0, 1), tensors{}
			for name, row := range long {
				batch[name] = stacked(row, tensor.New(row.DType, row.Shape...), short[name])
			}
			for step := range 2 {
				batch = run(t, m, generate.Decode, batch, must(tensor.Of([]int64{ids[10+step], 0, ids[1+step]}, 3, 1))(t))
				logits := slices.Collect(slices.Chunk(batch["logits"].Data, 4*generatetest.Vocabulary))
				for row, at := range map[int]int{0: 10 + step, 2: 1 + step} {
					expect(t, &tensor.Tensor{DType: tensor.Float32, Shape: want[at].Shape, Data: logits[row]}, want[at])
				}
			}
			if got := must(tensor.Values[int64](batch["length"]))(t); !slices.Equal(got, []int64{12, 12, 0, 0, 3, 3}) {
				t.Errorf("the lengths are %v", got)
			}
		})
	}
}

func TestAStepMovesNoCacheAndSharesItsWeights(t *testing.T) {
	for _, form := range generatetest.Cached {
		for _, precision := range []string{"fp32", "fp16"} {
			m, p := must(build(t, generatetest.Write(t, form, 1), 0))(t), policy.Policy{Precision: precision}
			must(0, passes.Run(m.Graph, p))(t)
			var weights [2][]int
			for entry := range m.Entries {
				attentions := 0
				for _, n := range slices.Concat(must(passes.Lower(m.Entry(entry), target.Lowering{}, p))(t).Kernels()...) {
					for _, b := range n.Writes() {
						isCache := strings.HasPrefix(b.Name, "past")
						if isCache && (!n.IsScatter() || b.Space != plan.Buffer_STATE || b.DType != p.Narrowed(tensor.Float32)) {
							t.Errorf("%s in %s: a cache is copied, or is %v:\n%v", form, precision, b.DType, n)
						}
					}
					for _, b := range n.Reads() {
						if isMatrix := b.Size.Typical() > 64; b.Space == plan.Buffer_WEIGHT && isMatrix {
							weights[entry] = append(weights[entry], b.Index)
						}
					}
					if kind, ok := n.Kind.(loop.Attention); ok && kind.HasLength {
						attentions++
					}
					if rows := n.Axes[min(1, len(n.Axes)-1)].Extent(); loop.Is[loop.Contraction](n) && n.Axes[2].Extent() == sym.Const(generatetest.Vocabulary) && rows.Typical() != 1 {
						t.Errorf("%s in %s: logits for %v positions", form, precision, rows)
					}
				}
				if attentions != generatetest.Layers {
					t.Errorf("%s in %s: %d attentions of %s know their length", form, precision, attentions, m.Entries[entry])
				}
				weights[entry] = slices.Compact(slices.Sorted(slices.Values(weights[entry])))
			}
			if !slices.Equal(weights[0], weights[1]) {
				t.Errorf("%s in %s: the entries read the weights %v", form, precision, weights)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, err := range map[string]error{
		"has no cache":  second(build(t, generatetest.Write(t, generatetest.Whole, 1), 0)),
		"160 positions": second(build(t, generatetest.Write(t, generatetest.Optimum, 1), 161)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestSettingsOfGenAI(t *testing.T) {
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "decoder.onnx"), nil, 0o644))(t)
	must(0, os.WriteFile(filepath.Join(dir, "genai_config.json"), []byte(`{
		"model": {"context_length": 64, "eos_token_id": [1, 2], "decoder": {"filename": "decoder.onnx", "head_size": 8}},
		"search": {"do_sample": true, "temperature": 0.5, "top_k": 3, "num_beams": 1}}`), 0o644))(t)
	got := must(generate.ReadSettings(generate.Find(dir)))(t)
	want := generate.Settings{Positions: 64, Temperature: 0.5, TopK: 3, TopP: 1, RepetitionPenalty: 1, StopTokens: []int64{1, 2}, HeadSize: 8, Files: got.Files}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestSettings(t *testing.T) {
	read := func(config, generation string) (generate.Settings, error) {
		dir := t.TempDir()
		for name, text := range map[string]string{"config.json": config, "generation_config.json": generation} {
			if text != "" {
				must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))(t)
			}
		}
		s, err := generate.ReadSettings(filepath.Join(dir, "onnx", "model.onnx"))
		s.Files = nil
		return s, err
	}
	for _, c := range []struct {
		config, generation string
		want               generate.Settings
	}{
		{`{"n_positions": 8, "eos_token_id": 2, "temperature": 0.5}`, ``, generate.Settings{Positions: 8, TopP: 1, RepetitionPenalty: 1, StopTokens: []int64{2}}},
		{
			"\ufeff" + `{"text_config": {"max_position_embeddings": 9}, "eos_token_id": 2}`,
			`{"do_sample": true, "top_p": 0.5, "temperature": null, "eos_token_id": [3, 4], "num_beams": 4, "min_length": 0, "max_new_tokens": 7}`,
			generate.Settings{Positions: 9, Temperature: 1, TopK: 50, TopP: 0.5, RepetitionPenalty: 1, MaxTokens: 7, StopTokens: []int64{3, 4}, Ignored: []string{"num_beams"}},
		},
	} {
		if got := must(read(c.config, c.generation))(t); !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
	for want, err := range map[string]error{
		"has none":               second(read("", "{}")),
		"generation_config.json": second(read("{}", "{")),
		"top_p must be":          second(read(`{"top_p": 2}`, "")),
		"decoder_start_token_id": second(read(`{"is_encoder_decoder": true}`, "")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
