package weights

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/tensor"
)

func TestWriteNPZ(t *testing.T) {
	want := map[string]*tensor.Tensor{"a/b:0": tensor.New(tensor.Float16, 2, 3), "scalar": tensor.New(tensor.Bool), "list": tensor.New(tensor.Int64, 1)}
	want["a/b:0"].SetFloat(4, 1.5)
	var file bytes.Buffer
	if err := WriteNPZ(&file, want); err != nil {
		t.Fatal(err)
	}
	got, err := ReadNPZ(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil || len(got) != len(want) {
		t.Fatalf("got %v, %v", got, err)
	}
	for name, w := range want {
		if got[name].String() != w.String() || !reflect.DeepEqual(got[name].Data, w.Data) {
			t.Errorf("%s is %v, want %v", name, got[name], w)
		}
	}
	if err := WriteNPZ(&file, map[string]*tensor.Tensor{"y": tensor.New(tensor.BFloat16)}); err == nil || !strings.Contains(err.Error(), "bfloat16") {
		t.Errorf("bfloat16 gave %v", err)
	}
}
