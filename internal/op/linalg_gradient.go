package op

import (
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// The gradient rules of [matrixRoutine]. In their formulas dx is the gradient of x.

// overGaps divides element i, j of x by gaps, and clears the diagonal, where the gaps are zero.
func overGaps(x, gaps *value) *value {
	diagonal := rowsAgainstColumns("eq", x)
	return where(diagonal, 0, div(x, where(diagonal, 1, gaps)))
}

// plus adds gradients, of which the first may be nil.
func plus(total, x *value) *value {
	if total == nil {
		return x
	}
	return add(total, x)
}

// solveGradient is db = a⁻ᵀ·dx, and da = -db·xᵀ.
func solveGradient(args, results, dy []*value) []*value {
	db := solved(transposed(args[0]), dy[0])
	return []*value{neg(matrixProduct(db, transposed(results[0]))), db}
}

func detGradient(args, _, dy []*value) []*value {
	return []*value{mul(asMatrix(dy[0]), apply(MatrixOp("cofactors"), args[0]))}
}

// cofactorsGradient is (⟨c, dc⟩ - c·dcᵀ)·a⁻ᵀ.
func cofactorsGradient(args, results, dy []*value) []*value {
	c, dc, inverse := results[0], dy[0], transposed(inverted(args[0]))
	inner := reduce(mesh.Sum, mul(c, dc), []int{c.Rank() - 2, c.Rank() - 1})
	return []*value{sub(mul(asMatrix(inner), inverse), matrixProduct(c, transposed(dc), inverse))}
}

// mirrored copies the lower triangle of each matrix over the upper.
func mirrored(a *value) *value { return where(rowsAgainstColumns("ge", a), a, transposed(a)) }

// choleskyGradient is l⁻ᵀ·mirrored(lᵀ·dl)·l⁻¹/2, among symmetric matrices.
func choleskyGradient(_, results, dy []*value) []*value {
	upper := transposed(results[0])
	half := solved(upper, mirrored(matrixProduct(upper, dy[0])))
	return []*value{mul(solved(upper, transposed(half)), 0.5)}
}

// qrGradient is (dq + q·mirrored(r·drᵀ - dqᵀ·q))·r⁻ᵀ for the leading square of r. The columns y of
// a wide matrix beyond that square play no part in q, and give r the columns qᵀ·y.
func qrGradient(args, results, dy []*value) []*value {
	dy = list.Map([]int{0, 1}, func(i int) *value {
		if dy[i] != nil {
			return dy[i]
		}
		return Zeros(args[0].Builder(), results[i].Type)
	})
	q, r, dq, dr := results[0], results[1], dy[0], dy[1]
	side, columns := rowsAndColumns(r.Type)
	last := r.Rank() - 1
	var beyond []*value
	if columns > side {
		y, drest := slice(args[0], last, side, columns-side, 1), slice(dr, last, side, columns-side, 1)
		dq = add(dq, matrixProduct(y, transposed(drest)))
		beyond = []*value{matrixProduct(q, drest)}
		r, dr = slice(r, last, 0, side, 1), slice(dr, last, 0, side, 1)
	}
	inner := mirrored(sub(matrixProduct(r, transposed(dr)), matrixProduct(transposed(dq), q)))
	leading := transposed(solved(r, transposed(add(dq, matrixProduct(q, inner)))))
	return []*value{concat(append([]*value{leading}, beyond...), last)}
}

// eighGradient is v·(diag(dw) + vᵀ·dv / (wⱼ - wᵢ))·vᵀ, among symmetric matrices.
func eighGradient(_, results, dy []*value) []*value {
	w, v := results[0], results[1]
	var left *value
	if dy[0] != nil {
		left = mul(v, asRow(dy[0]))
	}
	if dy[1] != nil {
		gaps := sub(asRow(w), asColumn(w))
		left = plus(left, matrixProduct(v, overGaps(matrixProduct(transposed(v), dy[1]), gaps)))
	}
	return []*value{symmetrised(matrixProduct(left, transposed(v)))}
}

// svdGradient adds a term for each factor that has a gradient. That of vt is that of u for aᵀ.
func svdGradient(_, results, dy []*value) []*value {
	u, s, vt := results[0], results[1], results[2]
	var da *value
	if dy[0] != nil {
		da = matrixProduct(singularVectorGradient(u, s, dy[0]), vt)
	}
	if dy[1] != nil {
		da = plus(da, matrixProduct(mul(u, asRow(dy[1])), vt))
	}
	if dy[2] != nil {
		byV := singularVectorGradient(transposed(vt), s, transposed(dy[2]))
		da = plus(da, matrixProduct(u, transposed(byV)))
	}
	return []*value{da}
}

// singularVectorGradient is u·((uᵀ·du - duᵀ·u) / (sⱼ² - sᵢ²))·s, plus (du - u·uᵀ·du)/s where u does
// not span the whole space.
func singularVectorGradient(u, s, du *value) *value {
	within, row, column := matrixProduct(transposed(u), du), asRow(s), asColumn(s)
	rotation := overGaps(mul(sub(within, transposed(within)), row), mul(sub(row, column), add(row, column)))
	gradient := matrixProduct(u, rotation)
	if rows, columns := rowsAndColumns(u.Type); rows > columns {
		gradient = add(gradient, div(sub(du, matrixProduct(u, within)), row))
	}
	return gradient
}
