package tensor

import (
	"encoding/json"
	"math"
	"os"
	"testing"
)

// float8Record is what testdata/float8.py recorded of ml_dtypes. Values and Inputs are the bits of float32s.
type float8Record struct {
	Values, Inputs, Rounded []uint32
}

func float8Records(t *testing.T) map[DType]float8Record {
	text, err := os.ReadFile("testdata/float8.json")
	if err != nil {
		t.Fatal(err)
	}
	var byName map[string]float8Record
	if err := json.Unmarshal(text, &byName); err != nil {
		t.Fatal(err)
	}
	return map[DType]float8Record{F8E4M3: byName["f8e4m3"], F8E5M2: byName["f8e5m2"]}
}

func roundedBits(v float64, d DType) uint8 {
	x := New(Type{DType: d})
	x.SetFloats([]float64{v})
	return Data[uint8](x)[0]
}

func TestFloat8ValuesAgreeWithMLDTypes(t *testing.T) {
	for d, record := range float8Records(t) {
		x := New(Type{d, Shape{256}})
		for bits := range 256 {
			Data[uint8](x)[bits] = uint8(bits)
		}
		for bits, got := range x.Floats() {
			want := float64(math.Float32frombits(record.Values[bits]))
			if math.IsNaN(got) && math.IsNaN(want) {
				continue
			}
			if math.Float64bits(got) != math.Float64bits(want) || roundedBits(got, d) != uint8(bits) {
				t.Errorf("%v: %#x is %v, want %v, and comes back as %#x", d, bits, got, want, roundedBits(got, d))
			}
		}
	}
}

func TestFloat8RoundingAgreesWithMLDTypes(t *testing.T) {
	for d, record := range float8Records(t) {
		if len(record.Inputs) == 0 {
			t.Fatalf("nothing is recorded of %v", d)
		}
		for i, bits := range record.Inputs {
			v, want := float64(math.Float32frombits(bits)), uint8(record.Rounded[i])
			got, negated := roundedBits(v, d), roundedBits(math.Copysign(v, -1), d)
			if got != want || negated != want|float8Sign {
				t.Errorf("%v: ±%v gives %#x and %#x, want %#x", d, v, got, negated, want)
			}
		}
	}
}

// ml_dtypes goes through float32 here, and so takes these for ties.
func TestFloat8RoundsAFloat64Once(t *testing.T) {
	for d := range float8Records(t) {
		values := float8Values[d]
		for bits := uint8(0); values[bits] < d.MaxFinite(); bits++ {
			tie := (values[bits] + values[bits+1]) / 2
			below, above := roundedBits(math.Nextafter(tie, 0), d), roundedBits(math.Nextafter(tie, 1e9), d)
			if below != bits || above != bits+1 {
				t.Errorf("%v: around %v, got %#x and %#x", d, tie, below, above)
			}
		}
	}
}

func TestFloat8Promotion(t *testing.T) {
	for _, c := range [][3]DType{
		{F8E4M3, F8E5M2, BF16}, {F8E4M3, F16, F16}, {F8E5M2, F16, F16}, {F8E5M2, BF16, BF16},
		{F8E4M3, F32, F32}, {F8E4M3, Bool, F8E4M3}, {F8E5M2, I32, F8E5M2},
	} {
		if got := Promote(c[0], c[1]); got != c[2] || Promote(c[1], c[0]) != got {
			t.Errorf("%v and %v give %v, want %v", c[0], c[1], got, c[2])
		}
	}
}
