package runtime_test

import (
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// encoded is a request whose sequence runs until it fills the context.
func encoded(prompt ...int64) request {
	return request{prompt, nil, plantest.ToyTokens(plantest.ToyDigest(prompt...), plantest.ToyContext-1, 0), runtime.FinishContext}
}

func TestAnEncodedPromptTakesNoneOfTheContext(t *testing.T) {
	b := must(plantest.ToyTranslator().Load(t, "sm_80").NewBatch(2))
	for _, tokens := range []int{1, plantest.ToyContext, plantest.ToyPrompt} {
		encoded(slices.Repeat([]int64{7}, tokens)...).generate(t, b)
	}
	_, err := b.Join(t.Context(), make([]int64, plantest.ToyPrompt+1), nil)
	wantError(t, err, runtime.ErrInvalidInput, "the prompt has 31 tokens, and the encoder takes at most 30")
	_, err = b.Join(t.Context(), []int64{plantest.ToyVocabulary}, nil)
	wantError(t, err, runtime.ErrInvalidInput, "outside the vocabulary")
	_, err = b.JoinFeatures(t.Context(), tensor.New(tensor.Float32, 1, 2), nil)
	wantError(t, err, runtime.ErrInvalidInput, "is token ids, not features")
}

func TestFeaturesAsAPrompt(t *testing.T) {
	b := must(plantest.ToyListener().Load(t, "sm_80").NewBatch(2))
	first, second := [...]int64{2, 7, 1, 8, 2, 8}, [...]int64{1, 6, 1, 8, 0, 3}
	joined, generated := encoded(first[:]...), encoded(second[:]...)
	must(b.JoinFeatures(t.Context(), plantest.ToyFeatures(first), nil))

	for want, features := range map[string]*tensor.Tensor{
		"must be float32[1 2 3], not float16[1 2 3]": tensor.New(tensor.Float16, 1, 2, 3),
		"must be float32[1 2 3], not float32[1 3 2]": tensor.New(tensor.Float32, 1, 3, 2),
		"the features: ":      {DType: tensor.Float32, Shape: []int64{1, 2, 3}},
		"the prompt is empty": nil,
	} {
		wantError(t, lastError(b.GenerateFromFeatures(t.Context(), features, nil)), runtime.ErrInvalidInput, want)
	}
	_, err := b.Join(t.Context(), []int64{1}, nil)
	wantError(t, err, runtime.ErrInvalidInput, "is features of float32[1 2 3], not token ids")

	for token, err := range b.GenerateFromFeatures(t.Context(), plantest.ToyFeatures(second), nil) {
		noError(t, err)
		generated.expect(t, token)
	}
	for _, token := range must(b.Step()) {
		joined.expect(t, token)
	}
	if len(joined.want)+len(generated.want) > 0 {
		t.Errorf("%v and %v never came", joined.want, generated.want)
	}
}
