// Package jsonfields sets the fields of a struct by their JSON keys, for settings that users write.
package jsonfields

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// Keys lists the keys of the struct that target points to.
func Keys(target any) (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeOf(target).Elem()) {
		key := field.Tag.Get("json")
		if key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// MismatchError is a value that is of the wrong kind for its field.
type MismatchError struct {
	Key string
	// Want is like "a whole number", and Got like "string".
	Want, Got string
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("%s must be %s, got %s", e.Key, e.Want, e.Got)
}

var kindNames = map[reflect.Kind]string{
	reflect.Int:     "a whole number",
	reflect.Float64: "a number",
	reflect.String:  "a string",
	reflect.Bool:    "true or false",
	reflect.Array:   "a list of numbers",
	reflect.Map:     "an object",
}

// Set sets the fields that have a value other than nil. The others stay as they are.
func Set(target any, values map[string]any) error {
	text, err := json.Marshal(values)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, target)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		key := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
		return &MismatchError{key, kindNames[mismatch.Type.Kind()], mismatch.Value}
	}
	return err
}
