package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/plan"
)

// maxPromptBytes is the text of the longest context, with room to spare.
const maxPromptBytes = 256 << 20

// promptChoice returns what --ids or --inputs gives.
func promptChoice(c *cli.Context, m *plan.Manifest) (p plan.Prompt, err error) {
	switch path, shape := c.String("inputs"), m.FeatureShape(); {
	case shape != nil && !dataset.IsTensorFile(path):
		err = usagef("this package's prompt is features of the shape %v, not token ids; give --inputs a .npy, .npz, .safetensors or .pb file", shape)
	case shape != nil:
		p.Features, err = dataset.ReadFeatures(path, shape)
	case path == "":
		if p.IDs, err = parseIDs(c.String("ids")); err != nil {
			err = usagef("--ids: %w", err)
		}
	case dataset.IsTensorFile(path):
		p.IDs, err = dataset.ReadPrompt(path)
	default:
		p.IDs, err = readIDs(path)
	}
	return p, err
}

// readIDs reads text, which may come through a pipe, or be UTF-16 as PowerShell writes it.
func readIDs(path string) ([]int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, encoding.BOMOverride(transform.Nop)), maxPromptBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxPromptBytes {
		return nil, fmt.Errorf("%s is too long for a prompt", path)
	}
	ids, err := parseIDs(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return ids, nil
}

// parseIDs reads a list as people and spreadsheets write one, or as Python and JSON print one.
func parseIDs(text string) (ids []int64, err error) {
	isSeparator := func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }
	text = strings.TrimFunc(text, func(r rune) bool { return r == '[' || r == ']' || isSeparator(r) })
	if strings.Contains(text, "]") && strings.Trim(text, "[]0123456789, \t\r\n") == "" {
		return nil, errors.New("it has several lists, and a prompt is one")
	}
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		id, err := strconv.ParseFloat(strings.Trim(word, `"`), 64) // NumPy's savetxt writes 7 as 7.000e+00.
		if err != nil || id != math.Trunc(id) || math.Abs(id) >= 1<<53 {
			return nil, fmt.Errorf("%.40q is not a token id; give whole numbers from the model's tokenizer, as in 1,2,3", word)
		}
		ids = append(ids, int64(id))
	}
	return ids, nil
}

// checkPrompt adds what to do about a prompt's length.
func checkPrompt(p plan.Prompt, m *plan.Manifest) error {
	switch err, tooLong := m.CheckPrompt(p), int64(len(p.IDs)) > m.MaxPrompt(); {
	case err != nil && len(p.IDs) == 0:
		return fmt.Errorf("%w; it needs at least one token, such as the model's start token", err)
	case tooLong && m.Generation.Encodes:
		return fmt.Errorf("%w; `aotpack build --dim tokens=1:TYPICAL:MAX` sets that", err)
	case tooLong:
		return fmt.Errorf("%w; `aotpack build --context` sets that", err)
	default:
		return err
	}
}
