package kernel

import "unsafe"

// A transposeFunc takes its strides in bytes, and a block whose sides are whole vectors.
type transposeFunc = func(dst, src *byte, dstStride, srcStride, rows, cols int)

// A Word is a type of element that a kernel can move as plain bits.
type Word interface {
	Element | uint8 | uint16 | uint32 | uint64
}

func sizeOf[T Word]() int { return int(unsafe.Sizeof(T(0))) }

func firstByte[T any](x []T) *byte { return (*byte)(unsafe.Pointer(&x[0])) }

// TransposeSide is the side from which [Transpose] moves whole vectors of Ts.
func TransposeSide[T Word]() int {
	if sizeOf[T]() == 8 {
		return max(active.lanes/2, 1)
	}
	return active.lanes
}

// Transpose sets dst[j*dstStride+i] to src[i*srcStride+j] for i < rows and
// j < cols. It only moves bits. The two blocks must not overlap.
func Transpose[T Word](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkBlock(src, rows, srcStride, cols, 1)
	checkBlock(dst, cols, dstStride, rows, 1)
	size, side := sizeOf[T](), TransposeSide[T]()
	if rows < side || cols < side {
		transposePortable(dst, dstStride, src, srcStride, rows, cols)
		return
	}
	transpose := active.transposeOf(size)
	const tile = 64 // The source and destination of a tile fit in the L1 cache.
	for i := 0; i < rows; {
		i0, height := wholeVectors(i, rows, tile, side)
		for j := 0; j < cols; {
			j0, width := wholeVectors(j, cols, tile, side)
			to, from := firstByte(dst[j0*dstStride+i0:]), firstByte(src[i0*srcStride+j0:])
			transpose(to, from, size*dstStride, size*srcStride, height, width)
			j = j0 + width
		}
		i = i0 + height
	}
}

func (l *level) transposeOf(size int) transposeFunc {
	switch size {
	case 1:
		return l.transpose1
	case 2:
		return l.transpose2
	case 4:
		return l.transpose4
	default:
		return l.transpose8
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

// transposeWords is the portable [transposeFunc].
func transposeWords[T Word](dst, src *byte, dstStride, srcStride, rows, cols int) {
	dstStride, srcStride = dstStride/sizeOf[T](), srcStride/sizeOf[T]()
	to := unsafe.Slice((*T)(unsafe.Pointer(dst)), (cols-1)*dstStride+rows)
	from := unsafe.Slice((*T)(unsafe.Pointer(src)), (rows-1)*srcStride+cols)
	transposePortable(to, dstStride, from, srcStride, rows, cols)
}

func transposePortable[T any](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	i := 0
	for ; i+4 <= rows; i += 4 { // Several rows at a time fill more of each cache line of dst.
		a, b := src[i*srcStride:][:cols], src[(i+1)*srcStride:][:cols]
		c, d := src[(i+2)*srcStride:][:cols], src[(i+3)*srcStride:][:cols]
		for j := range a {
			to := dst[j*dstStride+i:][:4]
			to[0], to[1], to[2], to[3] = a[j], b[j], c[j], d[j]
		}
	}
	for ; i < rows; i++ {
		for j, v := range src[i*srcStride:][:cols] {
			dst[j*dstStride+i] = v
		}
	}
}
