package generate

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
)

// Find returns the decoder in an exporter's folder, or "" if that has none by a usual name.
func Find(dir string) string {
	var c configuration
	_ = readInto(filepath.Join(dir, genaiName), &c, map[string]bool{}) // ReadSettings reports what is wrong with it.
	for _, name := range []string{c.Model.Decoder.Filename, "decoder_model_merged.onnx", "model.onnx", "decoder_with_past_model.onnx"} {
		for _, path := range []string{filepath.Join(dir, name), filepath.Join(dir, "onnx", name)} {
			if filepath.IsLocal(name) && exists(path) {
				return path
			}
		}
	}
	return ""
}

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// The names of the values of a model's other files start so, but for their inputs.
const (
	encoderPrefix = "encoder: "
	firstPrefix   = "first: "
)

// optimumName matches the file names of a decoder, and whatever marks a variant such as _quantized.
var optimumName = regexp.MustCompile(`^decoder_(model_merged|with_past_model|model)(.*)$`)

// Paths are the files of one model.
type Paths struct {
	// Step is the decoder that continues a cache.
	Step string
	// First, if there is one, is the decoder that starts a cache.
	First   string
	Encoder string
}

// PathsOf returns the files that go with a decoder's.
func PathsOf(path string, encodes bool) (Paths, error) {
	p, match := Paths{Step: path}, optimumName.FindStringSubmatch(filepath.Base(path))
	if match == nil && encodes {
		return p, fmt.Errorf("%s is of an encoder-decoder, so name its folder, or its decoder_model_merged.onnx", path)
	} else if match == nil {
		return p, nil
	}
	beside := func(stem string) string { return filepath.Join(filepath.Dir(path), stem+match[2]) }
	if first, step := beside("decoder_model"), beside("decoder_with_past_model"); match[1] != "model_merged" && exists(first) && exists(step) {
		p.First, p.Step = first, step
	}
	if encodes {
		p.Encoder = beside("encoder_model")
	}
	return p, nil
}

// A Model is an exporter's files, joined into one.
type Model struct {
	*onnx.File
	Settings
	// ports has each file's, by its prefix.
	ports map[string]*onnxpb.Graph
}

// Open reads the decoder at path and the files that go with it. The caller releases them.
func Open(path string, s Settings) (*Model, error) {
	paths, err := PathsOf(path, s.Encodes)
	if err != nil {
		return nil, err
	}
	f, err := onnx.Read(paths.Step)
	if err != nil {
		return nil, err
	}
	m := &Model{f, s, map[string]*onnxpb.Graph{"": portsOf(f)}}
	if err := cmp.Or(m.join(paths.First, firstPrefix, ""), m.join(paths.Encoder, encoderPrefix, "encoder_")); err != nil {
		f.Release()
		return nil, err
	}
	return m, nil
}

func portsOf(f *onnx.File) *onnxpb.Graph {
	return &onnxpb.Graph{Input: slices.Clone(f.Model.Graph.Input), Output: slices.Clone(f.Model.Graph.Output)}
}

func (m *Model) join(path, prefix, inputPrefix string) error {
	if path == "" {
		return nil
	}
	f, err := onnx.Read(path)
	if err != nil {
		return err
	}
	inputs := f.Inputs()
	m.ports[prefix] = portsOf(f)
	return m.Join(f, func(name string) string {
		if slices.ContainsFunc(inputs, named(name)) {
			return inputPrefix + name
		}
		return prefix + name
	})
}

func named(name string) func(onnx.Port) bool { return func(p onnx.Port) bool { return p.Name == name } }

// part returns one of the files again, or a decoder that is fed by the encoder.
func (m *Model) part(prefixes ...string) *onnx.File {
	var g onnxpb.Graph
	for _, node := range m.Model.Graph.Node {
		if slices.Contains(prefixes, prefixOf(strings.Join(node.Output, ""))) {
			g.Node = append(g.Node, node)
		}
	}
	for _, prefix := range prefixes {
		for _, input := range m.ports[prefix].Input {
			if name := input.GetName(); name == hiddenName && slices.Contains(prefixes, encoderPrefix) {
				g.Node = append(g.Node, &onnxpb.Node{OpType: new("Identity"), Input: []string{m.hidden()}, Output: []string{name}})
			} else if !slices.Contains(onnxpb.ValueNames(g.Input), name) {
				g.Input = append(g.Input, input)
			}
		}
		g.Output = append(g.Output, m.ports[prefix].Output...)
	}
	return m.Part(g.Node, g.Input, g.Output)
}

// hidden names the encoder's result.
func (m *Model) hidden() string {
	return append(onnxpb.ValueNames(m.ports[encoderPrefix].Output), "")[0]
}

func prefixOf(name string) string {
	for _, prefix := range []string{encoderPrefix, firstPrefix} {
		if strings.HasPrefix(name, prefix) {
			return prefix
		}
	}
	return ""
}
