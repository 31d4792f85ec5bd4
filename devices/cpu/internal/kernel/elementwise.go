package kernel

// Add sets dst to x + y.
func Add(dst, x, y []float32) { active.add(dst, sameLen(dst, x), sameLen(dst, y)) }

// Sub sets dst to x - y.
func Sub(dst, x, y []float32) { active.sub(dst, sameLen(dst, x), sameLen(dst, y)) }

// Mul sets dst to x * y.
func Mul(dst, x, y []float32) { active.mul(dst, sameLen(dst, x), sameLen(dst, y)) }

// Div sets dst to x / y.
func Div(dst, x, y []float32) { active.div(dst, sameLen(dst, x), sameLen(dst, y)) }

// Max sets dst to the greater of x and y, or NaN if either is NaN.
func Max(dst, x, y []float32) { active.max(dst, sameLen(dst, x), sameLen(dst, y)) }

// Min sets dst to the lesser of x and y, or NaN if either is NaN.
func Min(dst, x, y []float32) { active.min(dst, sameLen(dst, x), sameLen(dst, y)) }

// Eq sets dst to 1 where x == y, and 0 elsewhere.
func Eq(dst, x, y []float32) { active.eq(dst, sameLen(dst, x), sameLen(dst, y)) }

// Ne sets dst to 1 where x != y, and 0 elsewhere.
func Ne(dst, x, y []float32) { active.ne(dst, sameLen(dst, x), sameLen(dst, y)) }

// Lt sets dst to 1 where x < y, and 0 elsewhere.
func Lt(dst, x, y []float32) { active.lt(dst, sameLen(dst, x), sameLen(dst, y)) }

// Le sets dst to 1 where x <= y, and 0 elsewhere.
func Le(dst, x, y []float32) { active.le(dst, sameLen(dst, x), sameLen(dst, y)) }

// Select sets dst to x where cond != 0, and to y elsewhere.
func Select(dst, cond, x, y []float32) {
	active.choose(dst, sameLen(dst, cond), sameLen(dst, x), sameLen(dst, y))
}

// MulAdd sets dst to x*y + z. Whether the product is rounded depends on the level.
func MulAdd(dst, x, y, z []float32) {
	active.mulAdd(dst, sameLen(dst, x), sameLen(dst, y), sameLen(dst, z))
}

// Fill sets every element of dst to v.
func Fill(dst []float32, v float32) { active.fill(dst, v) }

// Neg sets dst to -x.
func Neg(dst, x []float32) { active.neg(dst, sameLen(dst, x)) }

// Abs sets dst to |x|.
func Abs(dst, x []float32) { active.abs(dst, sameLen(dst, x)) }

// Sqrt sets dst to √x, correctly rounded.
func Sqrt(dst, x []float32) { active.sqrt(dst, sameLen(dst, x)) }

// Floor sets dst to x rounded down.
func Floor(dst, x []float32) { active.floor(dst, sameLen(dst, x)) }

// Ceil sets dst to x rounded up.
func Ceil(dst, x []float32) { active.ceil(dst, sameLen(dst, x)) }

// Round sets dst to the integer nearest x, ties to even.
func Round(dst, x []float32) { active.round(dst, sameLen(dst, x)) }

// Relu sets dst to Max(x, 0).
func Relu(dst, x []float32) { active.relu(dst, sameLen(dst, x)) }
