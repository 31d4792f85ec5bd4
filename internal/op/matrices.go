package op

import (
	"github.com/tlua/tlua/internal/list"
)

// The small formulas that those of linear algebra are written in. Each works on the last two axes.

// matrixProduct multiplies, from the left, matrices that have the same leading axes.
func matrixProduct(x *value, others ...*value) *value {
	batch, last := list.Range(0, x.Rank()-2), x.Rank()-1
	dot := Dot{Batch: [2][]int{batch, batch}, Contract: [2][]int{{last}, {last - 1}}, DType: x.DType}
	for _, y := range others {
		x = apply(dot, x, y)
	}
	return x
}

// transposed transposes each matrix.
func transposed(a *value) *value {
	return transpose(a, append(list.Range(0, a.Rank()-2), a.Rank()-1, a.Rank()-2))
}

func symmetrised(a *value) *value { return add(mul(a, 0.5), mul(transposed(a), 0.5)) }

func solved(a, b *value) *value { return apply(MatrixOp("solve"), a, b) }

func inverted(a *value) *value {
	return solved(a, broadcastTo(cast(rowsAgainstColumns("eq", a), a.DType), a.Shape))
}

// rowsAgainstColumns compares the row of each element of a matrix with its column.
func rowsAgainstColumns(comparison Pointwise, a *value) *value {
	shape := a.Shape[a.Rank()-2:]
	return pointwise(comparison, indicesAlong(a.Builder(), shape, 0), indicesAlong(a.Builder(), shape, 1))
}

// asRow and asColumn make matrices of vectors, and asMatrix of numbers, to broadcast.
func asRow(v *value) *value    { return unsqueeze(v, []int{v.Rank() - 1}) }
func asColumn(v *value) *value { return unsqueeze(v, []int{v.Rank()}) }
func asMatrix(x *value) *value { return unsqueeze(x, []int{x.Rank(), x.Rank() + 1}) }
