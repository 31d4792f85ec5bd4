package tensor

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// tensorJSON is the form of a tensor in JSON. Data is flat, in row-major order.
type tensorJSON[Elements any] struct {
	DType string   `json:"dtype"`
	Shape []int    `json:"shape"`
	Data  Elements `json:"data"`
}

// MarshalJSON writes a tensor without loss, like {"dtype":"i32","shape":[2,2],"data":[1,2,3,4]}. JSON has no numbers
// for what is not finite, so those are the strings "NaN", "Infinity" and "-Infinity".
func (x Tensor) MarshalJSON() ([]byte, error) {
	if len(x.data) != x.typ.Bytes() {
		return nil, errors.New("a tensor must come from tensor.New or tensor.FromSlice")
	}
	data := []byte{'['}
	for i := range x.typ.Shape.Size() {
		if i > 0 {
			data = append(data, ',')
		}
		data = x.appendElement(data, i)
	}
	data = append(data, ']')
	return json.Marshal(tensorJSON[json.RawMessage]{x.typ.DType.String(), append([]int{}, x.typ.Shape...), data})
}

func (x *Tensor) appendElement(text []byte, i int) []byte {
	if x.typ.DType.IsFloat() {
		var element [1]float64
		Load(element[:], x, i, 1)
		return appendFloat(text, element[0], x.typ.DType)
	}
	var element [1]int64
	Load(element[:], x, i, 1)
	return appendInteger(text, element[0], x.typ.DType)
}

// appendInteger writes an element of a dtype that is no float, as [Tensor.Ints] gives it.
func appendInteger(text []byte, n int64, d DType) []byte {
	switch {
	case d == Bool:
		return strconv.AppendBool(text, n != 0)
	case d.IsUnsigned():
		return strconv.AppendUint(text, uint64(n), 10)
	default:
		return strconv.AppendInt(text, n, 10)
	}
}

func appendFloat(text []byte, v float64, d DType) []byte {
	switch {
	case math.IsNaN(v):
		return append(text, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(text, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(text, `"-Infinity"`...)
	default:
		// A narrow float is written as the float32 that holds it.
		return strconv.AppendFloat(text, v, 'g', -1, 8*max(d.Size(), F32.Size()))
	}
}

// UnmarshalJSON reads what [Tensor.MarshalJSON] writes. An element that does not fit the dtype is an error.
func (x *Tensor) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil // As is the custom of encoding/json.
	}
	var form tensorJSON[[]json.RawMessage]
	if err := json.Unmarshal(text, &form); err != nil || form.Shape == nil || form.Data == nil {
		return fmt.Errorf(`a tensor is like {"dtype":"f32","shape":[2],"data":[1,2]}, got %.60s`, text)
	}
	d, err := ParseDType(form.DType)
	if err != nil {
		return err
	}
	t := Type{DType: d, Shape: form.Shape}
	if err := t.Shape.Check(); err != nil {
		return err
	}
	if len(form.Data) != t.Shape.Size() {
		return fmt.Errorf("shape %v takes %d values, got %d", t.Shape, t.Shape.Size(), len(form.Data))
	}
	parsed := New(t)
	for i, element := range form.Data {
		if !parsed.parseElement(i, string(element)) {
			return fmt.Errorf("element %d, %.40s, is not a value of %v", i, element, d)
		}
	}
	*x = *parsed
	return nil
}

// parseElement stores element i, and reports whether the text is a value of the dtype.
func (x *Tensor) parseElement(i int, text string) bool {
	switch d := x.typ.DType; {
	case d == Bool:
		Data[bool](x)[i] = text == "true"
		return text == "true" || text == "false"
	case d.IsUnsigned():
		n, err := strconv.ParseUint(text, 10, 8*d.Size())
		Store(x, i, 1, []int64{int64(n)})
		return err == nil
	case d.IsInteger():
		n, err := strconv.ParseInt(text, 10, 8*d.Size())
		Store(x, i, 1, []int64{n})
		return err == nil
	default:
		v, ok := parseFloat(text, d)
		Store(x, i, 1, []float64{v})
		var stored [1]float64
		Load(stored[:], x, i, 1)
		isFinite := math.Abs(stored[0]) <= d.MaxFinite()
		return ok && (isFinite || stored[0] == v || math.IsNaN(v))
	}
}

func parseFloat(text string, d DType) (float64, bool) {
	switch text {
	case `"NaN"`:
		return math.NaN(), true
	case `"Infinity"`:
		return math.Inf(1), true
	case `"-Infinity"`:
		return math.Inf(-1), true
	}
	// Parsing at the dtype's own size, where Go has one, rounds only once.
	bits := 64
	if d == F32 {
		bits = 32
	}
	v, err := strconv.ParseFloat(text, bits)
	return v, err == nil
}
