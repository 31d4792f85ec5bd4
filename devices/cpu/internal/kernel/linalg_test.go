package kernel_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/linalg"
)

// Each kernel works in the middle of some memory, all of which must end up as its portable twin leaves it.
func TestLinalgKernelsAgreeWithTheirTwins(t *testing.T) {
	const part = 1024
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for range 100 {
			rows, cols := 2+c.IntN(9), 2+c.IntN(c.Pick(8, 80))
			stride, width := cols+c.IntN(3), 8*(1+c.IntN(10))
			start := kerneltest.Float64s(c.Normal(3 * part))
			for name, run := range map[string]func(k *linalg.Kernels, x, y, block []float64){
				"Dots": func(k *linalg.Kernels, x, y, block []float64) { k.Dots(y[:rows], x[:cols], block, stride) },
				"AddRows": func(k *linalg.Kernels, x, y, block []float64) {
					k.AddRows(y[:cols], x[:rows], block, stride, -2)
				},
				"Divide": func(k *linalg.Kernels, x, _, _ []float64) { k.Divide(x[:cols], 3) },
				"Rotate": func(k *linalg.Kernels, x, _, block []float64) {
					k.Rotate(x[:2*rows-2], block[:rows*width], width)
				},
				"Eliminate": func(k *linalg.Kernels, _, y, block []float64) {
					y[0] = float64(k.Eliminate(block, stride, rows, cols))
				},
			} {
				got, want := slices.Clone(start), slices.Clone(start)
				run(kernel.Linalg(), got[9:], got[part+5:], got[2*part+3:])
				run(linalg.Portable(), want[9:], want[part+5:], want[2*part+3:])
				isNear := func(x, y float64) bool { return math.Abs(x-y) <= 1e-12*(1+math.Abs(y)) }
				if !slices.EqualFunc(got, want, isNear) {
					c.Fatalf("%s differs on %d×%d", name, rows, cols)
				}
			}
		}
	})
}
