package kernel

import (
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// Ahead is two buffers, each as long as dst, that a kernel prefetches as it goes, since its
// arithmetic leaves memory idle. They need not exist, but prefetching unmapped memory is slow.
type Ahead struct{ First, Second *byte }

// The bounds below are in units in the last place (ULP) of the exact result,
// and are tested at every level on a sample that spans all float32s. Special
// values follow the formula, so Silu, Gelu and GeluTanh of -Inf are NaN.

// Rsqrt sets dst to 1/√x, within 1.5 ULP.
func Rsqrt(dst, x []float32, a Ahead) { active.rsqrt(dst, sameLen(dst, x), a.First, a.Second) }

// Exp sets dst to eˣ, within 1.5 ULP.
func Exp(dst, x []float32, a Ahead) { active.exp(dst, sameLen(dst, x), a.First, a.Second) }

// Log sets dst to the natural logarithm of x, within 1.5 ULP.
func Log(dst, x []float32, a Ahead) { active.log(dst, sameLen(dst, x), a.First, a.Second) }

// Log1p sets dst to the natural logarithm of 1 + x, within 1.5 ULP.
func Log1p(dst, x []float32, a Ahead) { active.log1p(dst, sameLen(dst, x), a.First, a.Second) }

// Tanh sets dst to tanh x, within 3 ULP.
func Tanh(dst, x []float32, a Ahead) { active.tanh(dst, sameLen(dst, x), a.First, a.Second) }

// Sigmoid sets dst to 1/(1 + e⁻ˣ), within 3 ULP.
func Sigmoid(dst, x []float32, a Ahead) { active.sigmoid(dst, sameLen(dst, x), a.First, a.Second) }

// Erf sets dst to the error function of x, within 1.5 ULP.
func Erf(dst, x []float32, a Ahead) { active.erf(dst, sameLen(dst, x), a.First, a.Second) }

// Silu sets dst to x·sigmoid(x), within 4 ULP.
func Silu(dst, x []float32, a Ahead) { active.silu(dst, sameLen(dst, x), a.First, a.Second) }

// Gelu sets dst to x·Φ(x), where Φ is the normal distribution function,
// within 8 ULP.
func Gelu(dst, x []float32, a Ahead) { active.gelu(dst, sameLen(dst, x), a.First, a.Second) }

// GeluTanh sets dst to x/2·(1 + tanh(√(2/π)·(x + 0.044715x³))), within
// 6 ULP for x >= -1. Below that, as the result vanishes, the exponential
// magnifies the rounding of its argument to at most 256 ULP.
func GeluTanh(dst, x []float32, a Ahead) { active.geluTanh(dst, sameLen(dst, x), a.First, a.Second) }

// Sin sets dst to sin x, within 0.51 ULP.
func Sin(dst, x []float32) {
	fast := func(out []float32) { active.sin(out, sameLen(dst, x)) }
	exact := func(i int) float64 { return math.Sin(float64(x[i])) }
	withRepair(dst, fast, exact)
}

// Cos sets dst to cos x, within 0.51 ULP.
func Cos(dst, x []float32) {
	fast := func(out []float32) { active.cos(out, sameLen(dst, x)) }
	exact := func(i int) float64 { return math.Cos(float64(x[i])) }
	withRepair(dst, fast, exact)
}

// Pow sets dst to xʸ, within 0.51 ULP. Special cases are those of [math.Pow].
func Pow(dst, x, y []float32) {
	fast := func(out []float32) { active.pow(out, sameLen(dst, x), sameLen(dst, y)) }
	exact := func(i int) float64 { return math.Pow(float64(x[i]), float64(y[i])) }
	withRepair(dst, fast, exact)
}

// withRepair runs a fast kernel, which gives NaN where it gives up, and then computes those elements exactly.
// Dst may be an input, so it is written last.
func withRepair(dst []float32, fast func(out []float32), exact func(i int) float64) {
	memory, out := scratch.Of[float32](len(dst))
	defer memory.Release()
	fast(out)
	mayHaveNaN := math.IsNaN(float64(active.sum(out)))
	if mayHaveNaN {
		for i, v := range out {
			if math.IsNaN(float64(v)) {
				out[i] = float32(exact(i))
			}
		}
	}
	copy(dst, out)
}
