package op

import (
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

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
