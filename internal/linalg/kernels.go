package linalg

import "github.com/tlua/tlua/internal/workers"

// Kernels are the inner loops, which BLAS is to LAPACK. No size is zero. A block is a slice whose rows are stride
// apart, and its callers have checked its bounds.
type Kernels struct {
	// Multiply computes a matrix product.
	Multiply func(t workers.Threads, p Product)
	// Dots sets dst[i] to the dot product of x with row i of a block.
	Dots func(dst, x, block []float64, stride int)
	// AddRows adds to y the sum of the rows of a block, each times its weight, and all times scale.
	AddRows func(y, weights, block []float64, stride int, scale float64)
	// Divide divides each element of x. It does not multiply by a reciprocal, which is inexact and could overflow.
	Divide func(x []float64, divisor float64)
	// Widen and Narrow convert as many elements as dst has.
	Widen  func(dst []float64, src []float32)
	Narrow func(dst []float32, src []float64)
	// Transpose sets dst[j*dstStride+i] to src[i*srcStride+j].
	Transpose func(dst []float64, dstStride int, src []float64, srcStride, rows, cols int)
	// Eliminate is a step of Gaussian elimination on a block of at least two rows and columns. It takes from each
	// other row the multiple of the first that clears its first element, and leaves the multiplier there.
	// It returns the first of those rows whose second element is now the largest by magnitude.
	//
	//	2 1        2    1
	//	1 1   →    0.5  0.5     and 2
	//	2 4        1    3
	Eliminate func(block []float64, stride, rows, cols int) (nextPivot int)
	// Rotate applies Givens rotations, given as cosines and sines in turn: the first to rows 0 and 1, the second to
	// rows 1 and 2, and so on. The rows are contiguous, and their width is a multiple of 8.
	Rotate func(rotations, rows []float64, width int)
}

// A Product is C = A·B, or with Subtract C -= A·B. A has Terms columns.
type Product struct {
	C        Matrix
	A, B     Factor
	Terms    int
	Subtract bool
}

// A Factor of a product has its element (i, j) at Data[i*RowStride + j*ColStride].
type Factor struct {
	Data                 []float64
	RowStride, ColStride int
}

func (a Matrix) factor() Factor           { return Factor{a.Data, a.Stride, 1} }
func (a Matrix) transposedFactor() Factor { return Factor{a.Data, 1, a.Stride} }

// Portable returns the kernels in plain Go.
func Portable() *Kernels {
	return &Kernels{
		Multiply:  multiplyPortable,
		Dots:      dotsPortable,
		AddRows:   addRowsPortable,
		Divide:    dividePortable,
		Widen:     convertPortable[float64, float32],
		Narrow:    convertPortable[float32, float64],
		Transpose: transposePortable,
		Eliminate: eliminatePortable,
		Rotate:    rotatePortable,
	}
}

func multiplyPortable(t workers.Threads, p Product) {
	t.For(p.C.Rows, func(i int) { p.computeRow(i) })
}

func (p Product) computeRow(i int) {
	row, sign := p.C.Row(i), -1.0
	if !p.Subtract {
		clear(row)
		sign = 1
	}
	for l := range p.Terms {
		weight, ofB := sign*p.A.Data[i*p.A.RowStride+l*p.A.ColStride], p.B.Data[l*p.B.RowStride:]
		for j := range row {
			row[j] += weight * ofB[j*p.B.ColStride]
		}
	}
}

func dotsPortable(dst, x, block []float64, stride int) {
	for i := range dst {
		dst[i] = dotPortable(x, block[i*stride:])
	}
}

// dotPortable adds a long product by halves, so that its error barely grows with the length.
func dotPortable(x, y []float64) float64 {
	const long = 128
	if half := len(x) / 2; len(x) > long {
		return dotPortable(x[:half], y) + dotPortable(x[half:], y[half:])
	}
	return shortDot(x, y)
}

func shortDot(x, y []float64) (sum float64) {
	for j, element := range y[:len(x)] {
		sum += x[j] * element
	}
	return sum
}

func addRowsPortable(y, weights, block []float64, stride int, scale float64) {
	for i, weight := range weights {
		weight *= scale
		for j, element := range block[i*stride:][:len(y)] {
			y[j] += weight * element
		}
	}
}

func dividePortable(x []float64, divisor float64) {
	for i := range x {
		x[i] /= divisor
	}
}

func convertPortable[To, From float32 | float64](dst []To, src []From) {
	for i, x := range src[:len(dst)] {
		dst[i] = To(x)
	}
}

func transposePortable(dst []float64, dstStride int, src []float64, srcStride, rows, cols int) {
	for i := range rows {
		for j, element := range src[i*srcStride:][:cols] {
			dst[j*dstStride+i] = element
		}
	}
}

func eliminatePortable(block []float64, stride, rows, cols int) (nextPivot int) {
	pivotRow := block[:cols]
	var most uint64
	nextPivot = 1
	for i := 1; i < rows; i++ {
		row := block[i*stride:][:cols]
		multiplier := row[0] / pivotRow[0]
		row[0] = multiplier
		for j := 1; j < cols; j++ {
			row[j] -= multiplier * pivotRow[j]
		}
		if size := magnitudeBits(row[1]); size > most {
			nextPivot, most = i, size
		}
	}
	return nextPivot
}

func rotatePortable(rotations, rows []float64, width int) {
	for i := range len(rotations) / 2 {
		r := rotation{rotations[2*i], rotations[2*i+1]}
		upper, lower := rows[i*width:][:width], rows[(i+1)*width:][:width]
		for j := range upper {
			upper[j], lower[j] = r.apply(upper[j], lower[j])
		}
	}
}
