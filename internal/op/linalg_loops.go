package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The matrix routines as loops of ordinary ops, because XLA's own are calls into a library that
// differs with the platform. Each returns its results and, unless nil, which matrices have an answer.

func (o matrixOp) Expansion([]tensor.Type) graph.Composite { return formulas(o.byLoops) }

// byLoops keeps the promises of [matrixOp.Eval] around the formula of a routine.
func (o matrixOp) byLoops(args []*value) []*value {
	a := args[0]
	if a.Shape.Size() == 0 {
		return list.Map(o.results(graph.Types(args)), func(t tensor.Type) *value { return full(a.Builder(), t.Shape, 1, t.DType) })
	}
	results, ok := map[matrixOp]func(a, b *value) ([]*value, *value){
		"solve": solveByLoops, "det": detByLoops, "cofactors": cofactorsByLoops, "cholesky": choleskyByLoops,
		"qr": qrByLoops, "svd": svdByLoops, "eigh": eighByLoops,
	}[o](a, args[len(args)-1])
	for _, arg := range args {
		finite := reduce(mesh.Min, pointwise("isfinite", arg), []int{a.Rank() - 2, a.Rank() - 1})
		if ok == nil {
			ok = finite
		} else {
			ok = pointwise("logical_and", ok, finite)
		}
	}
	return list.Map(results, func(x *value) *value { return where(broadcast(ok, x.Shape, allAxes(ok)), x, math.NaN()) })
}

// eachIndex runs step for each index below n, and returns the last state and then the stacks of
// whatever else step returns.
func eachIndex(n int, state []*value, step func(k *value, state []*value) []*value) []*value {
	b := state[0].Builder()
	return Sweep(b, state, []*value{indicesBelow(state[0], n)}, n, false, func(state, k []*value) []*value { return step(k[0], state) })
}

func indicesBelow(beside *value, n int) *value {
	return positions(beside.Builder(), tensor.Shape{n}, 0)
}

func lastAxis(x *value) int             { return x.Rank() - 1 }
func rowAt(a, k *value) *value          { return take(a, k, a.Rank()-2) }
func atLast(x, k *value) *value         { return take(x, k, lastAxis(x)) }
func sumLast(x *value) *value           { return reduce(mesh.Sum, x, []int{lastAxis(x)}) }
func outerProduct(x, y *value) *value   { return mul(asColumn(x), asRow(y)) }
func columnProducts(x, y *value) *value { return reduce(mesh.Sum, mul(x, y), []int{x.Rank() - 2}) }

// identities has a matrix with ones on its diagonal for each matrix of a.
func identities(a *value, rows, columns int) *value {
	shape := append(matrixBatch(a.Type), rows, columns)
	b := a.Builder()
	return cast(pointwise("eq", positions(b, shape, len(shape)-2), positions(b, shape, len(shape)-1)), a.DType)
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
	n, _ := matrixSides(m.Type)
	b, batch := m.Builder(), matrixBatch(m.Type)
	start := []*value{m, full(b, batch, 1, m.DType), full(b, batch, true, tensor.Bool)}
	end := eachIndex(n, start, func(k *value, state []*value) []*value {
		m, rows := state[0], indicesBelow(k, n)
		sizes := where(pointwise("ge", rows, k), pointwise("abs", atLast(m, k)), -1)
		best := apply(ArgExtreme{mesh.Max, lastAxis(sizes)}, sizes)
		chosen := asColumn(pointwise("eq", rows, asColumn(best)))
		leading := reduce(mesh.Sum, where(chosen, m, 0), []int{m.Rank() - 2})
		m = where(chosen, asRow(rowAt(m, k)), m)
		pivot := atLast(leading, k)
		usable := pointwise("gt", pointwise("abs", pivot), atLast(negligible, k))
		leading = div(leading, asColumn(where(usable, pivot, 1)))
		return []*value{
			where(asColumn(pointwise("eq", rows, k)), asRow(leading), sub(m, outerProduct(atLast(m, k), leading))),
			mul(state[1], where(pointwise("eq", best, k), pivot, neg(pivot))),
			pointwise("logical_and", state[2], usable),
		}
	})
	return end[0], end[1], end[2]
}

func solveByLoops(a, b *value) ([]*value, *value) {
	n, columns := matrixSides(b.Type)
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

func choleskyByLoops(a, _ *value) ([]*value, *value) {
	n, _ := matrixSides(a.Type)
	negligible := mul(pointwise("abs", diagonalOf(a)), epsilon(a.DType))
	end := eachIndex(n, []*value{a}, func(k *value, state []*value) []*value {
		column := atLast(state[0], k)
		pivot := atLast(column, k)
		column = where(pointwise("ge", indicesBelow(k, n), k), div(column, asColumn(pointwise("sqrt", pivot))), 0)
		return []*value{sub(state[0], outerProduct(column, column)), column, pointwise("gt", pivot, atLast(negligible, k))}
	})
	return []*value{transpose(end[1], append(list.Range(1, a.Rank()), 0))}, reduce(mesh.Min, end[2], []int{0})
}

// qrByLoops uses Householder reflections, with LAPACK's signs.
func qrByLoops(a, _ *value) ([]*value, *value) {
	rows, columns := matrixSides(a.Type)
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
	q := Sweep(a.Builder(), []*value{identities(a, rows, n)}, end[1:], n, true, func(q, reflection []*value) []*value {
		return []*value{reflected(q[0], reflection[0], reflection[1])}
	})[0]
	r := slice(end[0], a.Rank()-2, 0, n, 1)
	return []*value{q, where(rowsAgainstColumns("le", r), mul(r, asMatrix(scale)), 0)}, nil
}

// maxSweeps is far more than Jacobi's method takes, since it converges quadratically.
const maxSweeps = 30

// jacobi rotates pairs of columns of a, and if it is symmetric of rows too, until the columns are
// orthogonal or the matrix is diagonal. It also returns the product of the rotations.
func jacobi(a *value, symmetric bool) (rotated, rotations *value) {
	_, n := matrixSides(a.Type)
	b, epsilon := a.Builder(), epsilon(a.DType)
	// In round k the columns whose indices add up to k, modulo n, are pairs.
	round := func(k *value, state []*value) []*value {
		a, own := state[0], indicesBelow(k, n)
		partners := pointwise("rem", sub(add(k, n), own), n)
		diagonal, off := columnProducts(a, a), columnProducts(a, atLast(a, partners))
		if symmetric {
			diagonal, off = diagonalOf(a), diagonalOf(atLast(a, partners))
		}
		// Both columns of a pair must see the very same number.
		first := pointwise("lt", own, partners)
		off = where(first, off, atLast(off, partners))
		other := atLast(diagonal, partners)
		floor := pointwise("maximum", pointwise("sqrt", pointwise("abs", mul(diagonal, other))), epsilon*epsilon)
		turns := pointwise("logical_and", pointwise("ne", own, partners), pointwise("gt", pointwise("abs", off), mul(floor, epsilon)))
		cotangent := div(sub(other, diagonal), mul(off, 2))
		steepness := add(pointwise("abs", cotangent), pointwise("sqrt", add(mul(cotangent, cotangent), 1)))
		forward := where(pointwise("eq", cotangent, 0), first, pointwise("gt", cotangent, 0))
		tangent := where(turns, div(1, where(forward, steepness, neg(steepness))), 0)
		cosine := div(1, pointwise("sqrt", add(mul(tangent, tangent), 1)))
		turned := func(m *value) *value {
			return sub(mul(m, asRow(cosine)), mul(atLast(m, partners), asRow(mul(tangent, cosine))))
		}
		if a = turned(a); symmetric {
			a = turned(flipped(a))
		}
		return []*value{a, turned(state[1]), pointwise("logical_or", state[2], reduce(mesh.Max, turns, allAxes(turns)))}
	}
	start := []*value{a, identities(a, n, n), literal(b, true, tensor.Bool), literal(b, 0, tensor.I32)}
	going := func(state []*value) *value {
		return pointwise("logical_and", state[2], pointwise("lt", state[3], maxSweeps))
	}
	end := Loop(b, start, going, func(state []*value) []*value {
		return append(eachIndex(n, []*value{state[0], state[1], literal(b, false, tensor.Bool)}, round), add(state[3], 1))
	})
	return end[0], end[1]
}

// inOrder puts the columns of each matrix in the order of its indices.
func inOrder(a, order *value) *value {
	return takeAlong(a, broadcastTo(asRow(order), a.Shape), lastAxis(a))
}

// leadingSigns is [leadingSign] of each column, allowing for the rounding of the dtype.
func leadingSigns(a *value) *value {
	sizes, axis, near := pointwise("abs", a), a.Rank()-2, 1-1e-5
	if a.DType == tensor.F64 {
		near = 1 - 1e-10
	}
	largest := pointwise("ge", sizes, asRow(mul(reduce(mesh.Max, sizes, []int{axis}), near)))
	first := apply(ArgExtreme{mesh.Max, axis}, largest)
	return pointwise("sign", takeAlong(a, asRow(first), axis))
}

func eighByLoops(a, _ *value) ([]*value, *value) {
	n, _ := matrixSides(a.Type)
	scaled, scale := unitScaled(a)
	rotated, v := jacobi(scaled, true)
	w := mul(diagonalOf(rotated), asColumn(scale))
	order := apply(ArgSort{Axis: lastAxis(w), Count: n}, w)
	v = inOrder(v, order)
	return []*value{takeAlong(w, order, lastAxis(w)), mul(v, leadingSigns(v))}, nil
}

func svdByLoops(a, _ *value) ([]*value, *value) {
	rows, columns := matrixSides(a.Type)
	scaled, scale := unitScaled(a)
	if rows < columns {
		scaled = flipped(scaled)
	}
	rotated, v := jacobi(scaled, false)
	s := pointwise("sqrt", columnProducts(rotated, rotated))
	order := apply(ArgSort{Axis: lastAxis(s), Count: min(rows, columns), Descending: true}, s)
	// The columns are orthogonal already. A QR gives a direction also to those of length 0.
	factors, _ := qrByLoops(inOrder(rotated, order), nil)
	u, v := where(asRow(pointwise("lt", diagonalOf(factors[1]), 0)), neg(factors[0]), factors[0]), inOrder(v, order)
	if rows < columns {
		u, v = v, u
	}
	signs := leadingSigns(u)
	return []*value{mul(u, signs), mul(takeAlong(s, order, lastAxis(s)), asColumn(scale)), flipped(mul(v, signs))}, nil
}
