package dataset

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/weights"
)

// Every tensor here is a uint8 scalar, so a byte says which one landed where.
func scalar(value byte) *tensor.Tensor {
	return &tensor.Tensor{DType: tensor.Uint8, Data: []byte{value}}
}

func npy(value byte) []byte {
	const header = "{'descr': '|u1', 'fortran_order': False, 'shape': (), }\n"
	data := binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header)))
	return append(append(data, header...), value)
}

// pb encodes a TensorProto's data_type and raw_data.
func pb(value byte) []byte { return []byte{2 << 3, byte(tensor.Uint8), 9<<3 | 2, 1, value} }

func namedPB(name string, value byte) []byte {
	return append(append(pb(value), 8<<3|2, byte(len(name))), name...)
}

func safetensors(values map[string]byte) []byte {
	tensors := map[string]*tensor.Tensor{}
	for name, value := range values {
		tensors[name] = scalar(value)
	}
	var file bytes.Buffer
	if err := weights.WriteSafetensors(&file, tensors); err != nil {
		panic(err)
	}
	return file.Bytes()
}

type files map[string][]byte

func (f files) write(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, data, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func describe(set *Set) string {
	values := func(tensors map[string]*tensor.Tensor) map[string]byte {
		out := map[string]byte{}
		for name, t := range tensors {
			out[name] = t.Data[0]
		}
		return out
	}
	return fmt.Sprint(values(set.Inputs), values(set.Outputs))
}

func TestRead(t *testing.T) {
	seven := sha256.Sum256([]byte{7})
	entry := &plan.Entry{
		FixedInputs: []*plan.FixedInput{{Name: "axes", Dtype: uint32(tensor.Uint8), Sha256: seven[:], Position: 1}},
		Inputs:      []*plan.Port{{Name: "x"}, {Name: "a/b", Position: 2}},
		Outputs:     []*plan.Port{{Name: "y"}, {Name: "x", Position: 1}},
	}
	const inputsOnly, whole = "map[a/b:2 x:1] map[]", "map[a/b:2 x:1] map[x:1 y:3]"
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"by position": {files{"input_0.pb": pb(1), "input_1.pb": pb(7), "input_2.pb": pb(2), "output_0.pb": pb(3), "output_1.pb": pb(1), "notes": nil}, whole},
		"npy":         {files{"x.npy": npy(1), "input_2.npy": npy(2), "y.npy": npy(3), "._x.npy": nil}, whole},
		"one archive": {files{"all.safetensors": safetensors(map[string]byte{"x": 1, "a/b": 2, "y": 3})}, whole},
		"two archives": {files{
			"inputs.safetensors":  safetensors(map[string]byte{"x": 1, "a/b": 2}),
			"outputs.safetensors": safetensors(map[string]byte{"x": 1, "y": 3}),
		}, whole},
		"names before positions": {files{
			"input_0.pb": namedPB("a/b", 2), "input_2.pb": namedPB("x", 1), "output_0.pb": namedPB("x", 1), "output_1.pb": namedPB("y", 3),
		}, whole},
		"foreign names":         {files{"input_0.pb": namedPB("data", 1), "input_2.pb": namedPB("mask", 2)}, inputsOnly},
		"name against position": {files{"input_0.pb": pb(2), "input_2.pb": namedPB("x", 1)}, `"x" is given twice`},
		"output as input":       {files{"input_0.pb": namedPB("y", 1), "input_2.pb": pb(2)}, `no use for "y"`},
		"stray archive":         {files{"x.npy": npy(1), "input_2.npy": npy(2), "output.npz": nil}, "output.npz has no place"},
		"stray proto":           {files{"input_0.pb": pb(1), "input_2.pb": pb(2), "y.pb": pb(3)}, "y.pb has no place"},
		"stray folder":          {files{"x.npy": npy(1), "input_2.npy": npy(2), "outputs/y.npy": npy(3)}, "y.npy has no place"},
		"stray set":             {files{"a/x.npy": npy(1), "a/input_2.npy": npy(2), "b/input.npz": nil}, "input.npz has no place"},
		"beside a package":      {files{"a/x.npy": npy(1), "a/input_2.npy": npy(2), "p/manifest.pb": nil, "p/graph.pb": nil}, inputsOnly},
		"inputs only":           {files{"x.npy": npy(1), "input_2.npy": npy(2)}, inputsOnly},
		"missing":               {files{"x.npy": npy(1)}, `input "a/b" (input_2) is missing`},
		"misspelt":              {files{"Y.npy": npy(1)}, `no use for "Y": the inputs are ["x" "axes" "a/b"] and the outputs are ["y" "x"]`},
		"twice":                 {files{"x.npy": npy(1), "input_0.pb": pb(1)}, `"x" is given twice`},
		"other constant":        {files{"axes.npy": npy(8)}, `"axes" was fixed when the package was built`},
		"damaged":               {files{"x.npy": npy(1)[:12]}, "x.npy: "},
		"LFS pointer":           {files{"a.npz": []byte("version https://git-lfs.github.com/spec/v1\n")}, "git lfs pull"},
		"empty":                 {files{}, "holds no data set"},
		"several":               {files{"a/x.npy": nil, "b/x.npy": nil}, "holds 2 data sets"},
	} {
		set, err := Read(test.files.write(t), entry)
		got := fmt.Sprint(err)
		if err == nil {
			got = describe(set)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestLoneArrayIsTheOnlyInput(t *testing.T) {
	path := filepath.Join(files{"cat.npy": npy(1)}.write(t), "cat.npy")
	set, err := Read(path, &plan.Entry{Inputs: []*plan.Port{{Name: "image"}}})
	if err != nil || describe(set) != "map[image:1] map[]" {
		t.Errorf("got %v, %v", set, err)
	}
}

func TestListCountsAsPeopleDo(t *testing.T) {
	dir := files{"model.onnx": nil, "set_10/input_0.pb": nil, "set_9/input_0.pb": nil, "docs/a.md": nil}.write(t)
	got, err := List(dir)
	if want := []string{filepath.Join(dir, "set_9"), filepath.Join(dir, "set_10")}; !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestShapesOfTheWidestRange(t *testing.T) {
	entry := &plan.Entry{
		Dims:   []*plan.Dim{{Name: "n", Max: math.MaxInt64}},
		Exprs:  []*plan.Expr{{Op: plan.Expr_DIM}, {Value: 1}, {Op: plan.Expr_SUB, A: 0, B: 1}},
		Guards: []*plan.Guard{{Slack: 2}},
	}
	if got := TypicalDims(entry); !slices.Equal(got, []int64{1}) {
		t.Errorf("got %v, want the least size that the guard allows", got)
	}
}
