package pt2_test

import (
	"archive/zip"
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/pt2"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	earliest = "testdata/earliest.pt2"
	program  = "models/model.json"
	config   = "data/weights/model_weights_config.json"
)

// entries has an archive's files, by their paths within its folder.
type entries map[string]string

func entriesOf(path string) entries {
	archive, all := must(zip.OpenReader(path)), entries{}
	defer archive.Close()
	for _, file := range archive.File {
		_, name, _ := strings.Cut(file.Name, "/")
		all[name] = string(must(io.ReadAll(must(file.Open()))))
	}
	return all
}

func (e entries) zipped(method uint16) []byte {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for _, name := range slices.Sorted(maps.Keys(e)) {
		must(io.WriteString(must(w.CreateHeader(&zip.FileHeader{Name: "any/" + name, Method: method})), e[name]))
	}
	must(0, w.Close())
	return data.Bytes()
}

func saved(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "model.pt2")
	must(0, os.WriteFile(path, data, 0o600))
	return path
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestTheEarliestFormatMatchesPyTorch(t *testing.T) { checkRuns(t, earliest) }

func TestWeightsAreNotCopied(t *testing.T) {
	data := must(os.ReadFile(earliest))
	stored := must(pt2.Read(data)).Model.Graph.Initializer
	for _, weight := range stored {
		if offset := uintptr(unsafe.Pointer(&weight.RawData[0])) - uintptr(unsafe.Pointer(&data[0])); offset >= uintptr(len(data)) {
			t.Errorf("%s lies outside the file's memory", weight.GetName())
		}
	}
	if len(stored) != 3 {
		t.Errorf("got %d weights, want 3", len(stored))
	}
}

func TestRefusals(t *testing.T) {
	edit := func(entry, old, new string) func(entries) {
		return func(e entries) {
			if !strings.Contains(e[entry], old) {
				t.Fatalf("%s has no %s", entry, old)
			}
			e[entry] = strings.Replace(e[entry], old, new, 1)
		}
	}
	move := func(from, to string) func(entries) {
		return func(e entries) {
			e[to] = e[from]
			delete(e, from)
		}
	}
	const sizes, strides = `"sizes": [{"as_int": 16}`, `"strides": [{"as_int": 16}`
	for want, change := range map[string]func(entries){
		"aten::bessel (1 node":            edit(program, "aten.linear.default", "aten.bessel.default"),
		"aten::shake_ (1 node":            edit(program, "aten.relu_.default", "aten.shake_.default"),
		"mine::linear (1 node":            edit(program, "aten.linear.default", "mine.linear.default"),
		"save program.run_decompositions": edit(program, "aten.linear.default", "aten.kron.default"),
		`argument "tilt" is not`:          edit(program, `"name": "bias"`, `"name": "tilt"`),
		"schema version 9.14":             edit(program, `"major": 8`, `"major": 9`),
		"is not supported: it is more":    edit(program, `"guards_code": [`, `"guards_code": ["1 if L['x'].size()[0] else 0", `),
		"is read but never defined":       edit(program, `"arg": {"as_tensor": {"name": "relu_"}}`, `"arg": {"as_tensor": {"name": "lost"}}`),
		`"layer.weight" is pickled`:       edit(config, `"use_pickle": false`, `"use_pickle": true`),
		"which has only 1024":             edit(config, sizes, `"sizes": [{"as_int": 17}`),
		"ends at byte 1028":               edit(config, `"storage_offset": {"as_int": 0}`, `"storage_offset": {"as_int": 1}`),
		"an offset outside 0 to 2^44":     edit(config, strides, `"strides": [{"as_int": -16}`),
		"more than the limit of 2^44":     edit(config, sizes, `"sizes": [{"as_int": 17592186044416}`),
		`lacks "data/weights/../../x`:     edit(config, `"weight_`, `"../../x`),
		"is above the limits":             edit(program, `"guards_code": [`, `"guards_code": `+strings.Repeat("[", pt2.MaxDepth)),
		"code that AOTInductor compiled":  move(program, "data/aotinductor/model/kernel.so"),
		"pickled, as PyTorch 2.8 wrote":   move(config, "data/weights/model.pt"),
		"PyTorch 2.7 or earlier":          move(program, "serialized_exported_program.json"),
		"several programs":                move(config, "models/other.json"),
		`the byte order "big"`:            edit("byteorder", "little", "big"),
		`archive version "1" is not supp`: edit("archive_version", "0", "1"),
	} {
		e := entriesOf(earliest)
		change(e)
		_, err := onnx.Import(saved(t, e.zipped(zip.Deflate)), onnx.Options{})
		wantError(t, err, want)
	}
}

func TestEntriesCannotClaimMoreThanThereIs(t *testing.T) {
	for method, want := range map[uint16]string{zip.Store: "lies outside the archive", zip.Deflate: "compressed entries come to more than the limit"} {
		var data bytes.Buffer
		w := zip.NewWriter(&data)
		must(w.CreateRaw(&zip.FileHeader{Name: "any/" + program, Method: method, UncompressedSize64: 1 << 40}))
		must(0, w.Close())
		_, err := pt2.Read(data.Bytes())
		wantError(t, err, want)
	}
}

func TestSizesStayWithinTheExports(t *testing.T) {
	var chosen []onnx.OpenDim
	g := must(onnx.Import(earliest, onnx.Options{Chosen: &chosen}))
	defer g.Release()
	if chosen[0].Name != "x:0" || chosen[0].Dim != (onnx.Dim{Min: 1, Typical: 8, Max: 64}) {
		t.Errorf("got the dimensions %v", chosen)
	}
	odd := tensors{"x": tensor.New(tensor.Float32, 2, 3, 16), "gain": tensor.New(tensor.Float32, 2)}
	_, err := evaluate(t, g, odd)
	wantError(t, err, "exported for (x.shape[1] % 2) == 0")

	for _, name := range []string{"x:0", "gain:0", "s37"} {
		_, err := onnx.Import(earliest, onnx.Options{Dims: map[string]onnx.Dim{name: {Min: 1, Max: 65}}})
		wantError(t, err, "--dim x:0: the program was exported for sizes from 0 to 64")
	}
}
