package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The factorisations that LAPACK leaves packed in a matrix, which tl.linalg does not show. Each is a loop whose
// iteration k works on column k, with masks in place of slices, so that all shapes are fixed.

// pivotStep is iteration k on some matrices. Every value in it has their shape.
type pivotStep struct {
	*reader
	shape               tensor.Shape
	rowAxis, columnAxis int
	// row and column are the indices of each element, less k.
	row, column *value
}

// eachColumn carries a through count iterations. It returns it, and then the number that each iteration gives,
// along a last axis.
func (r *reader) eachColumn(a *value, count int, reverse bool, work func(k pivotStep, a *value) []*value) []*value {
	r.require(a.Shape.Size() > 0, "the matrices are empty")
	iterate := func(carry, index []*value) []*value {
		k := pivotStep{reader: r, shape: a.Shape, rowAxis: a.Rank() - 2, columnAxis: a.Rank() - 1}
		k.row = r.sub(r.iota(tensor.I32, a.Shape, k.rowAxis), index[0])
		k.column = r.sub(r.iota(tensor.I32, a.Shape, k.columnAxis), index[0])
		return work(k, carry[0])
	}
	results := op.AddScan(r.Builder, []*value{a}, []*value{r.arange(tensor.I32, count)}, count, reverse, iterate)
	for i := 1; i < len(results); i++ {
		results[i] = r.moveAxis(results[i], 0, results[i].Rank()-1)
	}
	return results
}

func (k pivotStep) inRow() *value    { return k.eq(k.row, 0) }
func (k pivotStep) inColumn() *value { return k.eq(k.column, 0) }
func (k pivotStep) belowRow() *value { return k.gt(k.row, 0) }

// sumWhere repeats along an axis the sum of its marked elements.
func (k pivotStep) sumWhere(marked, x *value, axis int) *value {
	sum := k.reduce(mesh.Sum, k.where(marked, x, 0), []int{axis})
	return k.broadcast(sum, k.shape, otherAxes(x.Rank(), []int{axis}))
}

// rowOf and columnOf repeat row k and column k of x.
func (k pivotStep) rowOf(x *value) *value    { return k.sumWhere(k.inRow(), x, k.rowAxis) }
func (k pivotStep) columnOf(x *value) *value { return k.sumWhere(k.inColumn(), x, k.columnAxis) }

// divideUnlessZero leaves x as it is where the divisor is 0.
func (k pivotStep) divideUnlessZero(x, divisor *value) *value {
	return k.div(x, k.where(k.eq(divisor, 0), 1, divisor))
}

// factorLU is Gaussian elimination with partial pivoting. It returns the factors and the pivots, which count from 1.
func (r *reader) factorLU(a *value) []*value {
	return r.eachColumn(a, slices.Min(a.Shape[a.Rank()-2:]), false, func(k pivotStep, a *value) []*value {
		magnitudes := k.where(k.ge(k.row, 0), k.abs(k.columnOf(a)), -1)
		pivot := k.apply(op.ArgExtreme{Combiner: mesh.Max, Axis: k.rowAxis}, k.index(magnitudes, k.columnAxis, 0))
		inPivotRow := k.eq(k.iota(tensor.I32, k.shape, k.rowAxis), k.broadcast(pivot, k.shape, axesOf(pivot)))
		pivotRow := k.sumWhere(inPivotRow, a, k.rowAxis)
		swapped := k.where(k.inRow(), pivotRow, k.where(inPivotRow, k.rowOf(a), a))

		multipliers := k.divideUnlessZero(k.columnOf(swapped), k.columnOf(pivotRow))
		eliminated := k.where(k.gt(k.column, 0), k.sub(swapped, k.mul(multipliers, pivotRow)), swapped)
		packed := k.where(k.inColumn(), multipliers, eliminated)
		return []*value{k.where(k.belowRow(), packed, swapped), k.add(pivot, 1)}
	})
}

// reflect applies Householder's 1 - tau·v·vᵀ to a, where v is 0 above row k, 1 in it, and as given below it.
func (k pivotStep) reflect(a, below, tau *value) *value {
	v := k.where(k.belowRow(), below, k.cast(k.inRow(), a.DType))
	projections := k.sumWhere(k.ge(k.row, 0), k.mul(v, a), k.rowAxis)
	return k.sub(a, k.mul(k.mul(tau, v), projections))
}

// factorQR returns r with Householder's vectors below it, and the tau of each. The names are those of LAPACK's larfg.
func factorQR(s statement) []*value {
	a := s.matrices(s.args[0])
	return s.eachColumn(a, slices.Min(a.Shape[a.Rank()-2:]), false, func(k pivotStep, a *value) []*value {
		column := k.columnOf(a)
		alpha := k.rowOf(column)
		squaresBelow := k.sumWhere(k.belowRow(), k.mul(column, column), k.rowAxis)
		norm := k.pointwise("sqrt", k.add(k.mul(alpha, alpha), squaresBelow))
		beta := k.where(k.eq(squaresBelow, 0), alpha, k.where(k.lt(alpha, 0), norm, k.neg(norm)))
		v := k.divideUnlessZero(column, k.sub(alpha, beta))
		tau := k.divideUnlessZero(k.sub(beta, alpha), beta)

		reflected := k.where(k.ge(k.column, 0), k.reflect(a, v, tau), a)
		packed := k.where(k.and(k.inColumn(), k.belowRow()), v, reflected)
		return []*value{packed, k.index(k.index(tau, k.columnAxis, 0), k.rowAxis, 0)}
	})
}

// householderProduct makes q of what factorQR returns.
func householderProduct(s statement) *value {
	packed, taus := s.matrices(s.args[0]), s.args[1]
	batchRank, columns := packed.Rank()-2, packed.Shape[packed.Rank()-1]
	s.require(taus.Rank() == batchRank+1 && taus.Shape[batchRank] <= columns,
		"%v are not the weights of %v", taus.Type, packed.Type)
	count := taus.Shape[batchRank]
	// Each tau is repeated down its column.
	taus = s.padOrCut(taus, list.With(taus.Shape, batchRank, columns))
	taus = s.broadcastInDim(taus, packed.Shape, otherAxes(packed.Rank(), []int{batchRank}))
	identity := s.cast(s.diagonalMask("eq", packed.Shape), packed.DType)
	return s.eachColumn(identity, count, true, func(k pivotStep, q *value) []*value {
		return []*value{k.reflect(q, k.columnOf(packed), k.columnOf(taus))}
	})[0]
}
