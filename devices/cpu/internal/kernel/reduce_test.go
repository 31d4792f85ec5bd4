package kernel_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

func TestReductions(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, n := range append(lengths, 5001) {
			for _, planted := range []float32{0.25, 9, -9, inf, -inf, nan} {
				x, y := c.Normal(n), c.Normal(n)
				if n > 0 {
					x[c.Pick(0, n-1, c.IntN(n))] = planted
				}
				var sum, dot, squares, powers float64
				greatest, least := -inf, inf
				wantPowers, gotPowers := make([]float64, n), c.Poisoned(n)
				for i, v := range kerneltest.Float64s(x) {
					wantPowers[i] = math.Exp(v - 2)
					sum, dot, squares, powers = sum+v, dot+v*float64(y[i]), squares+(v-3)*(v-3), powers+wantPowers[i]
					greatest, least = max(greatest, x[i]), min(least, x[i])
				}
				c.Near(n, []float32{kernel.Sum(x), kernel.Dot(x, y), kernel.SumSquares(x, 3),
					kernel.ExpSum(gotPowers, x, 2)},
					[]float64{sum, dot, squares, powers}, 1e-5)
				c.Near(n, gotPowers, wantPowers, 1e-6)
				c.Same(n, []float32{kernel.MaxOf(x), kernel.MinOf(x)}, []float32{greatest, least})
			}
			if n > 0 { // The lanes beyond a tail must not count as zeros.
				c.Same(n, []float32{kernel.MaxOf(slices.Repeat([]float32{-2}, n)),
					kernel.MinOf(slices.Repeat([]float32{2}, n))},
					[]float32{-2, 2})
			}
		}
	})
}

func TestRowFolds(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, cols := range []int{1, 3, 8, 17, 64, 255, 300} {
			rows := 1 + c.IntN(70)
			x := c.Normal(rows * cols)
			x[c.IntN(len(x))], x[c.IntN(len(x))] = nan, -inf
			sums, greatest, least := make([]float64, rows), make([]float32, rows), make([]float32, rows)
			for i := range rows {
				row := x[i*cols:][:cols]
				greatest[i], least[i] = slices.Max(row), slices.Min(row)
				for _, v := range row {
					sums[i] += float64(v)
				}
			}
			folded := func(fold func(dst, x []float32, cols int)) []float32 {
				dst := c.Poisoned(rows)
				fold(dst, x, cols)
				return dst
			}
			c.Near(cols, folded(kernel.SumOfRows), sums, 1e-5)
			c.Same(cols, folded(kernel.MaxOfRows), greatest)
			c.Same(cols, folded(kernel.MinOfRows), least)
		}
	})
}

func TestEqualRowsHaveEqualSums(t *testing.T) {
	const rows = 21
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for cols := 1; cols < 300; cols += 7 {
			sums := c.Poisoned(rows)
			kernel.SumOfRows(sums, slices.Repeat(c.Normal(cols), rows), cols)
			c.Same(cols, sums, slices.Repeat(sums[:1], rows))
		}
	})
}

func TestFoldsOfDoubles(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for n := 1; n < 150; n++ {
			x, sum, product := make([]float64, n), 0.0, 1.0
			for i := range x {
				x[i] = -math.Ldexp(1, c.IntN(7)-3) // Sums and products of these are exact.
				sum, product = sum+x[i], product*x[i]
			}
			got := []float64{
				kernel.SumOfDoubles(x), kernel.ProductOfDoubles(x), kernel.MaxOfDoubles(x), kernel.MinOfDoubles(x),
			}
			if want := []float64{sum, product, slices.Max(x), slices.Min(x)}; !slices.Equal(got, want) {
				c.Fatalf("the folds of %d elements are %v, want %v", n, got, want)
			}
		}
	})
}

func TestLongSumStaysAccurate(t *testing.T) {
	x := slices.Repeat([]float32{0.1}, 1<<23)
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		c.Near("Sum", []float32{kernel.Sum(x)}, []float64{float64(x[0]) * float64(len(x))}, 2e-6)
	})
}

func BenchmarkReductions(b *testing.B) {
	x := kerneltest.Random(1 << 16)
	for name, reduce := range map[string]func([]float32) float32{"Sum": kernel.Sum, "MaxOf": kernel.MaxOf} {
		b.Run(name, func(b *testing.B) {
			kerneltest.Measure(b, 4*len(x), "GB/s", func(workers.Threads) { reduce(x) })
		})
	}
}
