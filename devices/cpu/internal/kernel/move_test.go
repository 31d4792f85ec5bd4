package kernel_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

func TestMovesKeepBits(t *testing.T) {
	sameBits := func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) }
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for range 200 {
			rows, cols := c.IntN(c.Pick(20, 150)), c.IntN(c.Pick(20, 150))
			srcStride, dstStride := cols+c.IntN(3), max(rows, cols)+c.IntN(3)
			src := c.Poisoned(rows * srcStride)
			for i := range src {
				src[i] = math.Float32frombits(c.Uint32()) // Some are signalling NaNs.
			}
			copied, transposed := c.Poisoned(rows*dstStride), c.Poisoned(cols*dstStride)
			wantCopied, wantTransposed := slices.Clone(copied), slices.Clone(transposed)
			for i := range rows {
				for j, v := range src[i*srcStride:][:cols] {
					wantCopied[i*dstStride+j], wantTransposed[j*dstStride+i] = v, v
				}
			}
			kernel.Copy(copied, dstStride, src, srcStride, rows, cols)
			kernel.Transpose(transposed, dstStride, src, srcStride, rows, cols)
			copyIsRight := slices.EqualFunc(copied, wantCopied, sameBits)
			transposeIsRight := slices.EqualFunc(transposed, wantTransposed, sameBits)
			if !copyIsRight || !transposeIsRight {
				c.Fatalf("moving %d×%d from stride %d to %d went wrong", rows, cols, srcStride, dstStride)
			}
		}
	})
}

func BenchmarkTranspose(b *testing.B) {
	for _, n := range []int{64, 256, 1000, 1024} {
		dst, src := make([]float32, n*n), kerneltest.Random(n*n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			kerneltest.Measure(b, 4*n*n, "GB/s", func(workers.Threads) { kernel.Transpose(dst, n, src, n, n, n) })
		})
	}
}
