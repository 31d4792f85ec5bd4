package tensor

// Promote returns the dtype of an op on two dtypes, as jax.numpy has it. Bool gives way to anything, and an integer to
// a float. Otherwise it is the narrowest dtype that holds every value of both: I8 and U8 give I16, and F16 and BF16
// give F32. No integer holds both U64 and a signed type, so those give F64.
func Promote(a, b DType) DType {
	switch {
	case a == b, b == Bool, a.IsFloat() && !b.IsFloat():
		return a
	case a == Bool, b.IsFloat() && !a.IsFloat():
		return b
	}
	best := F64
	for i := range dtypes {
		d := DType(i)
		if d.holds(a) && d.holds(b) && d.isBetterThan(best) {
			best = d
		}
	}
	return best
}

// holds reports whether d and other are both floats or both integers, and every value of other is one of d.
func (d DType) holds(other DType) bool {
	switch {
	case d.IsFloat() && other.IsFloat():
		keepsInfinity := d.HasInfinity() || !other.HasInfinity()
		return d.Precision() >= other.Precision() && d.MaxFinite() >= other.MaxFinite() && keepsInfinity
	case !d.IsInteger() || !other.IsInteger():
		return false
	case d.IsUnsigned() == other.IsUnsigned():
		return d.Size() >= other.Size()
	default:
		return other.IsUnsigned() && d.Size() > other.Size()
	}
}

// isBetterThan prefers the narrower dtype. Of two as wide it prefers an integer, or the float that overflows later.
func (d DType) isBetterThan(other DType) bool {
	if d.Size() != other.Size() {
		return d.Size() < other.Size()
	}
	return d.IsInteger() || other.IsFloat() && d.MaxFinite() > other.MaxFinite()
}
