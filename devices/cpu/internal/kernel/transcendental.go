package kernel

// The bounds below are in units in the last place (ULP) of the exact result,
// and are tested at every level on a sample that spans all float32s. Special
// values follow the formula, so Silu, Gelu and GeluTanh of -Inf are NaN.

// Rsqrt sets dst to 1/√x, within 1.5 ULP.
func Rsqrt(dst, x []float32) { active.rsqrt(dst, like(dst, x)) }

// Exp sets dst to eˣ, within 1.5 ULP.
func Exp(dst, x []float32) { active.exp(dst, like(dst, x)) }

// Log sets dst to the natural logarithm of x, within 1.5 ULP.
func Log(dst, x []float32) { active.log(dst, like(dst, x)) }

// Tanh sets dst to tanh x, within 3 ULP.
func Tanh(dst, x []float32) { active.tanh(dst, like(dst, x)) }

// Sigmoid sets dst to 1/(1 + e⁻ˣ), within 3 ULP.
func Sigmoid(dst, x []float32) { active.sigmoid(dst, like(dst, x)) }

// Erf sets dst to the error function of x, within 1.5 ULP.
func Erf(dst, x []float32) { active.erf(dst, like(dst, x)) }

// Silu sets dst to x·sigmoid(x), within 4 ULP.
func Silu(dst, x []float32) { active.silu(dst, like(dst, x)) }

// Gelu sets dst to x·Φ(x), where Φ is the normal distribution function,
// within 8 ULP.
func Gelu(dst, x []float32) { active.gelu(dst, like(dst, x)) }

// GeluTanh sets dst to x/2·(1 + tanh(√(2/π)·(x + 0.044715x³))), within
// 6 ULP for x >= -1. Below that, as the result vanishes, the exponential
// magnifies the rounding of its argument to at most 256 ULP.
func GeluTanh(dst, x []float32) { active.geluTanh(dst, like(dst, x)) }
