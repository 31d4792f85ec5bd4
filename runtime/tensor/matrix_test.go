package tensor_test

import (
	"fmt"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/tlua/tlua/runtime/tensor"
)

func TestMatrices(t *testing.T) {
	dense, vector := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6}), mat.NewVecDense(2, []float64{7, 8})
	for want, m := range map[string]mat.Matrix{
		"f64[2,3] [1 2 3 4 5 6]": dense,
		"f64[3,2] [1 4 2 5 3 6]": dense.T(),
		"f64[2,2] [2 3 5 6]":     dense.Slice(0, 2, 1, 3),
		"f64[2,2] [1 2 2 4]":     mat.NewSymDense(2, []float64{1, 2, 0, 4}),
		"f64[2] [7 8]":           vector,
		"f64[1,2] [7 8]":         vector.TVec(),
	} {
		x, err := tensor.FromMatrix(m)
		if err != nil || fmt.Sprint(x.Type(), x.Floats()) != want {
			t.Fatalf("got %v, %v; want %s", x, err, want)
		}
		back, err := tensor.ToMatrix(x, mat.NewDense)
		if err != nil || !mat.Equal(back, m) {
			t.Fatalf("%s came back as %v, %v", want, back, err)
		}
		back.Zero()
		if x.Floats()[0] == 0 {
			t.Errorf("the matrix shares the memory of %s", want)
		}
	}
	for _, shape := range []tensor.Shape{{}, {0, 2}, {1, 1, 1}} {
		x := tensor.New(tensor.Type{DType: tensor.F32, Shape: shape})
		if _, err := tensor.ToMatrix(x, mat.NewDense); err == nil {
			t.Errorf("shape %v made a matrix", shape)
		}
	}
}
