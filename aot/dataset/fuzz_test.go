package dataset

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/weights"
)

// FuzzTensorFiles reads its data as each kind of file, and sorts what it finds into a model's ports.
func FuzzTensorFiles(f *testing.F) {
	seeds, err := filepath.Glob("../../weights/testdata/numpy/*")
	if len(seeds) == 0 {
		f.Fatalf("there are no seeds: %v", err)
	}
	for _, seed := range seeds {
		data, err := os.ReadFile(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add(safetensors(map[string]byte{"x": 1, "output_0": 2}))
	entry := &plan.Entry{Inputs: []*plan.Port{{Name: "x"}}, Outputs: []*plan.Port{{Name: "y"}}}

	f.Fuzz(func(t *testing.T, data []byte) {
		for _, path := range []string{"x.npy", "x.npz", "x.safetensors"} {
			tensors, err := parseTensors(path, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
			if err != nil {
				continue
			}
			r := newReader(entry)
			for name, got := range tensors {
				// Writing checks the tensor, and whatever is accepted may become a package's sample.
				if err := weights.WriteSafetensors(io.Discard, map[string]*tensor.Tensor{"t": got}); err != nil {
					t.Errorf("%s: %q: %v", path, name, err)
				}
				_ = place([]*side{r.inputs, r.outputs}, name, got, true)
			}
			_ = r.finish()
		}
	})
}
