package gemm

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

// eachShape visits shapes that take every method, with contiguous rows or columns in each operand.
func eachShape(c kerneltest.Case, visit func(m, k, n, aLayout, bLayout int)) {
	size := func() int { return 1 + c.IntN(c.Pick(3, 12, 40, 90)) }
	for range 100 {
		visit(size(), size(), size(), c.IntN(2), c.IntN(2))
	}
	for _, s := range [][3]int{{bandRows + 5, maxDepth + 9, 11}, {3, dotDepth + 7, 70}, {70, dotDepth + 7, 3},
		{13, 50, 300}, {20, 2*maxDepth + 9, 131}, {2, passDepth + 9, 3}} {
		for layouts := range 4 {
			visit(s[0], s[1], s[2], layouts/2, layouts%2)
		}
	}
}

func TestWideTypes(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		eachShape(c, func(m, k, n, aLayout, bLayout int) {
			checkExactly(c, m, k, n, aLayout, bLayout, math.NaN(), []float64{0, 0, math.Inf(1), math.NaN()}[c.IntN(4)])
			checkExactly[int32](c, m, k, n, aLayout, bLayout, 1<<20, math.MaxInt32)
			checkExactly[int64](c, m, k, n, aLayout, bLayout, 1<<40, math.MaxInt64)
		})
	})
}

// checkExactly uses whole numbers whose sums are exact, but not in float32. Poison surrounds each matrix.
func checkExactly[T kernel.Element](c kerneltest.Case, m, k, n, aLayout, bLayout int, poison, special T) {
	const guard = 32
	matrix := func(rows, cols, layout int) (Matrix[T], []T) {
		all := slices.Repeat([]T{poison}, (rows+1)*(cols+1)+3*guard)
		x := Matrix[T]{Data: all[guard+c.IntN(guard):], RowStride: cols + 1, ColStride: 1}
		if layout == columnMajor {
			x.RowStride, x.ColStride = 1, rows+1
		}
		for i := range rows * cols {
			x.Data[i/cols*x.RowStride+i%cols*x.ColStride] = T(c.IntN(1<<16) - 1<<15)
		}
		return x, all
	}
	a, _ := matrix(m, k, aLayout)
	b, _ := matrix(k, n, bLayout)
	sums, got := matrix(m, n, rowMajor)
	b.from(c.IntN(k), c.IntN(n)).Data[0] = special

	want, adds := slices.Clone(got), c.IntN(2) == 0
	for at := range m * n {
		i, j := at/n, at%n
		sum := &want[len(got)-len(sums.Data)+i*sums.RowStride+j]
		if !adds {
			*sum = 0
		}
		for l := range k {
			*sum += a.Data[i*a.RowStride+l*a.ColStride] * b.Data[l*b.RowStride+j*b.ColStride]
		}
	}
	dispatch(workers.Serial, &product[T]{sums, a, b, m, k, n, adds})
	if !slices.EqualFunc(got, want, func(x, y T) bool {
		return x == y || math.IsNaN(float64(x)) && math.IsNaN(float64(y))
	}) {
		c.Fatalf("%d×%d×%d of %T in layouts %d and %d is wrong", m, k, n, poison, aLayout, bLayout)
	}
}

func TestNarrowOperandsEqualWidenedOnes(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		// operand returns the same values twice, the second time most often as 16-bit floats.
		operand := func(rows, cols, layout int) (wide, narrow Matrix[float32]) {
			wide = randomMatrix(c, rows, cols, layout)
			wide.Data[c.IntN(len(wide.Data))] = []float32{0, 0, float32(math.Inf(-1)), float32(math.NaN())}[c.IntN(4)]
			if c.IntN(4) == 0 {
				return wide, wide
			}
			narrow = Matrix[float32]{nil, wide.RowStride, wide.ColStride, make([]uint16, len(wide.Data)), kernel.BF16}
			if c.IntN(2) == 0 {
				kernel.NarrowBF16(narrow.Halves, wide.Data)
			} else {
				narrow.Half = kernel.F16
				kernel.NarrowF16(narrow.Halves, wide.Data)
			}
			kernel.WidenHalves(narrow.Half, wide.Data, narrow.Halves)
			return wide, narrow
		}
		compare := func(m, k, n, aLayout, bLayout int) {
			a, narrowA := operand(m, k, aLayout)
			b, narrowB := operand(k, n, bLayout)
			what := []int{m, k, n, aLayout, bLayout}
			c.Same(what, multiply(c, what, narrowA, narrowB, m, k, n), multiply(c, what, a, b, m, k, n))
		}
		eachShape(c, compare)
		for i := range 8 * fewRows { // Few rows on whole vectors, which are widened in registers.
			compare(1+i%fewRows, 16*(5+c.IntN(80)), 16*(7+c.IntN(8)), rowMajor, i/fewRows%2)
		}
	})
}
