package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The factorisations that LAPACK leaves packed in a matrix, which tl.linalg does not show. Each takes one
// column on each turn of a loop.

// turn is the work on one column of some matrices. Every value in it has their shape.
type turn struct {
	*reader
	shape        tensor.Shape
	down, across int
	// rows and columns count from the diagonal element of the turn.
	rows, columns *value
}

// eachColumn carries a through count turns, and returns it and then the number that each turn gives, in a last axis.
func (s step) eachColumn(a *value, count int, reverse bool, work func(t turn, a *value) []*value) []*value {
	s.require(a.Shape.Size() > 0, "the matrices are empty")
	shape, down, across := a.Shape, a.Rank()-2, a.Rank()-1
	results := op.Sweep(s.Builder, []*value{a}, []*value{s.iota(tensor.I32, tensor.Shape{count}, 0)}, count, reverse, func(carry, k []*value) []*value {
		from := func(axis int) *value { return s.sub(s.iota(tensor.I32, shape, axis), k[0]) }
		return work(turn{s.reader, shape, down, across, from(down), from(across)}, carry[0])
	})
	for i := 1; i < len(results); i++ {
		results[i] = s.transpose(results[i], list.Range(1, across), []int{0})
	}
	return results
}

func (t turn) is(offsets *value, comparison op.Pointwise) *value {
	return t.each(comparison, offsets, 0)
}

// total repeats along an axis the sum of its marked elements.
func (t turn) total(x, marked *value, axis int) *value {
	return t.broadcast(t.reduce(mesh.Sum, t.where(marked, x, 0), []int{axis}), t.shape, list.Without(axesOf(x), []int{axis}))
}

// row and column repeat that of the turn.
func (t turn) row(x *value) *value    { return t.total(x, t.is(t.rows, "eq"), t.down) }
func (t turn) column(x *value) *value { return t.total(x, t.is(t.columns, "eq"), t.across) }

func (t turn) nonzero(x *value) *value { return t.where(t.each("eq", x, 0), 1, x) }

// factorLU returns the factors and the pivots, which count from 1.
func (s step) factorLU(a *value) []*value {
	return s.eachColumn(a, slices.Min(a.Shape[a.Rank()-2:]), false, func(t turn, a *value) []*value {
		sizes := t.where(t.is(t.rows, "ge"), t.each("abs", t.column(a)), -1)
		pivot := t.apply(op.ArgExtreme{Combiner: mesh.Max, Axis: t.down}, t.reader.row(sizes, t.across, 0))
		atPivot := t.each("eq", t.iota(tensor.I32, t.shape, t.down), t.broadcast(pivot, t.shape, axesOf(pivot)))
		top := t.total(a, atPivot, t.down)
		a = t.where(t.is(t.rows, "eq"), top, t.where(atPivot, t.row(a), a))
		factors := t.div(t.column(a), t.nonzero(t.column(top)))
		rest := t.where(t.is(t.columns, "gt"), t.sub(a, t.mul(factors, top)), a)
		return []*value{t.where(t.is(t.rows, "gt"), t.where(t.is(t.columns, "eq"), factors, rest), a), t.add(pivot, 1)}
	})
}

// reflect applies 1 - weight·v·vᵀ to a, where v is 0, then 1 on the diagonal, and then as below says.
func (t turn) reflect(a, below, weight *value) *value {
	v := t.where(t.is(t.rows, "gt"), below, t.cast(t.is(t.rows, "eq"), a.DType))
	return t.sub(a, t.mul(t.mul(weight, v), t.total(t.mul(v, a), t.is(t.rows, "ge"), t.down)))
}

// factorQR returns r with Householder's vectors below it, and their weights.
func factorQR(s step) []*value {
	a := s.matrices(s.args[0])
	return s.eachColumn(a, slices.Min(a.Shape[a.Rank()-2:]), false, func(t turn, a *value) []*value {
		column := t.column(a)
		head, rest := t.row(column), t.total(t.mul(column, column), t.is(t.rows, "gt"), t.down)
		length := t.each("sqrt", t.add(t.mul(head, head), rest))
		target := t.where(t.each("eq", rest, 0), head, t.where(t.each("lt", head, 0), length, t.each("neg", length)))
		below, weight := t.div(column, t.nonzero(t.sub(head, target))), t.div(t.sub(target, head), t.nonzero(target))
		a = t.where(t.is(t.columns, "ge"), t.reflect(a, below, weight), a)
		return []*value{t.where(t.and(t.is(t.columns, "eq"), t.is(t.rows, "gt")), below, a), t.reader.row(t.reader.row(weight, t.across, 0), t.down, 0)}
	})
}

// multiplyReflections makes q of what factorQR returns.
func multiplyReflections(s step) *value {
	packed, weights := s.matrices(s.args[0]), s.args[1]
	batch := packed.Rank() - 2
	s.require(weights.Rank() == batch+1 && weights.Shape[batch] <= packed.Shape[batch+1], "%v are not the weights of %v", weights.Type, packed.Type)
	count, none := weights.Shape[batch], make([]int, batch+1)
	weights = s.pad(weights, s.literal(0, packed.DType), none, list.With(none, batch, packed.Shape[batch+1]-count), ones(batch+1))
	weights = s.spread(weights, packed.Shape, append(list.Range(0, batch), batch+1))
	return s.eachColumn(s.cast(s.rowsAgainstColumns("eq", packed.Shape), packed.DType), count, true, func(t turn, q *value) []*value {
		return []*value{t.reflect(q, t.column(packed), t.column(weights))}
	})[0]
}
