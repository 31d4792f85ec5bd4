package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/gemm"
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/list"
)

// matrices is a view as a batch of matrices.
type matrices struct {
	*value
	batch                []int // its axes
	rows, cols           int
	rowStride, colStride int
}

// asMatrices fails unless one stride walks the rows, one walks the columns, and either is 1.
func asMatrices(v *value, batch, rows, cols []int) (matrices, bool) {
	m := matrices{value: v, batch: batch, rows: list.Pick(v.Shape, rows).Size(), cols: list.Pick(v.Shape, cols).Size()}
	rowStride, rowsFit := v.stride(rows)
	colStride, colsFit := v.stride(cols)
	m.rowStride, m.colStride = rowStride, colStride
	return m, rowsFit && colsFit && (rowStride == 1 || colStride == 1)
}

// matrices copies v if it is no batch of matrices as it lies.
func (c *compiler) matrices(v *value, batch, rows, cols []int) matrices {
	m, ok := asMatrices(c.stored(v), batch, rows, cols)
	if !ok {
		order := slices.Concat(batch, rows, cols)
		m, _ = asMatrices(c.copied(v.permuted(order)).permuted(list.Invert(order)), batch, rows, cols)
	}
	return m
}

func (m matrices) transposed() matrices {
	return matrices{m.value, m.batch, m.cols, m.rows, m.colStride, m.rowStride}
}

// matrixAt returns matrix i of a batch. Widen is nil if that is stored as Ts.
func matrixAt[T kernel.Element](f frame, m *matrices, i int, widen func([]T, []uint16)) gemm.Matrix[T] {
	start := 0
	for _, axis := range slices.Backward(m.batch) {
		start += i % m.Shape[axis] * m.Strides[axis]
		i /= m.Shape[axis]
	}
	matrix := gemm.Matrix[T]{RowStride: m.rowStride, ColStride: m.colStride, Widen: widen}
	if widen == nil {
		matrix.Data = data[T](f, m.Operand)[start:]
	} else {
		matrix.Halves = data[uint16](f, m.Operand)[start:]
	}
	return matrix
}
