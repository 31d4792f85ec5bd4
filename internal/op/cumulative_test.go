package op

import (
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestRunningTotalsOfNarrowAndWideRows(t *testing.T) {
	const blocks, size = 2, 4
	for _, width := range []int{1, 3, 17, limit.ChunkSize + 5} {
		for _, d := range []tensor.DType{tensor.I32, tensor.F32} {
			typ := tensor.Type{DType: d, Shape: tensor.Shape{blocks, size, width}}
			x, values := tensor.New(typ), make([]float64, typ.Shape.Size())
			for i := range values {
				values[i] = float64(i%7 + 1)
			}
			x.SetFloats(values)
			sums, products := slices.Clone(values), slices.Clone(values)
			for i := range values {
				if isFirstRow := i/width%size == 0; !isFirstRow {
					products[i] *= products[i-width]
					fromEnd := len(values) - 1 - i
					sums[fromEnd] += sums[fromEnd+width]
				}
			}
			for by, want := range map[mesh.Combiner][]float64{mesh.Sum: sums, mesh.Prod: products} {
				got := tensor.New(typ)
				if err := evalRunning(nil, by, 1, by == mesh.Sum, got, x); err != nil {
					t.Fatal(err)
				}
				if !slices.Equal(got.Floats(), want) {
					t.Errorf("the running %v of %v is wrong", by, typ)
				}
			}
		}
	}
}
