package generate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/generate"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

const (
	f32          = tensor.Float32
	words, width = 24, 16

	selfCache, crossCache = "past_key_values.0.decoder.key", "past_key_values.0.encoder.key"
)

type attrs = onnxtest.Attrs

// A translator writes a model of one layer in the files that Optimum does.
type translator struct {
	// encoder is "ids", "features", or empty for a decoder alone.
	encoder string
	seed    uint64
}

func (tr translator) weights(m *onnxtest.Model) {
	for i, shape := range [][]int64{{words, width}, {width, width}, {width, words}} {
		m.Weight(fmt.Sprint("w", i), onnxtest.Random(tr.seed+uint64(i), f32, shape...))
	}
}

func (tr translator) encode(m *onnxtest.Model, input string) string {
	if tr.encoder == "ids" {
		return m.Op("CumSum", m.Op("Gather", "w0", m.Input(input, tensor.Int64, "batch", "source")), m.Scalar(tensor.Int64, 1))
	}
	return m.Op("MatMul", m.Input(input, f32, "batch", 3, width), "w1")
}

// decode adds the outputs. As in real exports, only the graph without a past is causal.
func (tr translator) decode(m *onnxtest.Model, hasPast bool, hidden, prefix string) {
	attend := func(q, kv string, a attrs) string {
		heads := func(x string) string { return m.Op("Unsqueeze", x, m.Ints(1)) }
		return m.Op("Add", q, m.Op("Squeeze", m.Op("Attention", heads(q), heads(kv), heads(kv), a), m.Ints(1)))
	}
	x := m.Op("Gather", "w0", "input_ids")
	keys, cross := m.Op("MatMul", x, "w1"), crossCache
	if hasPast {
		keys = m.Op("Concat", selfCache, keys, attrs{"axis": 1})
	}
	x = attend(x, keys, attrs{"is_causal": map[bool]int{false: 1}[hasPast]})
	if m.Output(prefix+"present.0.decoder.key", keys); tr.encoder != "" {
		if !hasPast {
			cross = m.Op("Sin", hidden)
		}
		x = attend(x, cross, nil)
		m.Output(prefix+"present.0.encoder.key", cross)
	}
	m.Output(prefix+"logits", m.Op("MatMul", m.Op("Sin", x), "w2"))
}

func (tr translator) decoder(hasPast, takesHidden bool) *onnxtest.Model {
	m := onnxtest.New(23)
	tr.weights(m)
	if m.Input("input_ids", tensor.Int64, "batch", "tokens"); hasPast {
		m.Input(selfCache, f32, "batch", "past", width)
	}
	if tr.encoder != "" && hasPast {
		m.Input(crossCache, f32, "batch", "source", width)
	}
	if tr.encoder != "" && takesHidden {
		m.Input("encoder_hidden_states", f32, "batch", "source", width)
	}
	return m
}

func (tr translator) write(t *testing.T, merged bool, settings string) string {
	files := map[string][]byte{"config.json": fmt.Appendf(nil, `{"n_positions": 16, "is_encoder_decoder": %t, "decoder_start_token_id": 2 %s}`, tr.encoder != "", settings)}
	if tr.encoder != "" {
		m := onnxtest.New(23)
		tr.weights(m)
		m.Output("last_hidden_state", tr.encode(m, "input_"+tr.encoder))
		files["encoder_model.onnx"] = m.Bytes()
	}
	if m := tr.decoder(true, true); merged {
		then, otherwise := m.Branch(), m.Branch()
		tr.decode(then, true, "", "then ")
		tr.decode(otherwise, false, "encoder_hidden_states", "else ")
		outputs := then.Proto.Graph.Output
		for i, value := range m.Ops(len(outputs), "If", m.Input("use_cache_branch", tensor.Bool, 1), attrs{"then_branch": then, "else_branch": otherwise}) {
			m.Output(strings.TrimPrefix(outputs[i].GetName(), "then "), value)
		}
		files["decoder_model_merged.onnx"] = m.Bytes()
	} else {
		for name, hasPast := range map[string]bool{"decoder_model.onnx": false, "decoder_with_past_model.onnx": true} {
			m := tr.decoder(hasPast, !hasPast)
			tr.decode(m, hasPast, "encoder_hidden_states", "")
			files[name] = m.Bytes()
		}
	}
	dir := t.TempDir()
	for name, data := range files {
		must(0, os.WriteFile(filepath.Join(dir, name), data, 0o644))(t)
	}
	return dir
}

// logits evaluates the whole model, without a cache, after ids.
func (tr translator) logits(t *testing.T, source *tensor.Tensor, ids []int64) *tensor.Tensor {
	m, hidden := tr.decoder(false, false), ""
	inputs := tensors{"input_ids": must(tensor.Of(ids, 1, int64(len(ids))))(t)}
	if tr.encoder != "" {
		hidden, inputs["source"] = tr.encode(m, "source"), source
	}
	tr.decode(m, false, hidden, "")
	shapes := map[string]graph.Shape{}
	for name, input := range inputs {
		shapes[name] = sym.Consts(input.Shape...)
	}
	g := must(onnx.Import(m.Save(t), onnx.Options{Shapes: shapes}))(t)
	defer g.Release()
	all := must(eval.Run(t.Context(), g, nil, inputs))(t)["logits"].Data
	return &tensor.Tensor{DType: f32, Shape: []int64{1, words}, Data: all[len(all)-4*words:]}
}

// begin returns prefill's first input, and the ids that the sequence starts with.
func (tr translator) begin(t *testing.T, prompt ...int64) (*tensor.Tensor, []int64) {
	switch ids := must(tensor.Of(prompt, 1, int64(len(prompt))))(t); tr.encoder {
	case "":
		return ids, prompt
	case "ids":
		return ids, []int64{2}
	}
	return onnxtest.Random(uint64(len(prompt)), f32, 1, 3, width), []int64{2}
}

func TestFoldersOfSeveralGraphsGiveTheWholeModelsLogits(t *testing.T) {
	for _, encoder := range []string{"", "ids", "features"} {
		for _, merged := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s merged=%t", encoder, merged), func(t *testing.T) {
				tr := translator{encoder, 1}
				m := must(build(t, generate.Find(tr.write(t, merged, "")), 0))(t)
				source, ids := tr.begin(t, 5, 9, 1, 20)
				results := run(t, m, generate.Prefill, nil, source)
				for _, id := range []int64{7, 7, 13, 0} {
					if d := must(tensor.Compare(results["logits"], tr.logits(t, source, ids), 1e-5))(t); !d.OK {
						t.Fatalf("after %v: %v", ids, d)
					}
					results, ids = run(t, m, generate.Decode, results, must(tensor.Of([]int64{id}, 1, 1))(t)), append(ids, id)
				}
			})
		}
	}
}

func TestRulesDecideTheirPositions(t *testing.T) {
	tr := translator{"features", 1}
	tokens := func(settings string) (ids []int64) {
		m := must(build(t, generate.Find(tr.write(t, true, settings)), 0))(t)
		source, _ := tr.begin(t, 1)
		for results := run(t, m, generate.Prefill, nil, source); len(ids) < 6; results = run(t, m, generate.Decode, results, results["next"]) {
			ids = append(ids, results["next"].Int(0))
		}
		return ids
	}
	const forced = `, "forced_decoder_ids": [[1, null], [2, 11]], "lang_to_id": {"en": 21}, "no_timestamps_token_id": 12`
	free := tokens(forced)
	if !slices.Equal(free[:3], []int64{21, 11, 12}) {
		t.Fatalf("got %v", free)
	}
	if got := tokens(fmt.Sprintf(`%s, "begin_suppress_tokens": [%d]`, forced, free[3])); !slices.Equal(got[:3], free[:3]) || got[3] == free[3] {
		t.Errorf("got %v, and without the rule %v", got, free)
	}
	if got := tokens(fmt.Sprintf(`%s, "suppress_tokens": [11, %d]`, forced, free[5])); got[1] != 11 || slices.Contains(got[3:], free[5]) {
		t.Errorf("got %v, and without the rule %v", got, free)
	}
}

func TestAnEncoderDecoderRunsAndRefits(t *testing.T) {
	base, tuned := translator{"ids", 1}, translator{"ids", 5}
	path := compile(t, base.write(t, true, ""), "sm_80", aot.Options{})
	refit := aot.RefitOptions{Package: path, Model: tuned.write(t, true, `, "suppress_tokens": [1]`)}
	if err := aot.Refit(t.Context(), refit); err == nil || !strings.Contains(err.Error(), "other tokens") {
		t.Errorf("with other rules: %v", err)
	}
	refit.Model = tuned.write(t, true, "")
	must(0, aot.Refit(t.Context(), refit))(t)

	batch, got := newBatch(t, open(t, path, "sm_80"), 3), map[*runtime.Sequence][]int64{}
	prompts := map[*runtime.Sequence][]int64{}
	for _, prompt := range [][]int64{{4}, {5, 9, 1, 20, 3, 3, 17}} {
		prompts[must(batch.Join(t.Context(), prompt, &runtime.GenerateOptions{MaxTokens: new(5)}))(t)] = prompt
	}
	for range 5 {
		for _, token := range must(batch.Step())(t) {
			got[token.Sequence] = append(got[token.Sequence], token.ID)
		}
	}
	for sequence, prompt := range prompts {
		source, ids := tuned.begin(t, prompt...)
		for range 5 {
			logits := must(tensor.Values[float32](tuned.logits(t, source, ids)))(t)
			ids = append(ids, int64(slices.Index(logits, slices.Max(logits))))
		}
		if !slices.Equal(got[sequence], ids[1:]) {
			t.Errorf("%v gives %v, want %v", prompt, got[sequence], ids[1:])
		}
	}
}

// The cache is a recurrent layer's. Its update does not lead to the logits, and reads the id late.
func TestARecurrentCacheSeesOnlyItsOwnTokens(t *testing.T) {
	m := onnxtest.New(23)
	translator{seed: 1}.weights(m)
	ids, memory := m.Input("input_ids", tensor.Int64, "batch", 1), m.Input("past", f32, "batch", 1, width)
	m.Output("logits", m.Op("MatMul", m.Op("Sin", m.Op("Add", memory, m.Op("Gather", "w0", ids))), "w2"))
	for range 4 {
		memory = m.Op("Cos", m.Op("MatMul", memory, "w1"))
	}
	m.Output("present", m.Op("Add", memory, m.Op("Gather", m.Weight("other", onnxtest.Random(9, f32, words, width)), ids)))
	path := m.Save(t)
	must(0, os.WriteFile(filepath.Join(filepath.Dir(path), "config.json"), []byte(`{"n_positions": 16}`), 0o644))(t)

	batch, module := newBatch(t, load(t, path, "sm_80", aot.Options{}), 2), must(build(t, path, 0))(t)
	must(batch.Join(t.Context(), []int64{3}, nil))(t)
	for range 3 {
		must(batch.Step())(t)
	}
	results := run(t, module, generate.Prefill, nil, must(tensor.Of([]int64{5}, 1, 1))(t))
	for token, err := range batch.Generate(t.Context(), []int64{5}, &runtime.GenerateOptions{MaxTokens: new(8)}) {
		if want := results["next"].Int(0); must(token, err)(t).ID != want {
			t.Fatalf("got token %d, want %d", token.ID, want)
		}
		results = run(t, module, generate.Decode, results, results["next"])
	}
}
