package generate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Settings are what an exporter's configuration says about generating.
type Settings struct {
	// Positions is the longest sequence that the model was made for, or 0.
	Positions                            int64
	Temperature, TopP, RepetitionPenalty float64
	TopK, MaxTokens                      int64
	StopTokens                           []int64
	// Encodes means that the prompt goes to an encoder, whose input has the sizes in Features unless it is ids.
	Encodes  bool
	Features []int64
	Rules    Rules
	// HeadSize is for a cache that does not declare it, or 0.
	HeadSize int64
	// Ignored names the settings that would change the tokens, and that packages do not have.
	Ignored []string
	// Files are those that were read.
	Files []string
}

// ErrNoConfiguration means that a model has no config.json beside it.
var ErrNoConfiguration = errors.New("--generate needs the exporter's config.json")

// configuration has the keys of both files. Null and absent mean the same.
type configuration struct {
	MaxPositionEmbeddings int64 `json:"max_position_embeddings"`
	NPositions            int64 `json:"n_positions"`
	MaxSeqLen             int64 `json:"max_seq_len"`
	TextConfig            *struct {
		MaxPositionEmbeddings int64  `json:"max_position_embeddings"`
		EOS                   tokens `json:"eos_token_id"`
	} `json:"text_config"`
	IsEncoderDecoder   bool  `json:"is_encoder_decoder"`
	MaxTargetPositions int64 `json:"max_target_positions"`
	MaxSourcePositions int64 `json:"max_source_positions"`
	MelBins            int64 `json:"num_mel_bins"`
	HeadDim            int64 `json:"head_dim"`

	// This is a section of genai_config.json.
	Model struct {
		ContextLength int64  `json:"context_length"`
		EOS           tokens `json:"eos_token_id"`
		Decoder       struct {
			Filename string `json:"filename"`
			HeadSize int64  `json:"head_size"`
		} `json:"decoder"`
	} `json:"model"`

	DecoderStart        *int64           `json:"decoder_start_token_id"`
	BOS                 *int64           `json:"bos_token_id"`
	ForcedBOS           *int64           `json:"forced_bos_token_id"`
	ForcedDecoderIDs    [][]*int64       `json:"forced_decoder_ids"`
	SuppressTokens      []int64          `json:"suppress_tokens"`
	BeginSuppressTokens []int64          `json:"begin_suppress_tokens"`
	Languages           map[string]int64 `json:"lang_to_id"`
	Tasks               map[string]int64 `json:"task_to_id"`
	NoTimestamps        *int64           `json:"no_timestamps_token_id"`
	ReturnTimestamps    bool             `json:"return_timestamps"`

	DoSample          bool    `json:"do_sample"`
	Temperature       float64 `json:"temperature"`
	TopK              *int64  `json:"top_k"`
	TopP              float64 `json:"top_p"`
	RepetitionPenalty float64 `json:"repetition_penalty"`
	MaxNewTokens      int64   `json:"max_new_tokens"`
	EOS               tokens  `json:"eos_token_id"`
}

// tokens is written as one id or a list.
type tokens []int64

func (t *tokens) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]int64)(t))
}

// unsupported has the settings of transformers that packages lack, each with the value that is off.
var unsupported = map[string]string{
	"num_beams": "1", "no_repeat_ngram_size": "0", "min_p": "0", "typical_p": "1", "min_new_tokens": "0", "min_length": "0",
	"bad_words_ids": "[]", "forced_eos_token_id": "",
	"epsilon_cutoff": "0", "eta_cutoff": "0", "penalty_alpha": "0", "guidance_scale": "1", "sequence_bias": "[]", "stop_strings": "[]",
}

const genaiName = "genai_config.json"

// ReadSettings reads config.json, and over it generation_config.json and genai_config.json, of which the first or the last
// must be there. They lie beside the model, or one folder up as in a repository that keeps its models in onnx/.
func ReadSettings(model string) (s Settings, err error) {
	c, ignored := configuration{Temperature: 1, TopP: 1, RepetitionPenalty: 1}, map[string]bool{}
	isConfigured := func(dir string) bool {
		return exists(filepath.Join(dir, "config.json")) || exists(filepath.Join(dir, genaiName))
	}
	dir := filepath.Dir(model)
	if !isConfigured(dir) && filepath.Base(dir) == "onnx" {
		dir = filepath.Dir(dir)
	}
	if !isConfigured(dir) {
		return s, fmt.Errorf("%w, and %s has none", ErrNoConfiguration, dir)
	}
	for _, name := range []string{"config.json", "generation_config.json", genaiName} {
		path := filepath.Join(dir, name)
		if err := readInto(path, &c, ignored); err == nil {
			s.Files = append(s.Files, path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return s, fmt.Errorf("%s: %w", path, err)
		}
	}
	if s.Rules, err = c.rules(); err != nil {
		return s, fmt.Errorf("%s: %w", s.Files[len(s.Files)-1], err)
	}
	if s.Encodes, s.HeadSize = c.IsEncoderDecoder, cmp.Or(c.Model.Decoder.HeadSize, c.HeadDim); c.MelBins > 0 {
		s.Features = []int64{c.MelBins, 2 * c.MaxSourcePositions} // An encoder of speech halves its frames.
	}
	if c.Model.EOS != nil {
		c.EOS = c.Model.EOS
	}
	if c.Temperature < 0 || c.TopP <= 0 || c.TopP > 1 || c.RepetitionPenalty <= 0 || c.MaxNewTokens < 0 || (c.TopK != nil && *c.TopK < 0) {
		return s, fmt.Errorf("%s: temperature, top_k and max_new_tokens must not be negative, top_p must be above 0 and at most 1, "+
			"and repetition_penalty must be above 0", s.Files[len(s.Files)-1])
	}
	if s.Positions = cmp.Or(c.Model.ContextLength, c.MaxTargetPositions, c.MaxPositionEmbeddings, c.NPositions, c.MaxSeqLen); c.TextConfig != nil {
		s.Positions = cmp.Or(s.Positions, c.TextConfig.MaxPositionEmbeddings)
		if c.EOS == nil {
			c.EOS = c.TextConfig.EOS
		}
	}
	s.TopP, s.RepetitionPenalty, s.MaxTokens, s.StopTokens = c.TopP, c.RepetitionPenalty, c.MaxNewTokens, c.EOS
	if c.DoSample {
		const transformersTopK = 50
		s.Temperature, s.TopK = c.Temperature, transformersTopK
	}
	if c.TopK != nil {
		s.TopK = *c.TopK
	}
	s.Ignored = slices.Sorted(maps.Keys(ignored))
	return s, nil
}

// pythonNumber matches what Python writes for a float that JSON lacks, or else a string, which may hold those words.
var pythonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

func readInto(path string, c *configuration, ignored map[string]bool) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return err
	}
	data = pythonNumber.ReplaceAllFunc(data, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return fmt.Appendf(nil, "%q", match) // as a string, which no setting takes
	})
	var all map[string]any
	if err := json.Unmarshal(data, &all); err != nil {
		return explain(err, data)
	}
	if filepath.Base(path) != genaiName {
		delete(all, "model")
	} else if search, ok := all["search"].(map[string]any); ok {
		maps.Copy(all, search)
	}
	// Written again, a whole number such as 50.0 or 1e4 is an integer.
	if data, err = json.Marshal(all); err != nil {
		return err
	}
	if err := json.Unmarshal(data, c); err != nil {
		return explain(err, data)
	}
	for key, off := range unsupported {
		if value, isSet := all[key]; value != nil && fmt.Sprint(value) != off {
			ignored[key] = true
		} else if isSet {
			delete(ignored, key)
		}
	}
	return nil
}

// explain speaks of the file, and not of Go's types.
func explain(err error, data []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kinds := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.Int64: "a whole number", reflect.Float64: "a number"}
		return fmt.Errorf("%s must be %s, and not a JSON %s", cmp.Or(wrong.Field, "it"), cmp.Or(kinds[wrong.Type.Kind()], "an object"), wrong.Value)
	}
	return err
}
