package gemm

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

// Layouts of an operand.
const (
	rowMajor = iota
	columnMajor
	scattered
	repeatedRow
)

func randomMatrix(c kerneltest.Case, rows, cols, layout int) Matrix[float32] {
	pad := c.Pick(0, 0, 3)
	strides := [][2]int{{cols + pad, 1}, {1, rows + pad}, {2*cols + pad, 2}, {0, 1}}[layout]
	size := 0
	if rows*cols > 0 {
		size = (rows-1)*strides[0] + (cols-1)*strides[1] + 1
	}
	return Matrix[float32]{Data: c.Normal(size), RowStride: strides[0], ColStride: strides[1]}
}

func dense(m Matrix[float32], rows, cols int) *mat.Dense {
	data := make([]float64, rows*cols)
	for i := range data {
		data[i] = float64(m.Data[i/cols*m.RowStride+i%cols*m.ColStride])
	}
	return mat.NewDense(rows, cols, data)
}

// multiply runs Multiply on a C with gaps between its rows, checks that it
// leaves them alone and ignores the thread count, and returns C without them.
func multiply(c kerneltest.Case, what any, a, b Matrix[float32], m, k, n int) (product []float32) {
	stride := n + c.Pick(0, 0, 2)
	padded := c.OnAnyThreads(what, func(t workers.Threads) []float32 {
		data := c.Poisoned(m * stride)
		Multiply(t, Matrix[float32]{Data: data, RowStride: stride, ColStride: 1}, a, b, m, k, n)
		return data
	})
	for i := range m {
		product = append(product, padded[i*stride:][:n]...)
		if slices.ContainsFunc(padded[i*stride+n:(i+1)*stride], kerneltest.Written) {
			c.Fatalf("%v: wrote past the end of row %d", what, i)
		}
	}
	return product
}

func check(c kerneltest.Case, m, k, n, aLayout, bLayout int) {
	a, b := randomMatrix(c, m, k, aLayout), randomMatrix(c, k, n, bLayout)
	want := make([]float64, m*n)
	if m*k*n > 0 {
		mat.NewDense(m, n, want).Mul(dense(a, m, k), dense(b, k, n))
	}
	what := fmt.Sprintf("%d×%d×%d in layouts %d and %d", m, k, n, aLayout, bLayout)
	c.Near(what, multiply(c, what, a, b, m, k, n), want, 3e-6*math.Sqrt(float64(k)))

	sums := c.Normal(m * n)
	for i, v := range sums {
		want[i] += float64(v)
	}
	MultiplyAdd(workers.Serial, Matrix[float32]{Data: sums, RowStride: n, ColStride: 1}, a, b, m, k, n)
	c.Near("adding "+what, sums, want, 3e-6*math.Sqrt(float64(k)))
}

func TestSmallShapes(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		size := func() int { return c.IntN(c.Pick(3, 12, 40, 140)) }
		for range 400 {
			check(c, size(), size(), size(), c.IntN(4), c.IntN(4))
		}
	})
}

func TestShapesThatNeedBlocks(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, s := range [][3]int{
			{53, maxDepth + 9, 70}, {25, 33, 1100}, {301, 40, 65}, {7, 70, 4200}, {1100, 70, 3},
			{1, 1100, 130}, {130, 1100, 1}, {13, 150, 300}, {2, passDepth + 70, 9}, {9, passDepth + 3, 2},
			{17, maxDepth + 9, 2*swappedColumns + 7}, {70, 150, 290},
			{1, 3*passDepth + 1, 1}, {1, passDepth + 5, smallSide + 1},
		} {
			for layouts := range 4 {
				check(c, s[0], s[1], s[2], layouts/2, layouts%2)
			}
		}
		check(c, 25, passDepth+1, 9, columnMajor, scattered)
	})
}

func TestZeroTimesNaNIsNaN(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for range 60 {
			m, k, n := c.Pick(1, 5, 41), c.Pick(1, 17, 99), c.Pick(1, 5, 70)
			a, b := randomMatrix(c, m, k, c.IntN(repeatedRow)), randomMatrix(c, k, n, c.IntN(repeatedRow))
			clear(a.Data)
			column, want := c.IntN(n), make([]float64, m*n)
			b.from(c.IntN(k), column).Data[0] = []float32{float32(math.NaN()), float32(math.Inf(1))}[c.IntN(2)]
			for i := range m {
				want[i*n+column] = math.NaN()
			}
			c.Near([]int{m, k, n}, multiply(c, "NaN", a, b, m, k, n), want, 0)
		}
	})
}

func TestBatchEqualsMultiply(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, s := range [][4]int{{0, 3, 3, 3}, {3, 2, 0, 2}, {3, 0, 2, 2}, {602, 3, 4, 5}, {6, 130, 120, 125}} {
			checkBatch(c, s[0], s[1], s[2], s[3])
		}
		size := func() int { return 1 + c.IntN(c.Pick(2, 9, 70)) }
		for range 150 {
			checkBatch(c, 2*c.Pick(1, 3, 8), size(), size(), size())
		}
	})
}

// checkBatch has two runs of products, which share their right factors.
func checkBatch(c kerneltest.Case, count, m, k, n int) {
	series := func(rows, cols int) func(i int) Matrix[float32] {
		all := Matrix[float32]{Data: c.Normal(count * rows * cols), RowStride: cols, ColStride: 1}
		if c.IntN(2) == 0 {
			all.RowStride, all.ColStride = 1, rows
		}
		return func(i int) Matrix[float32] {
			return Matrix[float32]{Data: all.Data[i*rows*cols:], RowStride: all.RowStride, ColStride: all.ColStride}
		}
	}
	a, b, what := series(m, k), series(k, n), []int{count, m, k, n}
	runs := Runs{Count: count, Length: count / 2, Steps: kernel.Steps{C: m * n, A: m * k, B: k * n}}
	operands := func(products []float32, i int) (_, _, _ Matrix[float32]) {
		return Matrix[float32]{Data: products[i*m*n:], RowStride: n, ColStride: 1}, a(i), b(i % runs.Length)
	}
	want := make([]float32, count*m*n)
	for i := range count {
		product, left, right := operands(want, i)
		Multiply(workers.Serial, product, left, right, m, k, n)
	}
	c.Same(what, c.OnAnyThreads(what, func(t workers.Threads) []float32 {
		got := c.Poisoned(count * m * n)
		Batch(t, runs, func(i int) (_, _, _ Matrix[float32]) { return operands(got, i) }, m, k, n)
		return got
	}), want)
}

// BenchmarkMultiply names each case by which operands are transposed, and m×k×n.
func BenchmarkMultiply(b *testing.B) {
	operand := func(rows, cols int, form byte) Matrix[float32] {
		if form == 'T' {
			return Matrix[float32]{Data: kerneltest.Random(rows * cols), RowStride: 1, ColStride: rows}
		}
		return Matrix[float32]{Data: kerneltest.Random(rows * cols), RowStride: cols, ColStride: 1}
	}
	for _, s := range [][3]int{
		{1024, 1024, 1024}, {1000, 1111, 900}, {2048, 2048, 2048},
		{1024, 256, 256}, {1024, 256, 1024}, {1024, 1024, 256}, {256, 1024, 1024}, {256, 1024, 256},
		{512, 256, 64}, {512, 64, 256}, {256, 512, 64}, {64, 64, 64}, {16, 16, 16},
		{1, 4096, 4096}, {8, 4096, 4096}, {7, 4000, 4100}, {16, 4096, 4096}, {32, 4096, 4096}, {4096, 4096, 1},
	} {
		for _, forms := range []string{"NN", "NT", "TN"} {
			m, k, n := s[0], s[1], s[2]
			b.Run(fmt.Sprintf("%s/%dx%dx%d", forms, m, k, n), func(b *testing.B) {
				c, x, y := operand(m, n, 'N'), operand(m, k, forms[0]), operand(k, n, forms[1])
				kerneltest.Measure(b, 2*m*k*n, "GFLOP/s", func(t workers.Threads) { Multiply(t, c, x, y, m, k, n) })
			})
		}
	}
}
