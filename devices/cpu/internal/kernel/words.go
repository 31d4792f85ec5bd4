package kernel

import "unsafe"

// A WordOp is arithmetic on 32-bit integers, which wraps. A shift by 32 or more leaves nothing but the sign.
type WordOp int

// The ops. Only the shifts to the right care whether the integers are signed.
const (
	AddWords WordOp = iota
	SubWords
	MulWords
	AndWords
	OrWords
	XorWords
	ShiftLeft
	ShiftRight
	ShiftRightSigned

	wordOps
)

// Apply sets dst to the op of x and y. The integers come as float32s with their bits, as all lanes do.
func (o WordOp) Apply(dst, x, y []float32) { active.words[o](dst, sameLen(dst, x), sameLen(dst, y)) }

var portableWords = [wordOps]binaryFunc{
	AddWords:   onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] + y[i] }) }),
	SubWords:   onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] - y[i] }) }),
	MulWords:   onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] * y[i] }) }),
	AndWords:   onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] & y[i] }) }),
	OrWords:    onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] | y[i] }) }),
	XorWords:   onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] ^ y[i] }) }),
	ShiftLeft:  onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] << y[i] }) }),
	ShiftRight: onWords(func(dst, x, y []uint32) { fillWith(dst, func(i int) uint32 { return x[i] >> y[i] }) }),
	ShiftRightSigned: onWords(func(dst, x, y []uint32) {
		fillWith(dst, func(i int) uint32 { return uint32(int32(x[i]) >> y[i]) })
	}),
}

func onWords(f func(dst, x, y []uint32)) binaryFunc {
	return func(dst, x, y []float32) { f(asWords(dst), asWords(x), asWords(y)) }
}

func asWords(x []float32) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(x))), len(x))
}
