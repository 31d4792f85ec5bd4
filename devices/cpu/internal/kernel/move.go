package kernel

import "unsafe"

// Copy sets dst[i*dstStride+j] to src[i*srcStride+j] for i < rows and
// j < cols. It only moves bits. The two blocks must not overlap.
func Copy[T Element](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkBlock(src, rows, srcStride, cols, 1)
	checkBlock(dst, rows, dstStride, cols, 1)
	n := lanesOf[T]()
	active.copyRows(asLanes(dst), n*dstStride, asLanes(src), n*srcStride, rows, n*cols)
}

// CopyEvens is Copy from src[i*srcStride+2*j], for a block that is not empty.
func CopyEvens(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	checkBlock(src, rows, srcStride, cols, 2)
	checkBlock(dst, rows, dstStride, cols, 1)
	active.copyEvens(dst, dstStride, src, srcStride, rows, cols)
}

// lanesOf is the number of float32s that a T takes.
func lanesOf[T Element]() int { return int(unsafe.Sizeof(T(0)) / 4) }

func asLanes[T Element](x []T) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*lanesOf[T]())
}

// Transpose sets dst[j*dstStride+i] to src[i*srcStride+j] for i < rows and
// j < cols. It only moves bits. The two blocks must not overlap.
func Transpose[T Element](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkBlock(src, rows, srcStride, cols, 1)
	checkBlock(dst, cols, dstStride, rows, 1)
	lanes := active.lanes
	if rows < lanes || cols < lanes || lanesOf[T]() > 1 {
		transposePortable(dst, dstStride, src, srcStride, rows, cols)
		return
	}
	const tile = 64 // The source and destination of a tile fit in the L1 cache.
	for i := 0; i < rows; {
		i0, height := wholeVectors(i, rows, tile, lanes)
		for j := 0; j < cols; {
			j0, width := wholeVectors(j, cols, tile, lanes)
			to, from := asLanes(dst[j0*dstStride+i0:]), asLanes(src[i0*srcStride+j0:])
			active.transpose(to, dstStride, from, srcStride, height, width)
			j = j0 + width
		}
		i = i0 + height
	}
}

// wholeVectors returns the next run of [from, end) as a multiple of lanes. A
// last partial vector is made whole by starting early, redoing some work.
func wholeVectors(from, end, limit, lanes int) (start, length int) {
	if end-from < lanes {
		return end - lanes, lanes
	}
	return from, min(end-from, limit) &^ (lanes - 1)
}

// Prefetch starts to bring x into the L2 cache.
func Prefetch(x []byte) { active.prefetch(x) }

// PrefetchFloats is [Prefetch] for float32s.
func PrefetchFloats(x []float32) {
	Prefetch(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 4*len(x)))
}
