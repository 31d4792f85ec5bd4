package gemm

import (
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// A Matrix has its element (i, j) at Data[i*RowStride + j*ColStride]. Strides
// are not negative.
type Matrix[T kernel.Element] struct {
	Data                 []T
	RowStride, ColStride int
	// With a Half, an operand is stored in Halves and not in Data, and one of its
	// strides is 1. It is widened a block at a time, on its way into the cache.
	Halves []uint16
	Half   kernel.Half
}

// narrow reports whether the elements are 16-bit floats, which must be widened.
func (m Matrix[T]) narrow() bool { return m.Half != 0 }

// from returns the part of m that starts at element (i, j).
func (m Matrix[T]) from(i, j int) Matrix[T] {
	start := i*m.RowStride + j*m.ColStride
	if m.narrow() {
		m.Halves = m.Halves[start:]
	} else {
		m.Data = m.Data[start:]
	}
	return m
}

func (m Matrix[T]) transposed() Matrix[T] {
	m.RowStride, m.ColStride = m.ColStride, m.RowStride
	return m
}

func (m *Matrix[T]) plain() kernel.MatrixOf[T] {
	return kernel.MatrixOf[T]{Data: m.Data, RowStride: m.RowStride, ColStride: m.ColStride}
}

// bytes returns the memory of up to count elements, from the one at an offset on.
func (m *Matrix[T]) bytes(offset, count int) []byte {
	if m.narrow() {
		return bytesOf(m.Halves, offset, count)
	}
	return bytesOf(m.Data, offset, count)
}

func bytesOf[E any](data []E, offset, count int) []byte {
	data = data[min(offset, len(data)):min(offset+count, len(data))]
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(data[0])))
}

// fitting returns how many Ts fit in a number of bytes.
func fitting[T kernel.Element](bytes int) int { return bytes / int(unsafe.Sizeof(T(0))) }

// pack copies src into dst as a matrix with contiguous rows, stride apart.
func pack[T kernel.Element](dst []T, stride int, src Matrix[T], rows, cols int) Matrix[T] {
	switch {
	case src.narrow() && src.ColStride == 1:
		for i := range rows {
			kernel.WidenHalves(src.Half, dst[i*stride:][:cols], src.Halves[i*src.RowStride:])
		}
	case src.narrow():
		packNarrowColumns(dst, stride, src, rows, cols)
	case src.ColStride == 1:
		kernel.Copy(dst, stride, src.Data, src.RowStride, rows, cols)
	case src.RowStride == 1:
		kernel.Transpose(dst, stride, src.Data, src.ColStride, cols, rows)
	default:
		for i := range rows {
			for j := range cols {
				dst[i*stride+j] = src.Data[i*src.RowStride+j*src.ColStride]
			}
		}
	}
	return Matrix[T]{Data: dst, RowStride: stride, ColStride: 1}
}

// packNarrowColumns widens a few contiguous columns at a time, and transposes those.
func packNarrowColumns[T kernel.Element](dst []T, stride int, src Matrix[T], rows, cols int) {
	memory, columns := scratch.Of[T](scratch.Line * scratch.Stride(rows))
	defer memory.Release()
	for j := 0; j < cols; j += scratch.Line {
		count := min(scratch.Line, cols-j)
		wide := pack(columns, scratch.Stride(rows), src.from(0, j).transposed(), count, rows)
		pack(dst[j:], stride, wide.transposed(), rows, count)
	}
}
