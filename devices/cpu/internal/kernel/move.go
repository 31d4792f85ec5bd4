package kernel

// Copy sets dst[i*dstStride+j] to src[i*srcStride+j] for i < rows and
// j < cols. It only moves bits. The two blocks must not overlap.
func Copy(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkBlock(src, rows, srcStride, cols, 1)
	checkBlock(dst, rows, dstStride, cols, 1)
	active.copyRows(dst, dstStride, src, srcStride, rows, cols)
}

// Transpose sets dst[j*dstStride+i] to src[i*srcStride+j] for i < rows and
// j < cols. It only moves bits. The two blocks must not overlap.
func Transpose(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkBlock(src, rows, srcStride, cols, 1)
	checkBlock(dst, cols, dstStride, rows, 1)
	lanes := active.lanes
	if rows < lanes || cols < lanes {
		portable.transpose(dst, dstStride, src, srcStride, rows, cols)
		return
	}
	const tile = 64 // The source and destination of a tile fit in the L1 cache.
	for i := 0; i < rows; {
		i0, height := wholeVectors(i, rows, tile, lanes)
		for j := 0; j < cols; {
			j0, width := wholeVectors(j, cols, tile, lanes)
			active.transpose(dst[j0*dstStride+i0:], dstStride, src[i0*srcStride+j0:], srcStride, height, width)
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
