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

// lanesOf is the number of float32s that a T takes.
func lanesOf[T Element]() int { return int(unsafe.Sizeof(T(0)) / 4) }

func asLanes[T Element](x []T) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*lanesOf[T]())
}

// Prefetch starts to bring x into the L2 cache.
func Prefetch(x []byte) { active.prefetch(x) }

// PrefetchElements is [Prefetch] for numbers.
func PrefetchElements[T Element](x []T) {
	Prefetch(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), sizeOf[T]()*len(x)))
}
