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

func floatArithmetic(c mesh.Combiner) arithmetic[float64] {
	identity := [...]float64{mesh.Sum: 0, mesh.Max: math.Inf(-1), mesh.Min: math.Inf(1), mesh.Prod: 1}[c]
	return arithmetic[float64]{scalars[Combining(c)].float, identity}
}

func intArithmetic(c mesh.Combiner, d tensor.DType) arithmetic[int64] {
	integer := scalars[Combining(c)].integer
	combine := func(x, y int64) int64 { return integer(x, y, d) }
	return arithmetic[int64]{combine, Identity(c, d).Ints()[0]}
}

// Identity returns, as a 0-d tensor, the term that changes no reduction.
func Identity(c mesh.Combiner, d tensor.DType) *tensor.Tensor {
	identity := floatArithmetic(c).identity
	if d == tensor.Bool {
		identity = max(identity, 0)
	}
	if d.IsFloat() && !d.HasInfinity() {
		identity = min(max(identity, -d.MaxFinite()), d.MaxFinite())
	}
	x := tensor.New(tensor.Type{DType: d})
	x.SetFloats([]float64{identity})
	return x
}
