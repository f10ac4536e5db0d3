package locate

import (
	"bytes"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A watch notices a kernel that writes where it has no business. The next reader would otherwise
// take the blame.
type watch struct {
	buffers []*plan.Buffer
	lastUse map[uint32]*step
	// contents has what each buffer that is still needed should hold.
	contents map[uint32][]byte
}

func newWatch(entry *plan.Entry, variant *plan.Variant, steps []*step, given map[string]*tensor.Tensor) *watch {
	w := &watch{variant.Buffers, map[uint32]*step{}, map[uint32][]byte{}}
	for _, at := range steps {
		for _, buffer := range at.launch.Buffers() {
			w.lastUse[buffer] = at
		}
	}
	for i := range w.lastUse {
		switch b := w.buffers[i]; b.Space {
		case plan.Buffer_INPUT:
			w.contents[i] = given[entry.Inputs[b.Index].Name].Data
		case plan.Buffer_STATE:
			w.contents[i] = given[entry.States[b.Index].Name].Data
			delete(w.lastUse, i)
		case plan.Buffer_OUTPUT:
			delete(w.lastUse, i)
		}
	}
	return w
}

// after returns what a step stored, or else a buffer that it should have left alone.
func (w *watch) after(at *step, read func(buffer int) ([]byte, error)) (stored [][]byte, overwritten *plan.Buffer, err error) {
	isDead := func(i uint32, _ []byte) bool { return w.lastUse[i] == at }
	maps.DeleteFunc(w.contents, isDead)
	for _, store := range at.stores {
		delete(w.contents, store.Buffer)
	}
	for _, i := range slices.Sorted(maps.Keys(w.contents)) {
		if data, err := read(int(i)); err != nil || !bytes.Equal(data, w.contents[i]) {
			return nil, w.buffers[i], err
		}
	}
	for _, store := range at.stores {
		data, err := read(int(store.Buffer))
		if err != nil {
			return nil, nil, err
		}
		if stored = append(stored, data); !isDead(store.Buffer, nil) {
			w.contents[store.Buffer] = data
		}
	}
	return stored, nil, nil
}
