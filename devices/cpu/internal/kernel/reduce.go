package kernel

// sumBlock is the most terms that are added in float32. The sums of blocks
// are added in float64, so the error does not grow with the length.
const sumBlock = 2048

func blockedSum(n int, sum func(lo, hi int) float32) float32 {
	var total float64
	for lo := 0; lo < n; lo += sumBlock {
		total += float64(sum(lo, min(lo+sumBlock, n)))
	}
	return float32(total)
}

// Sum returns the sum of x.
func Sum(x []float32) float32 {
	return blockedSum(len(x), func(lo, hi int) float32 { return active.sum(x[lo:hi]) })
}

// Dot returns the sum of x*y.
func Dot(x, y []float32) float32 {
	y = sameLen(x, y)
	return blockedSum(len(x), func(lo, hi int) float32 { return active.dot(x[lo:hi], y[lo:hi]) })
}

// SumSquares returns the sum of (x - center)².
func SumSquares(x []float32, center float32) float32 {
	return blockedSum(len(x), func(lo, hi int) float32 { return active.sumSquares(x[lo:hi], center) })
}

// ExpSum sets dst to Exp(x - shift) and returns the sum of dst.
func ExpSum(dst, x []float32, shift float32) float32 {
	x = sameLen(dst, x)
	return blockedSum(len(x), func(lo, hi int) float32 { return active.expSum(dst[lo:hi], x[lo:hi], shift) })
}

// MaxOf returns the greatest element: NaN if any is NaN, -Inf if there is none.
func MaxOf(x []float32) float32 { return active.maxOf(x) }

// MinOf returns the least element: NaN if any is NaN, +Inf if there is none.
func MinOf(x []float32) float32 { return active.minOf(x) }
