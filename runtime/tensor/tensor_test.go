package tensor

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestSlicesCrossWithoutACopy(t *testing.T) {
	values := []float32{1, 2, 3, 4}
	x, err := FromSlice(values, 2, 2)
	if err != nil {
		t.Fatal(err)
	}
	back, err := ToSlice[float32](x)
	if err != nil || &back[0] != &values[0] || x.Type().String() != "f32[2,2]" {
		t.Errorf("got %v, %v as %v", back, err, x.Type())
	}
	if _, err := ToSlice[int32](x); err == nil {
		t.Error("f32 elements were given as int32")
	}
	for _, shape := range [][]int{{3}, {-2, -2}, {1 << 40, 1 << 40}} {
		if _, err := FromSlice(values, shape...); err == nil {
			t.Errorf("4 values were taken for shape %v", shape)
		}
	}
}

func TestNarrowing(t *testing.T) {
	inf := math.Inf(1)
	for _, c := range []struct {
		dtype    DType
		in, want []float64
	}{
		{I8, []float64{1.9, -1.9, 300, -inf, math.NaN()}, []float64{1, -1, 127, -128, 0}},
		{U8, []float64{-3, 255.9, 256}, []float64{0, 255, 255}},
		{I64, []float64{1e30, -1e30}, []float64{math.MaxInt64, math.MinInt64}},
		{U64, []float64{1 << 63, inf}, []float64{1 << 63, math.MaxUint64}},
		{Bool, []float64{0, -0.1, math.NaN()}, []float64{0, 1, 1}},
		// Ties go to even, and what lies just above a tie must not be rounded twice.
		{BF16, []float64{1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-8 + 0x1p-40}, []float64{1, 1 + 0x1p-6, 1 + 0x1p-7}},
		{F16, []float64{1 + 0x1p-11, 1 + 0x1p-11 + 0x1p-40}, []float64{1, 1 + 0x1p-10}},
		// The ends of the range.
		{BF16, []float64{1e39}, []float64{inf}},
		{F16, []float64{65519, 65520, 0x1p-24}, []float64{65504, inf, 0x1p-24}},
	} {
		x := New(Type{c.dtype, Shape{len(c.in)}})
		x.SetFloats(c.in)
		if !slices.Equal(x.Floats(), c.want) {
			t.Errorf("%v of %v is %v, want %v", c.dtype, c.in, x.Floats(), c.want)
		}
	}
}

func TestString(t *testing.T) {
	x := New(Type{F32, Shape{2, 2}})
	x.SetFloats([]float64{1, -20.5, math.Inf(-1), math.NaN()})
	if got, want := x.String(), "{{    1, -20.5},\n { -inf,   nan}}"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := New(Type{I8, Shape{1000}}).String(); got != "{0, 0, 0, ..., 0, 0, 0}" {
		t.Errorf("a long vector prints as %s", got)
	}
	if got := New(Type{I8, slices.Repeat(Shape{2}, 20)}).String(); strings.Count(got, "0") > maxShown {
		t.Errorf("a tensor of many short axes prints %d elements", strings.Count(got, "0"))
	}
}
