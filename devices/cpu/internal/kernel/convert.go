package kernel

// WidenBF16 converts bfloat16 bit patterns to float32.
func WidenBF16(dst []float32, x []uint16) { convert(dst, x, active.widenBF16, portable.widenBF16) }

// NarrowBF16 rounds to bfloat16 bit patterns, ties to even.
func NarrowBF16(dst []uint16, x []float32) { convert(dst, x, active.narrowBF16, portable.narrowBF16) }

// WidenF16 converts IEEE half-precision bit patterns to float32.
func WidenF16(dst []float32, x []uint16) { convert(dst, x, active.widenF16, portable.widenF16) }

// NarrowF16 rounds to IEEE half-precision bit patterns, ties to even.
func NarrowF16(dst []uint16, x []float32) { convert(dst, x, active.narrowF16, portable.narrowF16) }

// WidenBool converts bools to 0 and 1.
func WidenBool(dst []float32, x []bool) { convert(dst, x, active.widenBool, portable.widenBool) }

// NarrowBool converts 0 and 1 to bools.
func NarrowBool(dst []bool, x []float32) { convert(dst, x, active.narrowBool, portable.narrowBool) }

// convert leaves the tail to the portable twin, which gives the same bits,
// because AVX2 cannot mask narrow elements.
func convert[D, X any](dst []D, x []X, vectors, tail func([]D, []X)) {
	x = sameLen(dst, x)
	whole := len(dst) &^ (active.lanes - 1)
	vectors(dst[:whole], x[:whole])
	tail(dst[whole:], x[whole:])
}
