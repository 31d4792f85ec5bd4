package op

import (
	"math"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// arithmetic lets a reference kernel be written once for floats and for integers.
type arithmetic[T tensor.Wide] struct {
	combine  func(x, y T) T
	identity T
}

func floatArithmetic(c mesh.Combiner, d tensor.DType) arithmetic[float64] {
	return arithmetic[float64]{scalars[Combining(c)].float, identityNumber(c, d)}
}

// identityNumber is [Identity] before an integer dtype clamps it.
func identityNumber(c mesh.Combiner, d tensor.DType) float64 {
	lowest, highest := math.Inf(-1), math.Inf(1)
	switch {
	case d == tensor.Bool:
		lowest = 0
	case d.IsFloat() && !d.HasInfinity():
		lowest, highest = -d.MaxFinite(), d.MaxFinite()
	}
	return [...]float64{mesh.Sum: 0, mesh.Max: lowest, mesh.Min: highest, mesh.Prod: 1}[c]
}

func intArithmetic(c mesh.Combiner, d tensor.DType) arithmetic[int64] {
	integer := scalars[Combining(c)].integer
	combine := func(x, y int64) int64 { return integer(x, y, d) }
	return arithmetic[int64]{combine, Identity(c, d).Ints()[0]}
}

// Identity returns, as a 0-d tensor, the term that changes no reduction.
func Identity(c mesh.Combiner, d tensor.DType) *tensor.Tensor {
	x := tensor.New(tensor.Type{DType: d})
	x.SetFloats([]float64{identityNumber(c, d)})
	return x
}
