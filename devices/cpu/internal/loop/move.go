package loop

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/runtime/tensor"
)

// A position says where in a tensor the elements of a tile are: (i, j) is at + i·row + j·col.
type position struct{ at, row, col int }

// An extent is the size of a tile.
type extent struct{ rows, cols int }

func (e extent) size() int { return e.rows * e.cols }

// A mover holds the routines that only move bits, and so serve every dtype of one size.
type mover struct {
	load, store func(t tile, x *tensor.Tensor, p position, e extent)
	choose      routine
}

// movers is indexed by the size of an element, in bytes.
var movers = [...]mover{
	1: moverOf[uint8](),
	2: moverOf[uint16](),
	4: {load32, store32, choose[uint32]},
	8: moverOf[uint64](),
}

func moverOf[T integer]() mover { return mover{load[T], store[T], choose[T]} }

// shortRow is the length below which a Go loop beats a call for each row.
const shortRow = 8

func load[T tensor.Element](t tile, x *tensor.Tensor, p position, e extent) {
	dst, src := elements[T](t, e.size()), tensor.Data[T](x)
	for i := range e.rows {
		row, at := dst[i*e.cols:][:e.cols], p.at+i*p.row
		if p.col == 1 && e.cols >= shortRow {
			copy(row, src[at:])
			continue
		}
		if p.col == 0 && e.cols >= longRow {
			fill(row, src[at])
			continue
		}
		for j := range row {
			row[j] = src[at+j*p.col]
		}
	}
}

// longRow is the length from which fill beats a Go loop.
const longRow = 64

// fill doubles what it has written, since Go vectorises a copy but not a loop.
func fill[T any](row []T, v T) {
	each(row[:shortRow], func(int) T { return v })
	for filled := shortRow; filled < len(row); filled *= 2 {
		copy(row[filled:], row[:filled])
	}
}

func store[T tensor.Element](t tile, x *tensor.Tensor, p position, e extent) {
	dst, src := tensor.Data[T](x), elements[T](t, e.size())
	for i := range e.rows {
		row, at := src[i*e.cols:][:e.cols], p.at+i*p.row
		if p.col == 1 && e.cols >= shortRow {
			copy(dst[at:], row)
			continue
		}
		for j, v := range row {
			dst[at+j*p.col] = v
		}
	}
}

// load32 has SIMD kernels for the usual strides: a scalar, a broadcast column, rows, and a transposed matrix.
func load32(t tile, x *tensor.Tensor, p position, e extent) {
	dst, src := elements[float32](t, e.size()), tensor.Data[float32](x)[p.at:]
	switch {
	case p.col == 0 && p.row == 0:
		kernel.Fill(dst, src[0])
	case p.col == 0 && p.row > 0 && e.cols >= shortRow:
		for i := range e.rows {
			kernel.Fill(dst[i*e.cols:][:e.cols], src[i*p.row])
		}
	case p.col == 1 && p.row >= 0:
		kernel.Copy(dst, e.cols, src, p.row, e.rows, e.cols)
	case p.row == 1 && p.col > 0:
		kernel.Transpose(dst, e.cols, src, p.col, e.cols, e.rows)
	default:
		load[uint32](t, x, p, e)
	}
}

func store32(t tile, x *tensor.Tensor, p position, e extent) {
	dst, src := tensor.Data[float32](x)[p.at:], elements[float32](t, e.size())
	switch {
	case p.col == 1:
		kernel.Copy(dst, p.row, src, e.cols, e.rows, e.cols)
	case p.row == 1:
		kernel.Transpose(dst, p.col, src, e.cols, e.rows, e.cols)
	default:
		store[uint32](t, x, p, e)
	}
}

// choose does not branch, since conditions are often unpredictable. Negating a condition of 1 sets every bit.
func choose[T integer](n int, dst, condition, x, y tile) {
	holds, yes, no := elements[uint8](condition, n), elements[T](x, n), elements[T](y, n)
	each(elements[T](dst, n), func(i int) T {
		mask := -T(holds[i])
		return no[i] ^ (yes[i]^no[i])&mask
	})
}
