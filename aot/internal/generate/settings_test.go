package generate_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/generate"
)

func readSettings(t *testing.T, config, generationConfig string) (generate.Settings, error) {
	dir := t.TempDir()
	for name, text := range map[string]string{"config.json": config, "generation_config.json": generationConfig} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return generate.ReadSettings(filepath.Join(dir, "model.onnx"))
}

func TestSettingsAsPythonWritesThem(t *testing.T) {
	got, err := readSettings(t,
		`{"name": "\"NaN", "time_step_limit": [0.0, Infinity], "num_beams": 4, "text_config": {"max_position_embeddings": 1e4, "eos_token_id": 2}}`,
		`{"do_sample": true, "top_k": 20.0, "num_beams": 1, "stop_strings": ["Infinity"]}`)
	want := generate.Settings{
		Positions: 10000, Temperature: 1, TopP: 1, RepetitionPenalty: 1, TopK: 20, StopTokens: []int64{2}, Ignored: []string{"stop_strings"}, Files: got.Files,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"top_k\": 5,\n}":        "line 3: invalid character '}'",
		"":                           "line 1: unexpected end",
		"[]":                         "it must be an object",
		`{"top_p": NaN}`:             "top_p must be a number",
		`{"top_k": 0.5}`:             "top_k must be a whole number",
		`{"temperature": "0,7"}`:     "temperature must be a number",
		`{"eos_token_id": ["</s>"]}`: "eos_token_id must be a whole number",
	} {
		if _, err := readSettings(t, "{}", text); err == nil || !strings.Contains(err.Error(), "generation_config.json: "+want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
