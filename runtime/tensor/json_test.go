package tensor

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"
)

func TestJSONForm(t *testing.T) {
	x, _ := FromSlice([]float32{0.1, -2, float32(math.Inf(-1)), 1e30}, 2, 2)
	got, err := json.Marshal(map[string]any{"x": x})
	const want = `{"x":{"dtype":"f32","shape":[2,2],"data":[0.1,-2,"-Infinity",1e+30]}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestJSONRoundTrip(t *testing.T) {
	for _, d := range DTypes() {
		for _, shape := range []Shape{{}, {2, 0}, {2, 3}} {
			x := New(Type{d, shape})
			if d.IsFloat() {
				values := []float64{1.0 / 3, math.Copysign(0, -1), math.NaN(), math.Inf(1), d.MaxFinite(), 1e-7}
				x.SetFloats(values[:shape.Size()])
			} else {
				x.SetInts([]int64{-1, 0, 1<<53 + 1, math.MaxInt64, math.MinInt64, 100}[:shape.Size()])
			}
			text, err := json.Marshal(x)
			if err != nil {
				t.Fatal(err)
			}
			var back *Tensor
			if err := json.Unmarshal(text, &back); err != nil {
				t.Fatal(err)
			}
			if !back.Type().Equal(x.Type()) || !bytes.Equal(Data[byte](back), Data[byte](x)) {
				t.Errorf("%s came back as %v", text, back)
			}
		}
	}
}

func TestJSONThatIsNoTensor(t *testing.T) {
	for text, want := range map[string]string{
		`[1,2]`: "a tensor is like",
		`{}`:    "a tensor is like",
		`{"dtype":"float","shape":[],"data":[1]}`:            "unknown dtype",
		`{"dtype":"f32","shape":[-1,-1],"data":[1]}`:         "negative size",
		`{"dtype":"f32","shape":[1099511627776],"data":[1]}`: "takes 1099511627776 values, got 1",
		`{"dtype":"f32","shape":[2],"data":[1,null]}`:        "element 1, null,",
		`{"dtype":"f16","shape":[],"data":[70000]}`:          "not a value of f16",
		`{"dtype":"u8","shape":[],"data":[256]}`:             "not a value of u8",
		`{"dtype":"i32","shape":[],"data":[1.5]}`:            "not a value of i32",
		`{"dtype":"bool","shape":[],"data":[1]}`:             "not a value of bool",
	} {
		if err := json.Unmarshal([]byte(text), new(Tensor)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", text, err, want)
		}
	}
}
