package op

import (
	"fmt"
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file keeps integers from giving a wrong answer in silence where a script cannot have meant it.

// integerRange returns the least number of an integer dtype, and the first that is too large for it.
func integerRange(d tensor.DType) (low, beyond float64) {
	count := math.Ldexp(1, 8*d.Size())
	if d.IsUnsigned() {
		return 0, count
	}
	return -count / 2, count / 2
}

func fitsInteger(n float64, d tensor.DType) bool {
	low, beyond := integerRange(d)
	return math.Trunc(n) >= low && math.Trunc(n) < beyond
}

func isSmallInteger(d tensor.DType) bool { return d.IsInteger() && d.Accumulator() != d }

// sumDType is the dtype of a sum of some terms, each the product of some factors of dtype d. For small integers it
// holds every possible sum: u32 for a million u8 pixels, and u64 for a hundred million.
func sumDType(d tensor.DType, terms float64, factors int) tensor.DType {
	if !isSmallInteger(d) {
		return d
	}
	low, beyond := integerRange(d)
	largest := terms * math.Pow(max(-low, beyond-1), float64(factors))
	switch {
	case fitsInteger(largest, d.Accumulator()):
		return d.Accumulator()
	case d.IsUnsigned():
		return tensor.U64
	default:
		return tensor.I64
	}
}

// integerTotal applies total, which adds up or multiplies count elements at a time, to integers or bools.
// A result of 32 bits that does not fit fails when the program runs.
func integerTotal(by mesh.Combiner, x *value, count int, total func(*value) *value) *value {
	d := x.DType.Accumulator()
	if by == mesh.Sum {
		d = tensor.Promote(d, sumDType(x.DType, float64(count), 1))
	}
	switch {
	case d.Size() == 8, isZeroOrOne(x), by == mesh.Sum && isSmallInteger(x.DType):
		return total(cast(x, d))
	case by == mesh.Sum:
		exact := total(cast(x, tensor.I64))
		return unwrapped(cast(exact, d), exact)
	default:
		exact := total(cast(x, tensor.F64))
		infinityTimesZero := pointwise("ne", exact, exact)
		return unwrapped(total(cast(x, d)), where(infinityTimesZero, 0, exact))
	}
}

// isZeroOrOne reports whether x is of bools, or was cast from them, as masks and one-hot labels are.
func isZeroOrOne(x *value) bool {
	isCast := x.Node != nil && graph.Is[Convert](x.Node.Op)
	return x.DType == tensor.Bool || isCast && x.Node.Args[0].DType == tensor.Bool
}

// unwrapped returns a result of integers, which fails when the program runs unless it equals the exact one.
func unwrapped(result, exact *value) *value {
	problem := fmt.Sprintf("a result does not fit in %v, and would wrap around to %%v; cast to a wider dtype first",
		result.DType)
	return asserted(result, pointwise("eq", result, exact), problem)
}

// checkedPointwise is [pointwise] for a script's call, in which small integers must not wrap around.
func checkedPointwise(name Pointwise, operands ...any) *value {
	result := pointwise(name, operands...)
	if !isSmallInteger(result.DType) || scalars[name].growth != grows {
		return result
	}
	b := result.Builder()
	inF64 := list.Map(operands, func(operand any) any { return literal(b, operand, tensor.F64) })
	return unwrapped(result, pointwise(name, inF64...))
}

// withRoom widens an 8- or 16-bit integer tensor beside a whole number, so that an op on the two cannot wrap around.
// Lua cannot tell 128.0 from 128, so pixels - 128.0 comes here. Other operands are returned as they are.
func withRoom(name Pointwise, x, y any) (any, any) {
	d := commonDType([]any{x, y})
	if !isSmallInteger(d) {
		return x, y
	}
	f := scalars[name].float
	if n, ok := asNumber(y); ok {
		return cast(x.(*value), roomyDType(name, d, n, func(element float64) float64 { return f(element, n) })), y
	}
	if n, ok := asNumber(x); ok {
		return x, cast(y.(*value), roomyDType(name, d, n, func(element float64) float64 { return f(n, element) }))
	}
	return x, y
}

// roomyDType holds every result of an op on the number n and an element of dtype d.
//
//	u8 - 128       i32
//	u16 * 65535    i64
//	2 ^ u8         f64
//	u8 % 16        u8
func roomyDType(name Pointwise, d tensor.DType, n float64, result func(element float64) float64) tensor.DType {
	switch scalars[name].growth {
	case staysInRange:
		return d
	case negates:
		if n < 0 {
			return tensor.I32
		}
		return d
	}
	low, beyond := integerRange(d)
	largest := max(math.Abs(n), math.Abs(result(low)), math.Abs(result(beyond-1)))
	if n == 0 { // 0 to a negative power is refused later.
		largest = 0
	}
	for _, wider := range []tensor.DType{tensor.I32, tensor.I64} {
		if fitsInteger(largest, wider) {
			return wider
		}
	}
	return tensor.F64
}

// growth says how far the results of an integer function may leave the dtype of its arguments.
type growth uint8

const (
	staysInRange growth = iota // or works on bits, which are meant to fall off the end
	negates                    // only by a change of sign, as in -128 / -1
	grows
)

// nonZero returns the divisor of an integer division, which fails if it holds a 0.
func (c *call) nonZero(divisor any) any {
	const problem = "cannot divide an integer by %v"
	if x, ok := divisor.(*value); ok {
		return Assert(x, cast(x, tensor.Bool), fmt.Sprintf(problem, 0))
	}
	if n, _ := asNumber(divisor); n == 0 && divisor != true {
		c.Fail(problem, divisor)
	}
	return divisor
}

// notBelowZero returns the exponent of an integer power, which fails if it is negative.
func (c *call) notBelowZero(exponent any) any {
	const problem = "an integer tensor has no negative powers such as %v; cast it to a float first"
	if x, ok := exponent.(*value); ok && x.DType.IsInteger() && !x.DType.IsUnsigned() {
		return asserted(x, pointwise("ge", x, 0), problem)
	}
	if n, _ := asNumber(exponent); n < 0 {
		c.Fail(problem, exponent)
	}
	return exponent
}

// stored returns an argument in the dtype of the tensor that it is to be written into. Floats are rounded. But an
// integer tensor takes only what it holds exactly, and anything else fails, now or when the program runs.
func (c *call) stored(name string, d tensor.DType) *value {
	operand := c.operand(name)
	x, isTensor := operand.(*value)
	switch n, _ := asNumber(operand); {
	case !d.IsInteger(), isTensor && tensor.Promote(x.DType, d) == d:
		return literal(c.Builder, operand, d)
	case !isTensor:
		if !isWhole(n) {
			c.Fail("%v does not fit in %v", operand, d)
		}
		return literal(c.Builder, operand, d)
	}
	unchanged := pointwise("eq", cast(x, d), x)
	return cast(asserted(x, unchanged, fmt.Sprintf("%%v does not fit in %v; cast %s first", d, name)), d)
}
