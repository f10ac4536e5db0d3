// Package generatetest writes small decoders, in the forms that exporters give them.
package generatetest

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// The sizes of every decoder.
const (
	Vocabulary = 40
	Positions  = 160
	Layers     = 2

	heads, keyHeads, headSize = 4, 2, 16
	width                     = heads * headSize
)

// A Form is a way to write a decoder. All forms of one seed compute the same logits.
type Form string

// The forms.
const (
	// Whole has no cache: it takes all ids at once.
	Whole Form = "whole"
	// Optimum concatenates its cache, takes a mask and positions, and has labels that are not true.
	Optimum Form = "optimum"
	// Sliced takes its positions and its mask from tables, at the length of its cache.
	Sliced Form = "sliced"
	// Standard uses the Attention operator, with a past.
	Standard Form = "standard"
	// Static writes into a cache of a size that the caller chooses, with TensorScatter.
	Static Form = "static"
)

// Cached lists the forms that can generate.
var Cached = []Form{Optimum, Sliced, Standard, Static}

type attrs = onnxtest.Attrs

type decoder struct {
	*onnxtest.Model
	form    Form
	seed    uint64
	weights uint64
}

// Write saves a decoder and its config.json in a new folder, and returns the model's path.
func Write(t testing.TB, form Form, seed uint64) string {
	d := &decoder{Model: onnxtest.New(24), form: form, seed: seed}
	d.build()
	path := d.Save(t)
	config := fmt.Sprintf(`{"max_position_embeddings": %d, "eos_token_id": null}`, Positions)
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "config.json"), []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func (d *decoder) weight(scale float64, shape ...int64) string {
	d.weights++
	w := onnxtest.Random(1000*d.seed+d.weights, tensor.Float32, shape...)
	for i := range w.Len() {
		w.SetFloat(i, scale*w.Float(i))
	}
	return d.Weight(fmt.Sprint("w", d.weights), w)
}

func (d *decoder) size(x string, axis int64) string {
	return d.Op("Shape", x, attrs{"start": axis, "end": axis + 1})
}

func (d *decoder) count(from, to string) string {
	return d.Op("Range", d.Op("Squeeze", from), d.Op("Squeeze", to), d.Scalar(tensor.Int64, 1))
}

func (d *decoder) build() {
	ids := d.Input("input_ids", tensor.Int64, "batch_size", "sequence_length")
	var caches []string
	for i := range 2 * Layers {
		if d.form != Whole {
			name := fmt.Sprintf("past_key_values.%d.%s", i/2, []string{"key", "value"}[i%2])
			caches = append(caches, d.Input(name, tensor.Float32, "batch_size", keyHeads, "past_sequence_length", headSize))
		}
	}
	x := d.Op("Gather", d.weight(1, Vocabulary, width), ids)
	place, mask := d.placeAndMask(ids, caches, d.weight(1, Positions, width))
	x = d.Op("Add", x, place)
	norm := func(x string) string { return d.Op("RMSNormalization", x, d.weight(1.5, width)) }
	for layer := range Layers {
		h := norm(x)
		project := func(count int64) string {
			split := d.Op("Reshape", d.Op("MatMul", h, d.weight(0.3, width, count*headSize)), d.Ints(0, 0, count, headSize))
			return d.Op("Transpose", split, attrs{"perm": []int{0, 2, 1, 3}})
		}
		y := d.attend(project(heads), project(keyHeads), project(keyHeads), mask, caches[min(2*layer, len(caches)):], layer)
		y = d.Op("Reshape", d.Op("Transpose", y, attrs{"perm": []int{0, 2, 1, 3}}), d.Ints(0, 0, width))
		x = d.Op("Add", x, d.Op("MatMul", y, d.weight(0.3, width, width)))
	}
	d.Output("logits", d.Op("MatMul", norm(x), d.weight(0.5, width, Vocabulary)))
}

// placeAndMask returns the positions' embeddings, and which keys each query sees if the form needs that.
func (d *decoder) placeAndMask(ids string, caches []string, table string) (place, mask string) {
	switch d.form {
	case Whole:
		return d.Op("Slice", table, d.Ints(0), d.size(ids, 1)), ""
	case Static:
		d.Input("write_indices", tensor.Int64, "batch_size")
		d.Input("nonpad_kv_seqlen", tensor.Int64, "batch_size")
		return d.Op("Gather", table, d.Input("position_ids", tensor.Int64, "batch_size", "sequence_length")), ""
	}
	past := d.size(caches[0], 2)
	total := d.Op("Add", past, d.size(ids, 1))
	if d.form != Optimum {
		ones := d.Op("ConstantOfShape", d.Ints(Positions, Positions), attrs{"value": onnxtest.Tensor(tensor.Bool, []int64{1}, 1)})
		mask = d.Op("Slice", d.Op("Trilu", ones, attrs{"upper": 0}), d.Op("Concat", past, d.Ints(0), attrs{"axis": 0}), d.Op("Concat", total, total, attrs{"axis": 0}))
		return d.Op("Slice", table, past, total), mask
	}
	padding := d.Op("Cast", d.Input("attention_mask", tensor.Int64, "batch_size", "past_sequence_length + 1"), attrs{"to": tensor.Bool})
	causal := d.Op("LessOrEqual", d.count(d.Ints(0), total), d.Op("Unsqueeze", d.count(past, total), d.Ints(1)))
	return d.Op("Gather", table, d.Input("position_ids", tensor.Int64, "batch_size", "sequence_length")),
		d.Op("And", causal, d.Op("Unsqueeze", padding, d.Ints(1, 2)))
}

func (d *decoder) attend(q, k, v, mask string, caches []string, layer int) (y string) {
	causal := attrs{"is_causal": 1}
	switch d.form {
	case Whole:
		return d.Op("Attention", q, k, v, causal)
	case Standard:
		results := d.Ops(3, "Attention", q, k, v, "", caches[0], caches[1], causal)
		y, k, v = results[0], results[1], results[2]
	case Static:
		k, v = d.Op("TensorScatter", caches[0], k, "write_indices"), d.Op("TensorScatter", caches[1], v, "write_indices")
		y = d.Op("Attention", q, k, v, "", "", "", "nonpad_kv_seqlen", causal)
	default:
		k, v = d.Op("Concat", caches[0], k, attrs{"axis": 2}), d.Op("Concat", caches[1], v, attrs{"axis": 2})
		shared := func(x string) string {
			repeated := d.Op("Expand", d.Op("Unsqueeze", x, d.Ints(2)), d.Ints(1, 1, heads/keyHeads, 1, 1))
			return d.Op("Reshape", repeated, d.Ints(0, heads, -1, headSize))
		}
		scores := d.Op("MatMul", q, d.Op("Transpose", shared(k), attrs{"perm": []int{0, 1, 3, 2}}))
		scores = d.Op("Mul", scores, d.Scalar(tensor.Float32, 1/math.Sqrt(headSize)))
		penalty := d.assigned(d.Op("Where", mask, d.Scalar(tensor.Float32, 0), d.Scalar(tensor.Float32, -math.MaxFloat32)))
		y = d.Op("MatMul", d.Op("Softmax", d.Op("Add", scores, penalty)), shared(v))
	}
	d.Output(fmt.Sprintf("present.%d.key", layer), k)
	d.Output(fmt.Sprintf("present.%d.value", layer), v)
	return y
}

// assigned copies x as PyTorch writes y[:] = x.
func (d *decoder) assigned(x string) string {
	if d.form != Optimum {
		return x
	}
	return d.Op("ScatterND", d.Op("Neg", x), d.Op("Unsqueeze", d.count(d.Ints(0), d.size(x, 0)), d.Ints(1)), x)
}

// Logits returns what the whole decoder of a seed gives after each of ids, by the evaluator.
func Logits(t testing.TB, seed uint64, ids []int64) []*tensor.Tensor {
	t.Helper()
	n := int64(len(ids))
	g, err := onnx.Import(Write(t, Whole, seed), onnx.Options{Shapes: map[string]graph.Shape{"input_ids": sym.Consts(1, n)}})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Release()
	input, _ := tensor.Of(ids, 1, n)
	outputs, err := eval.Run(t.Context(), g, nil, map[string]*tensor.Tensor{"input_ids": input})
	if err != nil {
		t.Fatal(err)
	}
	var rows []*tensor.Tensor
	for row := range slices.Chunk(outputs["logits"].Data, 4*Vocabulary) {
		rows = append(rows, &tensor.Tensor{DType: tensor.Float32, Shape: []int64{1, Vocabulary}, Data: row})
	}
	return rows
}
