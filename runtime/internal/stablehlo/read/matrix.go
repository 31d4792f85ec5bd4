package read

import (
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func matrixOps() lowerings {
	return lowerings{
		"stablehlo.cholesky": single(1, func(s statement) *value {
			return s.cholesky(s.squareMatrices(s.args[0]), s.flag("lower"))
		}),
		"stablehlo.triangular_solve": single(2, func(s statement) *value {
			return s.solve(triangularSystem{
				left:         s.flag("left_side"),
				lower:        s.flag("lower"),
				unitDiagonal: s.flag("unit_diagonal"),
				transposed:   s.keyword("transpose_a", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT") != "NO_TRANSPOSE",
			})
		}),
	}
}

// matrices returns a, if it is matrices of floats in its last two axes.
func (r *reader) matrices(a *value) *value {
	r.require(a.Rank() >= 2 && a.DType.IsFloat(), "it needs matrices of floats, got %v", a.Type)
	return a
}

func (r *reader) squareMatrices(a *value) *value {
	r.matrices(a)
	r.require(a.Shape[a.Rank()-1] == a.Shape[a.Rank()-2], "it needs square matrices, got %v", a.Type)
	return a
}

// transposedIf transposes each matrix, if it should.
func (r *reader) transposedIf(should bool, a *value) *value {
	if !should {
		return a
	}
	return r.moveAxis(a, a.Rank()-1, a.Rank()-2)
}

// diagonalMask compares the row of each element of some matrices with its column: "ge" marks the lower triangle.
func (r *reader) diagonalMask(comparison op.Pointwise, shape tensor.Shape) *value {
	rows, columns := r.iota(tensor.I32, shape, len(shape)-2), r.iota(tensor.I32, shape, len(shape)-1)
	return r.pointwise(comparison, rows, columns)
}

// symmetric returns the symmetric matrices that have one triangle of a.
func (r *reader) symmetric(a *value, lower bool) *value {
	return r.where(r.diagonalMask("ge", a.Shape), r.transposedIf(!lower, a), r.transposedIf(lower, a))
}

func (r *reader) cholesky(a *value, lower bool) *value {
	return r.transposedIf(!lower, r.call("linalg.cholesky", r.symmetric(a, lower))[0])
}

// triangularSystem is a·x = b if left is set, and else x·a = b, where a may first be transposed.
type triangularSystem struct{ left, lower, unitDiagonal, transposed bool }

func (s statement) solve(t triangularSystem) *value {
	a, b := s.squareMatrices(s.args[0]), s.matrices(s.args[1])
	triangle := op.Pointwise("le")
	if t.lower {
		triangle = "ge"
	}
	a = s.where(s.diagonalMask(triangle, a.Shape), a, 0)
	if t.unitDiagonal {
		a = s.where(s.diagonalMask("eq", a.Shape), 1, a)
	}
	// x·a = b is aᵀ·xᵀ = bᵀ.
	onRight := !t.left
	x := s.call("linalg.solve", s.transposedIf(t.transposed != onRight, a), s.transposedIf(onRight, b))[0]
	return s.transposedIf(onRight, x)
}
