package aot

// This file reads the values that fix a model's inputs.

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/tensor"
)

// isLiteral reports whether one of Options.Consts is the value itself. No tensor file's name is JSON.
func isLiteral(text string) bool { return json.Valid([]byte(text)) }

func (o Options) constFiles() map[string]string {
	files := maps.Clone(o.Consts)
	maps.DeleteFunc(files, func(_, text string) bool { return isLiteral(text) })
	return files
}

func readConsts(o Options) (consts map[string]*tensor.Tensor, err error) {
	consts = map[string]*tensor.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(o.Consts)) {
		if text := o.Consts[name]; isLiteral(text) {
			consts[name], err = literalFor(o.Model, name, text)
		} else {
			consts[name], err = dataset.ReadTensor(text, name)
		}
		if err != nil {
			return nil, fmt.Errorf("--const %s: %w", name, err)
		}
	}
	return consts, nil
}

// literalFor gives a number, a bool or nested lists of them the type of the model's input.
// A lone value has the input's rank.
func literalFor(model, name, text string) (*tensor.Tensor, error) {
	inputs, _, err := onnx.Signature(model)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(inputs, func(p onnx.Port) bool { return p.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("the model has no such input; it has %q", lists.Each(inputs, func(p onnx.Port) string { return p.Name }))
	} else if !inputs[i].DType.Valid() {
		return nil, errors.New("the input's type is not supported")
	}
	shape, words, err := flatten(json.RawMessage(strings.TrimSpace(text)))
	if err != nil {
		return nil, err
	}
	if shape == nil {
		shape = slices.Repeat([]int64{1}, len(inputs[i].Axes))
	}
	t := tensor.New(inputs[i].DType, shape...)
	for k, word := range words {
		if !setElement(t, k, word) {
			return nil, fmt.Errorf("%s is not a value of type %v", word, t.DType)
		}
	}
	return t, nil
}

// flatten returns the shape of nested lists, and the text of each element.
func flatten(value json.RawMessage) (shape []int64, words []string, err error) {
	var items []json.RawMessage
	if value[0] != '[' {
		return nil, []string{string(value)}, nil
	} else if err := json.Unmarshal(value, &items); err != nil {
		return nil, nil, err
	}
	for i, item := range items {
		inner, more, err := flatten(item)
		if err != nil {
			return nil, nil, err
		} else if i > 0 && !slices.Equal(inner, shape) {
			return nil, nil, fmt.Errorf("the items of %s differ in shape", value)
		}
		shape, words = inner, append(words, more...)
	}
	return slices.Insert(shape, 0, int64(len(items))), words, nil
}

// setElement reports whether t's type holds the word's value.
func setElement(t *tensor.Tensor, i int, word string) bool {
	switch bits := 8 * t.DType.Size(); {
	case t.DType.IsFloat():
		v, err := strconv.ParseFloat(word, 64)
		t.SetFloat(i, v)
		return err == nil && math.Abs(t.Float(i)) <= math.MaxFloat64
	case t.DType.IsSigned():
		v, err := strconv.ParseInt(word, 10, bits)
		t.SetInt(i, v)
		return err == nil
	case t.DType.IsUnsigned():
		v, err := strconv.ParseUint(word, 10, bits)
		t.SetInt(i, int64(v))
		return err == nil
	}
	v, err := strconv.ParseBool(word)
	if v {
		t.SetInt(i, 1)
	}
	return err == nil
}
