package read

import (
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func matrixOps() lowerings {
	return lowerings{
		"stablehlo.cholesky": single(1, func(s step) *value { return s.cholesky(s.square(s.args[0]), s.flag("lower")) }),
		"stablehlo.triangular_solve": single(2, func(s step) *value {
			return s.solve(triangularSystem{s.flag("left_side"), s.flag("lower"), s.flag("unit_diagonal"), s.text("transpose_a") != "NO_TRANSPOSE"})
		}),
	}
}

func (s step) matrices(a *value) *value {
	s.require(a.Rank() >= 2 && a.DType.IsFloat(), "it needs matrices of floats, got %v", a.Type)
	return a
}

func (s step) square(a *value) *value {
	s.require(s.matrices(a).Shape[a.Rank()-1] == a.Shape[a.Rank()-2], "it needs square matrices, got %v", a.Type)
	return a
}

// flipped transposes each matrix if it should.
func (r *reader) flipped(a *value, should bool) *value {
	if !should {
		return a
	}
	return r.transpose(a, list.Range(0, a.Rank()-2), []int{a.Rank() - 1, a.Rank() - 2})
}

// rowsAgainstColumns compares the row of each element of some matrices with its column.
func (r *reader) rowsAgainstColumns(comparison op.Pointwise, shape tensor.Shape) *value {
	return r.each(comparison, r.iota(tensor.I32, shape, len(shape)-2), r.iota(tensor.I32, shape, len(shape)-1))
}

// symmetric returns the symmetric matrices that have one triangle of a.
func (r *reader) symmetric(a *value, lower bool) *value {
	return r.where(r.rowsAgainstColumns("ge", a.Shape), r.flipped(a, !lower), r.flipped(a, lower))
}

func (r *reader) cholesky(a *value, lower bool) *value {
	return r.flipped(r.call("linalg.cholesky", r.symmetric(a, lower))[0], !lower)
}

type triangularSystem struct{ left, lower, unitDiagonal, transposed bool }

func (s step) solve(t triangularSystem) *value {
	a, b := s.square(s.args[0]), s.matrices(s.args[1])
	a = s.where(s.rowsAgainstColumns(map[bool]op.Pointwise{true: "ge", false: "le"}[t.lower], a.Shape), a, 0)
	if t.unitDiagonal {
		a = s.where(s.rowsAgainstColumns("eq", a.Shape), 1, a)
	}
	return s.flipped(s.call("linalg.solve", s.flipped(a, t.transposed == t.left), s.flipped(b, !t.left))[0], !t.left)
}
