package op

import (
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Eigenvalues and singular values as loops of ordinary ops, for an export.

// maxSweeps is far more than Jacobi's method takes, since it converges quadratically.
const maxSweeps = 30

// jacobi rotates pairs of columns of a, and if it is symmetric of rows too, until the columns are
// orthogonal or the matrix is diagonal. It also returns the product of the rotations.
func jacobi(a *value, symmetric bool) (rotated, rotations *value) {
	_, n := rowsAndColumns(a.Type)
	b := a.Builder()
	// In round k the columns whose indices add up to k, modulo n, are pairs.
	round := func(k *value, state []*value) []*value {
		a, rotations, anyRotated := state[0], state[1], state[2]
		partners := pointwise("rem", sub(add(k, n), indicesBelow(k, n)), n)
		tangent, rotates := jacobiTangents(a, partners, symmetric)
		cosine := div(1, pointwise("sqrt", add(mul(tangent, tangent), 1)))
		sine := mul(tangent, cosine)
		rotate := func(m *value) *value { return sub(mul(m, asRow(cosine)), mul(atLast(m, partners), asRow(sine))) }
		a = rotate(a)
		if symmetric {
			a = rotate(transposed(a))
		}
		return []*value{a, rotate(rotations), or(anyRotated, reduce(mesh.Max, rotates, allAxes(rotates)))}
	}
	unfinished := func(state []*value) *value {
		anyRotated, sweeps := state[2], state[3]
		return and(anyRotated, pointwise("lt", sweeps, maxSweeps))
	}
	sweep := func(state []*value) []*value {
		a, rotations, sweeps := state[0], state[1], state[3]
		next := eachIndex(n, []*value{a, rotations, literal(b, false, tensor.Bool)}, round)
		return append(next, add(sweeps, 1))
	}
	start := []*value{a, identities(a, n, n), literal(b, true, tensor.Bool), literal(b, 0, tensor.I32)}
	end := AddWhile(b, start, unfinished, sweep)
	return end[0], end[1]
}

// jacobiTangents returns, for each column, the tangent of the angle that makes it orthogonal to its partner, and
// whether it needs rotating at all. It is the smaller root of t² + 2·t·cot(2θ) = 1 (Golub and Van Loan, section 8.5).
func jacobiTangents(a, partners *value, symmetric bool) (tangent, rotates *value) {
	own, tolerance := indicesBelow(a, partners.Shape[0]), epsilon(a.DType)
	var diagonal, offDiagonal *value
	if symmetric {
		diagonal, offDiagonal = diagonalOf(a), diagonalOf(atLast(a, partners))
	} else {
		diagonal, offDiagonal = columnProducts(a, a), columnProducts(a, atLast(a, partners))
	}
	// Both columns of a pair must see the very same number.
	isFirst := pointwise("lt", own, partners)
	offDiagonal = where(isFirst, offDiagonal, atLast(offDiagonal, partners))
	partnerDiagonal := atLast(diagonal, partners)

	size := pointwise("sqrt", pointwise("abs", mul(diagonal, partnerDiagonal)))
	negligible := mul(pointwise("maximum", size, tolerance*tolerance), tolerance)
	rotates = and(pointwise("ne", own, partners), pointwise("gt", pointwise("abs", offDiagonal), negligible))

	cotangent := div(sub(partnerDiagonal, diagonal), mul(offDiagonal, 2))
	reciprocal := add(pointwise("abs", cotangent), pointwise("sqrt", add(mul(cotangent, cotangent), 1)))
	isPositive := where(pointwise("eq", cotangent, 0), isFirst, pointwise("gt", cotangent, 0))
	return where(rotates, div(1, where(isPositive, reciprocal, neg(reciprocal))), 0), rotates
}

// inOrder puts the columns of each matrix in the order of its indices.
func inOrder(a, order *value) *value {
	return takeAlong(a, broadcastTo(asRow(order), a.Shape), lastAxis(a))
}

// leadingSigns is the sign of the largest element of each column. The first of those within rounding of it decides.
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
	n, _ := rowsAndColumns(a.Type)
	scaled, scale := unitScaled(a)
	rotated, v := jacobi(scaled, true)
	w := mul(diagonalOf(rotated), asColumn(scale))
	order := apply(ArgSort{Axis: lastAxis(w), Count: n}, w)
	v = inOrder(v, order)
	return []*value{takeAlong(w, order, lastAxis(w)), mul(v, leadingSigns(v))}, nil
}

func svdByLoops(a, _ *value) ([]*value, *value) {
	rows, columns := rowsAndColumns(a.Type)
	scaled, scale := unitScaled(a)
	if rows < columns {
		scaled = transposed(scaled)
	}
	rotated, v := jacobi(scaled, false)
	s := pointwise("sqrt", columnProducts(rotated, rotated))
	order := apply(ArgSort{Axis: lastAxis(s), Count: min(rows, columns), Descending: true}, s)
	// The columns are orthogonal already. A QR gives a direction also to those of length 0.
	factors, _ := qrByLoops(inOrder(rotated, order), nil)
	q, r := factors[0], factors[1]
	u := where(asRow(pointwise("lt", diagonalOf(r), 0)), neg(q), q)
	v = inOrder(v, order)
	if rows < columns {
		u, v = v, u
	}
	signs := leadingSigns(u)
	s = mul(takeAlong(s, order, lastAxis(s)), asColumn(scale))
	return []*value{mul(u, signs), s, transposed(mul(v, signs))}, nil
}
