package kernel

import (
	"math"
	"math/bits"
	"unsafe"
)

// A Divisor divides int32s by one positive number with a multiplication and a shift (Granlund and Montgomery).
// It rounds down, as Lua does.
type Divisor struct {
	value int32
	// For u below 2³¹, u / value is (u·multiplier) >> (31 + shift).
	multiplier, shift uint32
}

// NewDivisor takes a positive number.
func NewDivisor(value int32) Divisor {
	shift := bits.Len32(uint32(value - 1))
	multiplier := (uint64(1)<<(31+shift)-1)/uint64(value) + 1
	return Divisor{value, uint32(multiplier), uint32(shift)}
}

// Quotients sets dst to x / d.
func (d Divisor) Quotients(dst, x []int32) { d.combine(dst, x, 0, 1) }

// Remainders sets dst to x % d, which is not negative.
func (d Divisor) Remainders(dst, x []int32) { d.combine(dst, x, -1, -d.value) }

// combine sets dst to x&mask + factor·(x / d). The kernel takes each word as the bits of a float32.
func (d Divisor) combine(dst, x []int32, mask, factor int32) {
	word := math.Float32frombits
	active.divideWords(asFloats(dst), asFloats(sameLen(dst, x)),
		word(d.multiplier), word(d.shift), word(uint32(mask)), word(uint32(factor)))
}

func asFloats(x []int32) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(x))), len(x))
}

// divideWordsPortable flips the bits of a negative x before and after, since ^x / d rounded down is ^(x / d).
func divideWordsPortable(dst, x []float32, multiplier, shift, mask, factor float32) {
	word := math.Float32bits
	fillWith(dst, func(i int) float32 {
		dividend := word(x[i])
		flip := uint32(int32(dividend) >> 31)
		quotient := uint32(uint64(dividend^flip)*uint64(word(multiplier))>>(31+word(shift))) ^ flip
		return math.Float32frombits(dividend&word(mask) + word(factor)*quotient)
	})
}
