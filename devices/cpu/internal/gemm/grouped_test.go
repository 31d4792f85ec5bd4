package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

func (m Matrix[T]) at(i, j int) float64 { return float64(m.from(i, j).Data[0]) }

func TestGroupedProducts(t *testing.T) {
	const first = 2 // Groups 0 and 1 are on another device.
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, s := range []struct{ tokens, repeat, count, k, n int }{
			{1, 1, 1, 1, 1}, {1, 4, 16, 70, 33}, {37, 2, 5, 19, 40}, {3 * pieceRows, 2, 2, 9, 5}, {150, 2, 3, 130, 140},
		} {
			rows := s.tokens * s.repeat
			a := Rows{randomMatrix(c, s.tokens, s.k, rowMajor), s.k, s.repeat}
			b := Rows{randomMatrix(c, rows, s.n, rowMajor), s.n, 1}
			stack := make([]Matrix[float32], s.count)
			for g := range stack {
				stack[g] = randomMatrix(c, s.k, s.n, c.IntN(scattered))
			}
			groupOf := make([]int32, rows)
			products, outer := make([]float64, rows*s.n), make([]float64, s.count*s.k*s.n)
			for row := range groupOf {
				groupOf[row] = int32(c.IntN(first + s.count + 1))
				g := int(groupOf[row]) - first
				for i := 0; i < s.k*s.n && g >= 0 && g < s.count; i++ {
					l, j := i/s.n, i%s.n
					products[row*s.n+j] += a.at(row/s.repeat, l) * stack[g].at(l, j)
					outer[g*s.k*s.n+i] += a.at(row/s.repeat, l) * b.at(row, j)
				}
			}
			groups := SortRows(groupOf, first, s.count)
			c.Near(s, c.OnAnyThreads(s, func(t workers.Threads) []float32 {
				got := c.Poisoned(len(products))
				clear(got)
				Grouped(t, got, a, func(g int) Matrix[float32] { return stack[g] }, groups, s.n)
				return got
			}), products, 3e-6*math.Sqrt(float64(s.k)))
			c.Near(s, c.OnAnyThreads(s, func(t workers.Threads) []float32 {
				got := c.Poisoned(len(outer))
				GroupedOuter(t, got, a, b, groups)
				return got
			}), outer, 3e-6*math.Sqrt(float64(rows)))
		}
	})
}

// BenchmarkGrouped sends each token to 4 of 32 experts, whose matrices are [out, in].
func BenchmarkGrouped(b *testing.B) {
	const experts, perToken, k, n = 32, 4, 1024, 512
	weights := kerneltest.Random(experts * k * n)
	halves := make([]uint16, len(weights))
	kernel.NarrowBF16(halves, weights)
	for _, tokens := range []int{1, 32, 1024} {
		groupOf := make([]int32, tokens*perToken)
		for i := range groupOf {
			groupOf[i] = rand.Int32N(experts)
		}
		x := Rows{Matrix[float32]{Data: kerneltest.Random(tokens * k), RowStride: k, ColStride: 1}, k, perToken}
		out := make([]float32, len(groupOf)*n)
		for _, dtype := range []string{"f32", "bf16"} {
			stack := Matrix[float32]{Data: weights, RowStride: 1, ColStride: k}
			if dtype == "bf16" {
				stack.Halves, stack.Half = halves, kernel.BF16
			}
			matrixOf := func(g int) Matrix[float32] { return stack.from(0, g*n) }
			b.Run(fmt.Sprintf("%s/%d_tokens", dtype, tokens), func(b *testing.B) {
				kerneltest.Measure(b, 2*len(groupOf)*k*n, "GFLOP/s", func(t workers.Threads) {
					Grouped(t, out, x, matrixOf, SortRows(groupOf, 0, experts), n)
				})
			})
		}
	}
}
