package aot

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A decoder converts a TOML value.
type decoder[T any] func(value any) (T, error)

func into[T any](field *T, decode decoder[T]) func(any) error {
	return func(value any) (err error) {
		*field, err = decode(value)
		return err
	}
}

// listOf takes one value as a list of one.
func listOf[T any](decode decoder[T]) decoder[[]T] {
	return func(value any) ([]T, error) {
		values, ok := value.([]any)
		if !ok {
			values = []any{value}
		}
		list := make([]T, len(values))
		for i, value := range values {
			if err := into(&list[i], decode)(value); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
}

func tableOf[T any](decode decoder[T]) decoder[map[string]T] {
	return func(value any) (map[string]T, error) {
		values, ok := value.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("want a table of NAME = VALUE lines, not %v", value)
		}
		table := map[string]T{}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if _, nested := values[key].(map[string]any); nested {
				return nil, fmt.Errorf("%s is a table; a name that has a dot needs quotes", key)
			}
			var err error
			if table[key], err = decode(values[key]); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
		return table, nil
	}
}

func pathFrom(dir string) decoder[string] {
	return func(value any) (string, error) {
		path, err := decodeText(value)
		if path == "" || filepath.IsAbs(path) {
			return path, err
		}
		return filepath.Join(dir, path), err
	}
}

func decodeText(value any) (string, error) {
	text, ok := value.(string)
	if !ok {
		return "", fmt.Errorf("want text in quotes, not %v", value)
	}
	return text, nil
}

func decodeBool(value any) (bool, error) {
	flag, ok := value.(bool)
	if !ok {
		return false, fmt.Errorf("want true or false without quotes, not %#v", value)
	}
	return flag, nil
}

// decodeArch also takes 90 and 9.0 without quotes.
func decodeArch(value any) (string, error) {
	switch value.(type) {
	case int64:
		return fmt.Sprint(value), nil
	case float64:
		return fmt.Sprintf("%.1f", value), nil
	}
	return decodeText(value)
}

// literalOr takes a number, a bool or a list as it stands, with or without quotes.
func literalOr(decode decoder[string]) decoder[string] {
	return func(value any) (string, error) {
		if text, isText := value.(string); isText && isLiteral(text) {
			return text, nil
		} else if isText {
			return decode(text)
		}
		literal, err := json.Marshal(value)
		return string(literal), err
	}
}

// dimText takes 8, "1:8", [1, 8] or "past + seq".
func dimText(value any) string {
	sizes, _ := listOf(func(size any) (string, error) { return fmt.Sprint(size), nil })(value)
	return strings.Join(sizes, ":")
}

func decodeDim(value any) (Dim, error) {
	var dim Dim
	err := dim.UnmarshalText([]byte(dimText(value)))
	return dim, err
}

func (o *Options) decodeDims(value any) error {
	texts, err := tableOf(func(value any) (string, error) { return dimText(value), nil })(value)
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if err := o.SetDim(name, texts[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return err
}

func decodeCount(value any) (int64, error) {
	if count, ok := value.(int64); ok && count > 0 {
		return count, nil
	}
	return 0, fmt.Errorf("want a whole number above 0, not %#v", value)
}
