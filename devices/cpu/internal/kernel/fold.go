package kernel

import (
	"math"
	"slices"
)

// A foldFunc reduces rows of cols elements.
type foldFunc = func(dst, x []float32, cols int)

// longRow is the length from which a row is worth a call of its own, and needs a sum in blocks.
const longRow = 256

// SumOfRows sets each element of dst to the sum of a row of x. The rows adjoin, and have cols > 0 elements.
// Equal rows have equal sums, wherever they are.
func SumOfRows(dst, x []float32, cols int) { foldRows(dst, x, cols, active.sumOfRows, Sum) }

// MaxOfRows is [SumOfRows] for [MaxOf].
func MaxOfRows(dst, x []float32, cols int) { foldRows(dst, x, cols, active.maxOfRows, MaxOf) }

// MinOfRows is [SumOfRows] for [MinOf].
func MinOfRows(dst, x []float32, cols int) { foldRows(dst, x, cols, active.minOfRows, MinOf) }

func foldRows(dst, x []float32, cols int, together foldFunc, alone reduceFunc) {
	x = x[: len(dst)*cols : len(x)]
	if cols <= longRow {
		together(dst, x, cols)
		return
	}
	for i := range dst {
		dst[i] = alone(x[i*cols:][:cols])
	}
}

// SumOfDoubles returns the sum of x.
func SumOfDoubles(x []float64) float64 { return active.sumOfDoubles(x) }

// ProductOfDoubles returns the product of x.
func ProductOfDoubles(x []float64) float64 { return active.productOfDoubles(x) }

// MaxOfDoubles is [MaxOf] for float64s, of which there is at least one.
func MaxOfDoubles(x []float64) float64 { return active.maxOfDoubles(x) }

// MinOfDoubles is [MinOf] for float64s, of which there is at least one.
func MinOfDoubles(x []float64) float64 { return active.minOfDoubles(x) }

// MaxOfWords returns the greatest of some integers, read as unsigned, or 0 if there is none.
func MaxOfWords(x []int32) uint32 { return math.Float32bits(active.maxOfWords(asFloats(x))) }

func sumOfRowsPortable(dst, x []float32, cols int) {
	for row := range dst {
		dst[row] = sumOf(cols, func(i int) float32 { return x[row*cols+i] })
	}
}

func maxOfRowsPortable(dst, x []float32, cols int) {
	fillWith(dst, func(i int) float32 { return slices.Max(x[i*cols:][:cols]) })
}

func minOfRowsPortable(dst, x []float32, cols int) {
	fillWith(dst, func(i int) float32 { return slices.Min(x[i*cols:][:cols]) })
}

// sumOfDoublesPortable adds in a tree, so that it is as accurate as the sums of many lanes are.
func sumOfDoublesPortable(x []float64) (sum float64) {
	const leaf = 64
	if len(x) > leaf {
		return sumOfDoublesPortable(x[:len(x)/2]) + sumOfDoublesPortable(x[len(x)/2:])
	}
	for _, v := range x {
		sum += v
	}
	return sum
}

func productOfDoublesPortable(x []float64) float64 {
	product := 1.0
	for _, v := range x {
		product *= v
	}
	return product
}

func maxOfWordsPortable(x []float32) float32 {
	var greatest uint32
	for _, v := range x {
		greatest = max(greatest, math.Float32bits(v))
	}
	return math.Float32frombits(greatest)
}
