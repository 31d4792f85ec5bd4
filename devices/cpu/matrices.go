package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/gemm"
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// matrices is a view as a batch of matrices.
type matrices struct {
	*value
	batch                []int // the axes of the view that number the matrices
	rows, cols           int
	rowStride, colStride int
}

// asMatrices fails unless one stride walks the rows, one walks the columns, and either is 1.
// A row-major [2, 3, 4] is a 6×4 matrix with rows {0, 1} and cols {2}, but none with rows {0, 2} and cols {1}.
func asMatrices(v *value, batch, rows, cols []int) (matrices, bool) {
	rowStride, rowsFit := v.stride(rows)
	colStride, colsFit := v.stride(cols)
	m := matrices{
		value: v, batch: batch,
		rows: list.Pick(v.Shape, rows).Size(), rowStride: rowStride,
		cols: list.Pick(v.Shape, cols).Size(), colStride: colStride,
	}
	return m, rowsFit && colsFit && (rowStride == 1 || colStride == 1)
}

// matrices is [asMatrices] that cannot fail. If the strides of v do not suit, it copies v into an order that does.
func (c *compiler) matrices(v *value, batch, rows, cols []int) matrices {
	m, ok := asMatrices(c.stored(v), batch, rows, cols)
	if !ok {
		order := slices.Concat(batch, rows, cols)
		contiguous := c.copied(v.permuted(order))
		m, _ = asMatrices(contiguous.permuted(list.Invert(order)), batch, rows, cols)
	}
	return m
}

func (m matrices) transposed() matrices {
	return matrices{m.value, m.batch, m.cols, m.rows, m.colStride, m.rowStride}
}

// runsOf finds the longest runs of a batch of products in which the matrices are evenly spaced.
func runsOf(out, a, b *matrices) gemm.Runs {
	shape := list.Pick(out.Shape, out.batch)
	sizes, views := strided.Coalesce(shape, out.Permute(out.batch), a.Permute(a.batch), b.Permute(b.batch))
	last := len(sizes) - 1
	return gemm.Runs{
		Count: shape.Size(), Length: sizes[last],
		Steps: kernel.Steps{C: views[0].Strides[last], A: views[1].Strides[last], B: views[2].Strides[last]},
	}
}

// matrixAt returns matrix i of a batch.
func matrixAt[T kernel.Element](f frame, m *matrices, i int) gemm.Matrix[T] {
	start := 0
	for _, axis := range slices.Backward(m.batch) {
		start += i % m.Shape[axis] * m.Strides[axis]
		i /= m.Shape[axis]
	}
	matrix := gemm.Matrix[T]{RowStride: m.rowStride, ColStride: m.colStride, Half: halfOf(m.DType)}
	if matrix.Half == 0 {
		matrix.Data = elements[T](f, m.value)[start:]
	} else {
		matrix.Halves = elements[uint16](f, m.value)[start:]
	}
	return matrix
}

// halfOf returns the format of a 16-bit float, and 0 for any other dtype.
func halfOf(d tensor.DType) kernel.Half {
	switch d {
	case tensor.BF16:
		return kernel.BF16
	case tensor.F16:
		return kernel.F16
	}
	return 0
}
