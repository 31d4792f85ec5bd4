package fused

import (
	"math"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

func TestArgExtremeFindsTheFirst(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for range 200 {
			n, largest := 1+c.IntN(c.Pick(5, 100, 1500)), c.IntN(2) == 0
			x, first := c.Normal(2*n), c.IntN(n)
			winner := []float32{9, infinity, float32(math.NaN())}[c.IntN(3)]
			if !largest {
				winner = -winner
			}
			x[n+first], x[n+first+c.IntN(n-first)] = winner, winner
			got := make([]int32, 2)
			ArgExtreme(workers.Serial, got, x, 2, n, largest)
			if int(got[1]) != first {
				c.Fatalf("found %v at %d of %d, want %d", winner, got[1], n, first)
			}
		}
	})
}
