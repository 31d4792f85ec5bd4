package loop

import (
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/runtime/tensor"
)

// A position says where in a tensor the elements of a tile are: (i, j) is at + i·row + j·col.
type position struct{ at, row, col int }

// An extent is the size of a tile.
type extent struct{ rows, cols int }

func (e extent) size() int { return e.rows * e.cols }

// packed is the position of a tile in its register.
func (e extent) packed() position { return position{0, e.cols, 1} }

// bounds returns the lowest and the highest place of a block. A stride may be negative.
func (p position) bounds(e extent) (lowest, highest int) {
	down, across := (e.rows-1)*p.row, (e.cols-1)*p.col
	return p.at + min(down, 0) + min(across, 0), p.at + max(down, 0) + max(across, 0)
}

// A mover holds the routines that only move bits, and so serve every dtype of one size.
type mover struct {
	load, store func(t tile, x *tensor.Tensor, p position, e extent)
	choose      routine
}

// movers is indexed by the size of an element, in bytes.
var movers = [...]mover{1: moverOf[uint8](), 2: moverOf[uint16](), 4: moverOf[uint32](), 8: moverOf[uint64]()}

// words has the dtype that stands for all of its size.
var words = [...]tensor.DType{1: tensor.U8, 2: tensor.U16, 4: tensor.U32, 8: tensor.U64}

type word interface {
	uint8 | uint16 | uint32 | uint64
}

func moverOf[T word]() mover { return mover{load[T], store[T], choose[T]} }

// shortRow is the length below which a Go loop beats a call for each row.
const shortRow = 8

func load[T word](t tile, x *tensor.Tensor, p position, e extent) {
	dst, src := elements[T](t, e.size()), tensor.Data[T](x)
	switch {
	case p.col == 0 && p.row == 0:
		fill(dst, src[p.at])
	case p.col == 0 && e.cols >= shortRow:
		for i := range e.rows {
			fill(dst[i*e.cols:][:e.cols], src[p.at+i*p.row])
		}
	default:
		moveBlock(dst, e.packed(), src, p, e)
	}
}

func store[T word](t tile, x *tensor.Tensor, p position, e extent) {
	moveBlock(tensor.Data[T](x), p, elements[T](t, e.size()), e.packed(), e)
}

// fill has a kernel for elements of four bytes. For others it doubles what it has written, since Go
// vectorises a copy but not a loop.
func fill[T word](row []T, v T) {
	if unsafe.Sizeof(v) == floatBytes {
		kernel.Fill(elements[float32](tile(&row[0]), len(row)), *(*float32)(tile(&v)))
		return
	}
	const byLoop = 32
	each(row[:min(byLoop, len(row))], func(int) T { return v })
	for filled := byLoop; filled < len(row); filled *= 2 {
		copy(row[filled:], row[:filled])
	}
}

// moveBlock has SIMD kernels for rows and for a transposed matrix.
func moveBlock[T word](dst []T, to position, src []T, from position, e extent) {
	isSquareEnough := min(e.rows, e.cols) >= kernel.TransposeSide[T]()
	switch {
	case to.col == 1 && from.col == 1 && e.cols >= shortRow:
		moveRows(dst, to, src, from, e)
	case isSquareEnough && to.col == 1 && from.row == 1 && from.col > 0:
		kernel.Transpose(dst[to.at:], to.row, src[from.at:], from.col, e.cols, e.rows)
	case isSquareEnough && from.col == 1 && to.row == 1:
		kernel.Transpose(dst[to.at:], to.col, src[from.at:], from.row, e.rows, e.cols)
	default:
		moveElements(dst, to, src, from, e)
	}
}

func moveRows[T word](dst []T, to position, src []T, from position, e extent) {
	if floats := int(unsafe.Sizeof(T(0))) / floatBytes; floats > 0 && from.row >= 0 {
		asFloats := func(x []T) []float32 { return elements[float32](tile(&x[0]), floats*len(x)) }
		dst, src := asFloats(dst[to.at:]), asFloats(src[from.at:])
		kernel.Copy(dst, floats*to.row, src, floats*from.row, e.rows, floats*e.cols)
		return
	}
	for i := range e.rows {
		copy(dst[to.at+i*to.row:][:e.cols], src[from.at+i*from.row:])
	}
}

// moveElements takes any strides. Its inner loop goes along the longer side, and checks no bounds.
func moveElements[T word](dst []T, to position, src []T, from position, e extent) {
	checkBounds(dst, to, e)
	checkBounds(src, from, e)
	if e.rows > e.cols {
		e = extent{e.cols, e.rows}
		to.row, to.col, from.row, from.col = to.col, to.row, from.col, from.row
	}
	size := int(unsafe.Sizeof(T(0)))
	for i := range e.rows {
		dstRow, srcRow := tile(&dst[to.at+i*to.row]), tile(&src[from.at+i*from.row])
		moveLine[T](dstRow, to.col*size, srcRow, from.col*size, e.cols)
	}
}

// moveLine takes its steps in bytes.
func moveLine[T word](dst tile, dstStep int, src tile, srcStep, n int) {
	to, from := 0, 0
	for ; n >= 2; n -= 2 {
		first, second := *(*T)(unsafe.Add(src, from)), *(*T)(unsafe.Add(src, from+srcStep))
		*(*T)(unsafe.Add(dst, to)), *(*T)(unsafe.Add(dst, to+dstStep)) = first, second
		to, from = to+2*dstStep, from+2*srcStep
	}
	if n == 1 {
		*(*T)(unsafe.Add(dst, to)) = *(*T)(unsafe.Add(src, from))
	}
}

func checkBounds[T any](x []T, p position, e extent) {
	lowest, highest := p.bounds(e)
	_, _ = x[lowest], x[highest]
}

// choose does not branch, since conditions are often unpredictable. Negating a condition of 1 sets every bit.
func choose[T word](n int, dst, condition, x, y tile) {
	holds, yes, no := elements[uint8](condition, n), elements[T](x, n), elements[T](y, n)
	each(elements[T](dst, n), func(i int) T {
		mask := -T(holds[i])
		return no[i] ^ (yes[i]^no[i])&mask
	})
}
