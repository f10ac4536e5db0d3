package generate_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/generate/generatetest"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// load builds a decoder, and loads it on the GPU if there is one.
func load(t *testing.T, path, arch string, o aot.Options) *runtime.Model {
	return open(t, compile(t, path, arch, o), arch)
}

func compile(t *testing.T, path, arch string, o aot.Options) string {
	if testing.Short() {
		t.Skip("compiles kernels")
	}
	t.Parallel()
	_, arch = plantest.Target(arch)
	o.Model, o.Name, o.Generate, o.Archs, o.Output = path, "model", true, []string{arch}, filepath.Join(t.TempDir(), "package")
	must(0, aot.Build(t.Context(), o))(t)
	return o.Output
}

func open(t *testing.T, path, arch string) *runtime.Model {
	device, _ := plantest.Target(arch)
	pkg := must(runtime.Open(path))(t)
	plantest.CloseAtEnd(t, pkg)
	model := must(pkg.Load(t.Context(), device))(t)
	plantest.CloseAtEnd(t, model)
	return model
}

func newBatch(t *testing.T, model *runtime.Model, rows int) *runtime.Batch {
	batch := must(model.NewBatch(rows))(t)
	plantest.CloseAtEnd(t, batch)
	return batch
}

// caller returns a function that runs the model's entries on one state.
func caller(t *testing.T, model *runtime.Model) (call func(entry string, inputs tensors) tensors, state *runtime.State) {
	session, state := must(model.NewSession())(t), must(model.NewState())(t)
	plantest.CloseAtEnd(t, session)
	plantest.CloseAtEnd(t, state)
	return func(entry string, inputs tensors) tensors {
		t.Helper()
		return must(session.Call(entry, state).Run(t.Context(), inputs))(t)
	}, state
}

func one[T float32 | int64](value T) *tensor.Tensor {
	t, _ := tensor.Of([]T{value}, 1)
	return t
}

func prompt(ids []int64, temperature float32, topK int64, topP float32, seed int64) tensors {
	t, _ := tensor.Of(ids, 1, int64(len(ids)))
	return tensors{"ids": t, "temperature": one(temperature), "top_k": one(topK), "top_p": one(topP), "repetition_penalty": one[float32](1), "seed": one(seed)}
}

func someIDs(count int, seed int64) []int64 {
	ids := make([]int64, count)
	for i := range ids {
		ids[i] = (seed + int64(i*i*7+i)) % generatetest.Vocabulary
	}
	return ids
}

func TestKernelsGiveTheWholeModelsLogits(t *testing.T) {
	ids := someIDs(generatetest.Positions, 3)
	for _, c := range []struct {
		form            generatetest.Form
		arch, precision string
		tolerance       float64
	}{
		{generatetest.Optimum, "sm_90a", "fp16", 2e-2}, {generatetest.Optimum, "sm_75", "fp32", 1e-4}, {generatetest.Sliced, "sm_80", "fp16", 2e-2},
		{generatetest.Standard, "sm_75", "fp16", 2e-2}, {generatetest.Static, "sm_90a", "fp32", 1e-4},
	} {
		t.Run(string(c.form)+"-"+c.precision, func(t *testing.T) {
			call, _ := caller(t, load(t, generatetest.Write(t, c.form, 1), c.arch, aot.Options{Precision: c.precision, NoSamples: true}))
			want, done := generatetest.Logits(t, 1, ids), 0
			// Chunks start inside a tile of keys and end in another, and the last token fills the context.
			for _, count := range []int{5, 0, 0, 70, 1, 0, 80, 0} {
				entry, inputs := "prefill", prompt(ids[done:done+max(count, 1)], 0, 0, 1, 0)
				if done += max(count, 1); count == 0 {
					entry, inputs = "decode", tensors{"ids": inputs["ids"]}
				}
				got := call(entry, inputs)
				if d := must(tensor.Compare(got["logits"], want[done-1], c.tolerance))(t); !d.OK {
					t.Errorf("%s up to %d: %v", entry, done, d)
				}
				if logits := must(tensor.Values[float32](got["logits"]))(t); logits[got["next"].Int(0)] != slices.Max(logits) {
					t.Errorf("%s up to %d: token %d is not the likeliest", entry, done, got["next"].Int(0))
				}
			}
		})
	}
}

func TestOneTokenAndOneSequenceAtATime(t *testing.T) {
	ids, single := someIDs(3, 1), aot.Dim{Min: 1, Typical: 1, Max: 1}
	for name, tokens := range map[string]any{"by choice": "tokens", "as the model is": 1} {
		t.Run(name, func(t *testing.T) {
			var rows [][]float32
			for id := range generatetest.Vocabulary {
				rows = append(rows, make([]float32, generatetest.Vocabulary))
				rows[id][(id+1)%generatetest.Vocabulary] = 1
			}
			model := load(t, writeLookup(t, tokens, rows...), "sm_80", aot.Options{Dims: map[string]aot.Dim{"batch": single, "tokens": single}})
			var got []int64
			for token, err := range newBatch(t, model, 1).Generate(t.Context(), ids, &runtime.GenerateOptions{MaxTokens: new(2)}) {
				got = append(got, must(token, err)(t).ID)
			}
			if want := []int64{ids[2] + 1, ids[2] + 2}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestTokensDoNotDependOnBatchMates(t *testing.T) {
	o := aot.Options{Precision: "fp16", Dims: map[string]aot.Dim{"batch": {Min: 1, Typical: 3, Max: 3}, "tokens": {Min: 1, Typical: 8, Max: 8}}}
	model := load(t, generatetest.Write(t, generatetest.Optimum, 1), "sm_90a", o)
	options := func(seed int64, tokens int) *runtime.GenerateOptions {
		return &runtime.GenerateOptions{Temperature: new(1.5), TopK: new(20), RepetitionPenalty: new(1.2), Seed: seed, MaxTokens: &tokens}
	}
	// Each mate is the length of a prompt that joins before that step. Mates are brief, so rows are used again.
	tokensAmong := func(mates ...int) (ids []int64) {
		batch, own := newBatch(t, model, 3), (*runtime.Sequence)(nil)
		for step := 0; own == nil || own.Finish() == ""; step++ {
			if step < len(mates) && mates[step] > 0 {
				must(batch.Join(t.Context(), someIDs(mates[step], int64(step)), options(int64(mates[step]), 2)))(t)
			}
			if step == 1 {
				own = must(batch.Join(t.Context(), someIDs(11, 5), options(7, 12)))(t)
			}
			for _, token := range must(batch.Step())(t) {
				if token.Sequence == own {
					ids = append(ids, token.ID)
				}
			}
		}
		if batch.DecodeCaptures() != 1 {
			t.Errorf("decode was captured %d times", batch.DecodeCaptures())
		}
		return ids
	}
	alone := tokensAmong()
	if distinct := slices.Compact(slices.Sorted(slices.Values(alone))); len(alone) != 12 || len(distinct) < 4 {
		t.Fatalf("the tokens %v show too little", alone)
	}
	for _, mates := range [][]int{{30, 1, 0, 9, 20, 0, 3}, {2, 0, 17, 0, 0, 5, 8, 1}} {
		if got := tokensAmong(mates...); !slices.Equal(got, alone) {
			t.Errorf("among %v the tokens are %v, but alone %v", mates, got, alone)
		}
	}
}
