package tensor

import "math"

// An 8-bit float is a sign bit, and seven bits of magnitude that count its values upward from zero. Its row of the
// table of dtypes says how those divide into exponent and mantissa.
const (
	float8Sign      = 0x80
	float8Magnitude = 0x7f
)

// float8Values holds the 256 values of each 8-bit float, by their bits.
var float8Values = func() (tables [len(dtypes)]*[256]float64) {
	for d := range dtypes {
		if row := &dtypes[d]; row.kind == float && row.bits == 8 {
			tables[d] = new([256]float64)
			for bits := range tables[d] {
				tables[d][bits] = row.decodeFloat8(uint8(bits))
			}
		}
	}
	return tables
}()

// overflowBits is the magnitude after the largest finite one: infinity, or NaN where there is none.
func (row *dtypeRow) overflowBits() uint8 {
	if row.noInfinity {
		return float8Magnitude
	}
	return float8Magnitude >> row.mantissa << row.mantissa
}

func (row *dtypeRow) decodeFloat8(bits uint8) float64 {
	magnitude := bits & float8Magnitude
	exponent := int(magnitude >> row.mantissa)
	fraction := math.Ldexp(float64(magnitude&(1<<row.mantissa-1)), -row.mantissa)
	var v float64
	switch {
	case magnitude == row.overflowBits() && !row.noInfinity:
		v = math.Inf(1)
	case magnitude >= row.overflowBits():
		v = math.NaN()
	case exponent == 0:
		v = math.Ldexp(fraction, 1-row.bias())
	default:
		v = math.Ldexp(1+fraction, exponent-row.bias())
	}
	if bits&float8Sign != 0 {
		return math.Copysign(v, -1)
	}
	return v
}

// encodeFloat8 rounds to nearest, and ties to even, in one step. With 3 bits of mantissa 1.0625 is a tie and gives 1,
// but anything above it gives 1.125, even what a float32 could not tell from the tie.
func (row *dtypeRow) encodeFloat8(v float64) uint8 {
	const wideMantissa, wideBias = 52, 1023
	sign := uint8(math.Float64bits(v)>>56) & float8Sign
	if math.IsNaN(v) {
		quiet := uint8(1) << (row.mantissa - 1)
		return sign | row.overflowBits() | quiet
	}

	wide := math.Float64bits(math.Abs(v))
	exponent := int(wide>>wideMantissa) - wideBias + row.bias()
	significand := wide&(1<<wideMantissa-1) | 1<<wideMantissa
	dropped := wideMantissa - row.mantissa
	if exponent < 1 { // A subnormal number has fewer bits. Dropping 63 leaves none, and does not overflow the shifts.
		dropped = min(dropped+1-exponent, 63)
		exponent = 1
	}
	// Adding just under a half, and the last bit that stays, rounds ties to even.
	lastBit := significand >> dropped & 1
	rounded := (significand + 1<<(dropped-1) - 1 + lastBit) >> dropped
	// The leading 1 of the significand, and any carry, add to the exponent.
	magnitude := uint64(exponent-1)<<row.mantissa + rounded
	return sign | uint8(min(magnitude, uint64(row.overflowBits())))
}
