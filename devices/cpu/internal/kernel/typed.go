package kernel

import (
	"sync"
	"unsafe"
)

// A Typed is an elementwise SIMD kernel for one op and dtype. They cover the integers, bool and f64, conversions,
// random numbers, and the rarer functions of f32. Their portable twins are their callers': plain Go loops, or the
// reference kernels of package op.
//
// Functions of f32 are within 1 ULP, and those of f64 within 4 ULP but for the rounding of a steep argument.
// Everything else is exact.
type Typed struct {
	run   func(n int, dst, x, y, z *byte) (declined bool)
	step  int    // Run takes a positive multiple of this many elements.
	sizes [4]int // of an element of dst, x, y and z, or 0 if it is not used
	// Partial says that the kernel may decline some arguments, such as huge ones. A float result is then NaN, and
	// an integer one is wrong.
	Partial bool
}

type typedKey struct{ op, dtype string }

// FindTyped returns the kernel for an op on arguments of a dtype, or nil if the level in use has none. An op is
// a scalar function of package op, a conversion such as "to_i32", or one of these:
//
//	select                 y where the bool x is true, and z elsewhere
//	to_odd_f32             the float32 that rounds to a narrower float as x does
//	random_bits            the hash of op.Random, of the u64 counter x and the key y
//	random_uniform         op.Random's float32 for the word x
//	random_normal          likewise
//	random_central_normal  likewise, but it declines the 15% in the tails, and is several times as fast
func FindTyped(op, dtype string) *Typed { return active.typed[typedKey{op, dtype}] }

// Run computes n elements of dst, and reports whether it declined any. Dst may be an argument of its size.
func (k *Typed) Run(n int, dst, x, y, z unsafe.Pointer) (declined bool) {
	whole := n &^ (k.step - 1)
	if whole > 0 {
		declined = k.run(whole, (*byte)(dst), (*byte)(x), (*byte)(y), (*byte)(z))
	}
	if whole < n && k.runTail(whole, n, [...]unsafe.Pointer{dst, x, y, z}) {
		declined = true
	}
	return declined
}

// longestStep is four vectors of AVX-512, in bytes.
const longestStep = 256

type paddedOperands [4][longestStep]byte

var paddings = sync.Pool{New: func() any { return new(paddedOperands) }}

// runTail pads the last elements to a step, so that they get the same arithmetic as the rest.
func (k *Typed) runTail(start, end int, operands [4]unsafe.Pointer) (declined bool) {
	tailOf := func(i int) []byte { return unsafe.Slice((*byte)(operands[i]), end*k.sizes[i])[start*k.sizes[i]:] }
	padded := paddings.Get().(*paddedOperands)
	for i := 1; i < len(operands) && k.sizes[i] > 0; i++ {
		step := padded[i][:k.step*k.sizes[i]]
		filled := copy(step, tailOf(i))
		for k.Partial && filled < len(step) { // It might decline what an earlier call left there.
			filled += copy(step[filled:], step[:filled])
		}
	}
	declined = k.run(k.step, &padded[0][0], &padded[1][0], &padded[2][0], &padded[3][0])
	copy(tailOf(0), padded[0][:])
	paddings.Put(padded)
	return declined
}
