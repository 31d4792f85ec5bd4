package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The matrix routines as loops of ordinary ops, because XLA's own are calls into a library that
// differs with the platform.

func (o MatrixOp) Expansion([]tensor.Type) graph.Composite { return formulas(o.byLoops) }

// byLoops keeps the promises of [MatrixOp.Eval] around the formula of a routine.
func (o MatrixOp) byLoops(args []*value) []*value {
	a := args[0]
	if a.Shape.Size() == 0 {
		allOnes := func(t tensor.Type) *value { return full(a.Builder(), t.Shape, 1, t.DType) }
		return list.Map(o.results(graph.Types(args)), allOnes)
	}
	results, ok := matrixRoutines[o].byLoops(a, args[len(args)-1])
	for _, arg := range args {
		finite := reduce(mesh.Min, pointwise("isfinite", arg), []int{a.Rank() - 2, a.Rank() - 1})
		if ok == nil {
			ok = finite
		} else {
			ok = and(ok, finite)
		}
	}
	return list.Map(results, func(x *value) *value {
		return where(broadcast(ok, x.Shape, allAxes(ok)), x, math.NaN())
	})
}

// eachIndex runs step for each index below n, and returns the last state and then the stacks of
// whatever else step returns.
func eachIndex(n int, state []*value, step func(k *value, state []*value) []*value) []*value {
	b := state[0].Builder()
	indices := []*value{indicesBelow(state[0], n)}
	return AddScan(b, state, indices, n, false, func(state, k []*value) []*value { return step(k[0], state) })
}

// indicesBelow is 0 to n - 1, in the builder of another value.
func indicesBelow(beside *value, n int) *value {
	return indicesAlong(beside.Builder(), tensor.Shape{n}, 0)
}

func rowAt(a, k *value) *value          { return take(a, k, a.Rank()-2) }
func atLast(x, k *value) *value         { return take(x, k, lastAxis(x)) }
func sumLast(x *value) *value           { return reduce(mesh.Sum, x, []int{lastAxis(x)}) }
func outerProduct(x, y *value) *value   { return mul(asColumn(x), asRow(y)) }
func columnProducts(x, y *value) *value { return reduce(mesh.Sum, mul(x, y), []int{x.Rank() - 2}) }

// identities has a matrix with ones on its diagonal for each matrix of a.
func identities(a *value, rows, columns int) *value {
	shape := append(matrixBatch(a.Type), rows, columns)
	b := a.Builder()
	return cast(pointwise("eq", indicesAlong(b, shape, len(shape)-2), indicesAlong(b, shape, len(shape)-1)), a.DType)
}

func diagonalOf(a *value) *value { return sumLast(where(rowsAgainstColumns("eq", a), a, 0)) }

// unitScaled divides each matrix by its largest magnitude, so that squares stay in range.
func unitScaled(a *value) (scaled, scale *value) {
	scale = reduce(mesh.Max, pointwise("abs", a), []int{a.Rank() - 2, a.Rank() - 1})
	scale = where(pointwise("eq", scale, 0), 1, scale)
	return div(a, asMatrix(scale)), scale
}

// eliminated is Gauss-Jordan elimination of the leading square of m, with the largest pivot of each column.
// A pivot counts as 0 unless it is more than tolerance times the largest element that its column started with.
func eliminated(m *value, tolerance float64) (reduced, det, regular *value) {
	negligible := mul(reduce(mesh.Max, pointwise("abs", m), []int{m.Rank() - 2}), tolerance)
	n, _ := rowsAndColumns(m.Type)
	b, batch := m.Builder(), matrixBatch(m.Type)
	start := []*value{m, full(b, batch, 1, m.DType), full(b, batch, true, tensor.Bool)}
	end := eachIndex(n, start, func(k *value, state []*value) []*value {
		m, det, regular := state[0], state[1], state[2]
		rows := indicesBelow(k, n)

		sizes := where(pointwise("ge", rows, k), pointwise("abs", atLast(m, k)), -1)
		best := apply(ArgExtreme{mesh.Max, lastAxis(sizes)}, sizes)
		isBest := asColumn(pointwise("eq", rows, asColumn(best)))
		pivotRow := reduce(mesh.Sum, where(isBest, m, 0), []int{m.Rank() - 2})
		m = where(isBest, asRow(rowAt(m, k)), m) // Half of the swap. Row k is written last.

		pivot := atLast(pivotRow, k)
		usable := pointwise("gt", pointwise("abs", pivot), atLast(negligible, k))
		pivotRow = div(pivotRow, asColumn(where(usable, pivot, 1)))
		cleared := sub(m, outerProduct(atLast(m, k), pivotRow))
		signedPivot := where(pointwise("eq", best, k), pivot, neg(pivot))
		return []*value{
			where(asColumn(pointwise("eq", rows, k)), asRow(pivotRow), cleared),
			mul(det, signedPivot),
			and(regular, usable),
		}
	})
	return end[0], end[1], end[2]
}

func solveByLoops(a, b *value) ([]*value, *value) {
	n, columns := rowsAndColumns(b.Type)
	rowUnits := usableUnit(reduce(mesh.Max, pointwise("abs", a), []int{lastAxis(a)}))
	system := div(concat([]*value{a, b}, lastAxis(a)), asColumn(rowUnits))
	m, _, regular := eliminated(system, float64(n)*epsilon(a.DType))
	return []*value{slice(m, lastAxis(m), n, columns, 1)}, regular
}

func detByLoops(a, _ *value) ([]*value, *value) {
	_, det, regular := eliminated(a, 0)
	return []*value{where(regular, det, 0)}, nil
}

// cofactorsByLoops needs no inverse: it is ±u·p·vt, where p has the products of all singular values but one.
func cofactorsByLoops(a, _ *value) ([]*value, *value) {
	factors, _ := svdByLoops(a, nil)
	u, s, vt := factors[0], factors[1], factors[2]
	_, orientation, _ := eliminated(matrixProduct(u, vt), 0)
	others := mul(productOfOthers(s, []int{lastAxis(s)}), asColumn(pointwise("sign", orientation)))
	return []*value{matrixProduct(mul(u, asRow(others)), vt)}, nil
}

// choleskyByLoops takes one column at a time, and subtracts its outer product from what is left.
func choleskyByLoops(a, _ *value) ([]*value, *value) {
	n, _ := rowsAndColumns(a.Type)
	negligible := mul(pointwise("abs", diagonalOf(a)), epsilon(a.DType))
	end := eachIndex(n, []*value{a}, func(k *value, state []*value) []*value {
		column := atLast(state[0], k)
		pivot := atLast(column, k)
		inLowerHalf := pointwise("ge", indicesBelow(k, n), k)
		column = where(inLowerHalf, div(column, asColumn(pointwise("sqrt", pivot))), 0)
		positive := pointwise("gt", pivot, atLast(negligible, k))
		return []*value{sub(state[0], outerProduct(column, column)), column, positive}
	})
	columns, positive := end[1], end[2]
	l := transpose(columns, append(list.Range(1, a.Rank()), 0))
	return []*value{l}, reduce(mesh.Min, positive, []int{0})
}

// qrByLoops uses Householder reflections, with LAPACK's signs.
func qrByLoops(a, _ *value) ([]*value, *value) {
	rows, columns := rowsAndColumns(a.Type)
	n := min(rows, columns)
	reflected := func(m, v, weight *value) *value {
		return sub(m, outerProduct(mul(v, asColumn(weight)), columnProducts(asColumn(v), m)))
	}
	scaled, scale := unitScaled(a)
	end := eachIndex(n, []*value{scaled}, func(k *value, state []*value) []*value {
		column, places := atLast(state[0], k), indicesBelow(k, rows)
		head, below := atLast(column, k), where(pointwise("gt", places, k), column, 0)
		rest := sumLast(mul(below, below))
		length, done := pointwise("sqrt", add(mul(head, head), rest)), pointwise("eq", rest, 0)
		target := where(pointwise("lt", head, 0), length, neg(length))
		v := where(pointwise("eq", places, k), 1, div(below, asColumn(where(done, 1, sub(head, target)))))
		weight := where(done, 0, div(sub(target, head), target))
		return []*value{reflected(state[0], v, weight), v, weight}
	})
	start, reflections := []*value{identities(a, rows, n)}, end[1:]
	q := AddScan(a.Builder(), start, reflections, n, true, func(q, reflection []*value) []*value {
		return []*value{reflected(q[0], reflection[0], reflection[1])}
	})[0]
	r := slice(end[0], a.Rank()-2, 0, n, 1)
	return []*value{q, where(rowsAgainstColumns("le", r), mul(r, asMatrix(scale)), 0)}, nil
}
