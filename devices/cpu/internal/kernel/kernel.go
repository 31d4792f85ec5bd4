// Package kernel holds the single-threaded loops of the CPU device.
//
// Each kernel exists at several levels: in AVX-512, AVX2 and NEON assembly, all
// generated from one description in _asm, and in portable Go, which NEON uses
// for the few that it lacks. The best level that the processor has is used,
// unless the environment variable TLUA_SIMD caps it. Levels may round differently.
//
// An elementwise kernel writes len(dst) elements and panics if an input has
// fewer. Its dst may be one of its inputs, but must not overlap them otherwise.
// An element's result does not depend on where in the slice it is.
package kernel

//go:generate go run -C _asm . -dir ..

import (
	"fmt"
	"os"
	"slices"
)

type (
	unaryFunc   = func(dst, x []float32)
	binaryFunc  = func(dst, x, y []float32)
	ternaryFunc = func(dst, x, y, z []float32)
	reduceFunc  = func(x []float32) float32
	widenFunc   = func(dst []float32, x []uint16)
	narrowFunc  = func(dst []uint16, x []float32)
	moveFunc    = func(dst []float32, dstStride int, src []float32, srcStride, rows, cols int)
	// A prefetchingFunc is a unaryFunc that also prefetches the two buffers of an [Ahead].
	prefetchingFunc = func(dst, x []float32, first, second *byte)
)

// A level implements every kernel for one instruction set. Its functions trust
// their arguments; the exported wrappers check them.
type level struct {
	name  string
	lanes int // float32s in a vector

	add, sub, mul, div, max, min, eq, ne, lt, le binaryFunc
	neg, abs, sqrt, floor, ceil, round, relu     unaryFunc
	rsqrt, exp, log, log1p, tanh, sigmoid, erf   prefetchingFunc
	silu, gelu, geluTanh                         prefetchingFunc
	choose, mulAdd                               ternaryFunc
	fill                                         func(dst []float32, v float32)

	typed map[typedKey]*Typed // nil at the portable level

	// These may give NaN for an argument that they cannot handle.
	sin, cos unaryFunc
	pow      binaryFunc

	sum, maxOf, minOf reduceFunc
	maxOfWords        reduceFunc // compares the bits, as unsigned integers
	dot               func(x, y []float32) float32
	sumSquares        func(x []float32, center float32) float32
	expSum            func(dst, x []float32, shift float32) float32

	affine                               func(dst, x []float32, shift, factor, offset float32)
	normalize, normalizeStreamed         func(dst, x, scale []float32, mean, factor float32)
	normalizeBias, normalizeBiasStreamed func(dst, x, scale, bias []float32, mean, factor float32)
	normGrad                             func(dst, grad, unit []float32, mean, projection, factor float32)

	divideWords func(dst, x []float32, multiplier, shift, mask, factor float32)

	softmaxStep  func(peak, total, rescale, scores []float32, stride, rows int)
	softmaxGrad  func(lse, delta, scores, grads []float32, stride, rows int, scale float32)
	scaleColumns func(factors, block []float32, stride, rows int)

	// These take whole vectors only.
	widenBF16, widenF16   widenFunc
	narrowBF16, narrowF16 narrowFunc
	widenBool             func(dst []float32, x []bool)
	narrowBool            func(dst []bool, x []float32)

	transpose1, transpose2, transpose4, transpose8 transposeFunc // by the size of an element
	shuffle1, shuffle2, shuffle4                   shuffleFunc   // likewise, and nil at the portable level

	addWidened, drainTotals         func(totals []float64, x []float32)
	runningSums, runningProducts    runningFunc // nil at the portable level
	sumOfRows, maxOfRows, minOfRows foldFunc

	sumOfDoubles, productOfDoubles, maxOfDoubles, minOfDoubles func(x []float64) float64

	fftRadix4   func(dst, src, factors []float32, groups, run, stride int)
	fftAnyRadix func(dst, src, factors []float32, groups, run, stride, radix int)
	fftMirror   func(dst, src, last, factors []float32, count int)

	copyRows moveFunc
	prefetch func(x []byte)
	stream   unaryFunc
	fence    func()

	f32 products[float32]
	f64 products[float64]
	i32 products[int32]

	// These are empty at the portable level.
	tapsF32       tapKernels[float32]
	tapsF64       tapKernels[float64]
	gatherWindows gatherFunc

	// These are nil at a level that cannot widen a B in registers.
	bf16, f16 *halfProducts

	quantized quantizedKernels

	// These are explained by [linalg.Kernels], which has their portable twins. Any may be nil.
	dotsF64      func(dst, x, block []float64, stride int)
	addRowsF64   func(y, weights, block []float64, stride int, scale float64)
	divideF64    func(x []float64, divisor float64)
	eliminateF64 func(block []float64, stride, rows, cols int) int
	rotateF64    func(rotations, rows []float64, width int)
}

var (
	supported = append(simdLevels(), &portable) // best first

	active, errEnvironment = capped(os.Getenv("TLUA_SIMD"))
)

// capped returns the best supported level that is no better than the named one.
func capped(name string) (*level, error) {
	ranking := []string{"", "avx512", "avx2", "neon", "portable"}
	rank := slices.Index(ranking, name)
	if rank < 0 {
		return supported[0], fmt.Errorf("TLUA_SIMD is %q, want avx512, avx2, neon or portable", name)
	}
	allowed := func(l *level) bool { return slices.Contains(ranking[rank:], l.name) }
	return supported[slices.IndexFunc(supported, allowed)], nil
}

// Level names the level in use. If TLUA_SIMD names no level, that is the best
// one and the error says so.
func Level() (string, error) { return active.name, errEnvironment }

// Levels names the levels that this processor can run, best first.
func Levels() []string {
	names := make([]string, len(supported))
	for i, l := range supported {
		names[i] = l.name
	}
	return names
}

// Use switches to one of Levels until restore is called. It is for tests: no
// kernel may be running.
func Use(name string) (restore func()) {
	previous := active
	active = supported[slices.Index(Levels(), name)]
	return func() { active = previous }
}

// sameLen returns as much of x as dst has elements, and panics if x is shorter.
func sameLen[D, X any](dst []D, x []X) []X { return x[:len(dst):len(x)] }

// checkBlock panics unless data holds a strided block that is not empty.
func checkBlock[T any](data []T, rows, rowStride, cols, colStride int) {
	_ = data[0]
	_ = data[(rows-1)*rowStride]
	_ = data[(cols-1)*colStride]
	_ = data[(rows-1)*rowStride+(cols-1)*colStride]
}

// CeilDiv is a / b rounded up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }
