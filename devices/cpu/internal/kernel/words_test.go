package kernel_test

import (
	"math"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
)

func TestWordOps(t *testing.T) {
	ops := map[kernel.WordOp]func(x, y uint32) uint32{
		kernel.AddWords:         func(x, y uint32) uint32 { return x + y },
		kernel.SubWords:         func(x, y uint32) uint32 { return x - y },
		kernel.MulWords:         func(x, y uint32) uint32 { return x * y },
		kernel.AndWords:         func(x, y uint32) uint32 { return x & y },
		kernel.OrWords:          func(x, y uint32) uint32 { return x | y },
		kernel.XorWords:         func(x, y uint32) uint32 { return x ^ y },
		kernel.ShiftLeft:        func(x, y uint32) uint32 { return x << y },
		kernel.ShiftRight:       func(x, y uint32) uint32 { return x >> y },
		kernel.ShiftRightSigned: func(x, y uint32) uint32 { return uint32(int32(x) >> y) },
	}
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for o, want := range ops {
			for _, n := range lengths {
				got, x, y := c.Poisoned(n), c.Poisoned(n), c.Poisoned(n)
				for i := range n { // Half of y are small enough to shift by.
					x[i], y[i] = math.Float32frombits(c.Uint32()), math.Float32frombits(c.Uint32()>>c.Pick(0, 26))
				}
				o.Apply(got, x, y)
				for i := range n {
					a, b, result := math.Float32bits(x[i]), math.Float32bits(y[i]), math.Float32bits(got[i])
					if result != want(a, b) {
						c.Fatalf("op %d of %#x and %#x is %#x, want %#x", o, a, b, result, want(a, b))
					}
				}
			}
		}
	})
}
