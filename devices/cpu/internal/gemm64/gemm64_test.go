package gemm64

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

func TestProducts(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for range 30 {
			testProduct(c, kernel.DotsFloat64, math.NaN())
			testProduct(c, kernel.DotsInt64, 1<<40)
		}
	})
}

// testProduct uses whole numbers, so that sums are exact. Poison follows each operand.
func testProduct[T int64 | float64](c kerneltest.Case, dots func(*kernel.Block[T]), poison T) {
	size := func(limit int) int { return 1 + c.IntN(c.Pick(5, 20, limit)) }
	p := Product[T]{size(2), size(2 * side), size(3 * depth), size(2 * side), dots}
	operand := func(n int) []T {
		x := slices.Repeat([]T{poison}, n+16)[:n]
		for i := range x {
			x[i] = T(c.IntN(200) - 100)
		}
		return x
	}
	a, b, got := operand(p.Count*p.M*p.K), operand(p.Count*p.N*p.K), operand(p.Count*p.M*p.N)
	p.Run(workers.Serial, got, a, b)
	for at, sum := range got {
		var want T
		for l := range p.K {
			want += a[at/p.N*p.K+l] * b[(at/(p.M*p.N)*p.N+at%p.N)*p.K+l]
		}
		if sum != want {
			c.Fatalf("%+v: element %d is %v, want %v", p, at, sum, want)
		}
	}
}
