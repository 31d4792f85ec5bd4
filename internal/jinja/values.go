package jinja

import (
	"strings"
	"unicode/utf8"
)

// undefined is the value of a name that has none. It is false, empty and prints as nothing, but most other uses fail.
type undefined struct{ name string }

type (
	tuple []any
	// generator is what filters such as map give. As in Python it is true even when empty, and has no length.
	generator []any
)

// namespace is the one kind of value that a template can change.
type namespace struct{ fields map[string]any }

// Dict is a dictionary that keeps its keys in order, as Python's does. The zero value is empty.
type Dict struct {
	keys   []any
	values map[any]any
}

// Set stores a value under a key, which is nil, a bool, a number or a string.
func (d *Dict) Set(key, value any) {
	if d.values == nil {
		d.values = map[any]any{}
	}
	if _, ok := d.values[key]; !ok {
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

// Get returns the value under a key, or nil.
func (d *Dict) Get(key string) any { return d.values[key] }

func (d *Dict) get(key any) (any, bool) {
	if !isScalar(key) {
		return nil, false
	}
	value, ok := d.values[key]
	return value, ok
}

func isScalar(value any) bool {
	switch value.(type) {
	case nil, bool, int, float64, string, undefined:
		return true
	default:
		return false
	}
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func (r *rendering) key(value any) any {
	if !isScalar(value) {
		r.cannot("make a key of", value)
	}
	return value
}

// pairs lists each key of a dictionary with its value.
func (r *rendering) pairs(d *Dict) []any {
	return r.mapItems(d, func(key any) any { return tuple{key, d.values[key]} })
}

func kindOf(value any) string {
	switch value := value.(type) {
	case nil:
		return "none"
	case undefined:
		return value.name + ", which is undefined"
	case bool:
		return "a boolean"
	case int, float64:
		return "a number"
	case string:
		return "a string"
	case []any, tuple:
		return "a list"
	case generator:
		return "a generator"
	case *Dict:
		return "a dictionary"
	case builtin, Function:
		return "a function"
	default:
		return "an object"
	}
}

func (r *rendering) cannot(verb string, value any) any {
	return r.fail("cannot %s %s", verb, kindOf(value))
}

func isTrue(value any) bool {
	switch value := value.(type) {
	case nil, undefined:
		return false
	case string:
		return value != ""
	case *Dict:
		return len(value.keys) > 0
	}
	if items, ok := asList(value); ok {
		return len(items) > 0
	}
	number, isNumber := asFloat(value)
	return !isNumber || number != 0
}

// asInt takes a bool too, as Python does.
func asInt(value any) (int, bool) {
	switch value {
	case true:
		return 1, true
	case false:
		return 0, true
	}
	n, ok := value.(int)
	return n, ok
}

func asFloat(value any) (float64, bool) {
	if n, ok := asInt(value); ok {
		return float64(n), true
	}
	x, ok := value.(float64)
	return x, ok
}

func asList(value any) ([]any, bool) {
	if items, ok := value.(tuple); ok {
		return items, true
	}
	items, ok := value.([]any)
	return items, ok
}

func (r *rendering) integer(value any) int {
	n, ok := asInt(value)
	if !ok {
		r.fail("expected a whole number, got %s", kindOf(value))
	}
	return n
}

func (r *rendering) string(value any) string {
	text, ok := value.(string)
	if !ok {
		r.fail("expected a string, got %s", kindOf(value))
	}
	return text
}

// read counts the work of looking through a text.
func (r *rendering) read(text string) string {
	const bytesPerStep = 64
	r.work(len(text) / bytesPerStep)
	return text
}

// items returns what a loop over a value visits. The caller must not change them.
func (r *rendering) items(value any) []any {
	switch value := value.(type) {
	case undefined:
		return nil
	case generator:
		return value
	case *Dict:
		return value.keys
	case string:
		return r.list(strings.SplitSeq(value, ""))
	}
	items, ok := asList(value)
	if !ok {
		r.cannot("loop over", value)
	}
	return items
}

func (r *rendering) list(texts func(yield func(string) bool)) []any {
	items := []any{}
	for text := range texts {
		r.allocate(itemBytes)
		items = append(items, text)
	}
	return items
}

func (r *rendering) mapItems(value any, f func(any) any) []any {
	items := r.items(value)
	r.allocate(itemBytes * len(items))
	results := make([]any, len(items))
	for i, item := range items {
		r.work(1)
		results[i] = f(item)
	}
	return results
}

func (r *rendering) filterItems(value any, keep func(any) bool) []any {
	kept := []any{}
	for _, item := range r.items(value) {
		r.work(1)
		if keep(item) {
			r.allocate(itemBytes)
			kept = append(kept, item)
		}
	}
	return kept
}

func (r *rendering) length(value any) int {
	switch value := value.(type) {
	case string:
		return utf8.RuneCountInString(r.read(value))
	case []any, tuple, *Dict, undefined:
		return len(r.items(value))
	}
	r.cannot("take the length of", value)
	return 0
}
