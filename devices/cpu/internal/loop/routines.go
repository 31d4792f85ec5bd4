package loop

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// A tile points at contiguous elements, whose number and type its user knows.
type tile = unsafe.Pointer

// A routine computes n elements of dst, which may be an argument with elements of the same size.
// It ignores the arguments that it does not need.
type routine = func(n int, dst, x, y, z tile)

type table = map[op.Pointwise]routine

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	number interface{ integer | float32 | float64 }
)

func elements[T any](t tile, n int) []T { return unsafe.Slice((*T)(t), n) }

func asTensor(d tensor.DType, t tile, n int) *tensor.Tensor {
	bytes, _ := tensor.FromSlice(elements[byte](t, n*d.Size())) // Without a shape it cannot fail.
	return bytes.View(tensor.Type{DType: d, Shape: tensor.Shape{n}}, 0)
}

// routines holds, by dtype, the elementwise ops that are faster here than in their reference kernels. Those in Go
// are the portable twins of the typed kernels.
var routines = map[tensor.DType]table{
	tensor.Bool: maskRoutines,
	tensor.I8:   integerRoutines[int8](), tensor.U8: integerRoutines[uint8](),
	tensor.I16: integerRoutines[int16](), tensor.U16: integerRoutines[uint16](),
	tensor.I32: integerRoutines[int32](), tensor.U32: integerRoutines[uint32](),
	tensor.I64: integerRoutines[int64](), tensor.U64: integerRoutines[uint64](),
	tensor.F32: floatRoutines,
	tensor.F64: doubleRoutines(),
}

var floatRoutines = table{
	"add": binary(kernel.Add), "sub": binary(kernel.Sub), "mul": binary(kernel.Mul), "div": binary(kernel.Div),
	"maximum": binary(kernel.Max), "minimum": binary(kernel.Min),
	"eq": binary(kernel.Eq), "ne": binary(kernel.Ne), "lt": binary(kernel.Lt), "le": binary(kernel.Le),
	"neg": unary(kernel.Neg), "abs": unary(kernel.Abs), "sqrt": unary(kernel.Sqrt),
	"floor": unary(kernel.Floor), "ceil": unary(kernel.Ceil), "round": unary(kernel.Round),
	"relu": unary(kernel.Relu),
	"sin":  unary(kernel.Sin), "cos": unary(kernel.Cos), "pow": binary(kernel.Pow),
	"isnan": unary(func(dst, x []float32) { kernel.Ne(dst, x, x) }),
	"isfinite": unary(func(dst, x []float32) {
		kernel.Sub(dst, x, x) // NaN, unless x is finite
		kernel.Eq(dst, dst, dst)
	}),
}

// computeBoundRoutines are the rest of those for float32. Memory is idle while they run, so they prefetch.
var computeBoundRoutines = table{
	"exp": computeBound(kernel.Exp), "log": computeBound(kernel.Log), "log1p": computeBound(kernel.Log1p),
	"rsqrt": computeBound(kernel.Rsqrt), "tanh": computeBound(kernel.Tanh), "erf": computeBound(kernel.Erf),
	"sigmoid": computeBound(kernel.Sigmoid), "silu": computeBound(kernel.Silu),
	"gelu": computeBound(kernel.Gelu), "gelu_tanh": computeBound(kernel.GeluTanh),
}

// uniformRoutines serve an op whose first or second argument is a broadcast scalar. They take that one last
// and read one element of it, so that a formula's constants do not crowd its terms out of the L1 cache.
// Subtracting 0, multiplying by ±1 and adding -0 change no bit, so each rounds once, as its op does.
var uniformRoutines = map[op.Pointwise]struct{ first, second routine }{
	"add": {plusUniform, plusUniform},
	"mul": {timesUniform, timesUniform},
	"sub": {
		withUniform(func(dst, x []float32, u float32) { kernel.Affine(dst, x, 0, -1, u) }),
		withUniform(func(dst, x []float32, u float32) { kernel.Affine(dst, x, u, 1, negativeZero) }),
	},
}

var (
	negativeZero = float32(math.Copysign(0, -1))
	plusUniform  = withUniform(func(dst, x []float32, u float32) { kernel.Affine(dst, x, 0, 1, u) })
	timesUniform = withUniform(func(dst, x []float32, u float32) { kernel.Affine(dst, x, 0, u, negativeZero) })
)

func withUniform(f func(dst, x []float32, u float32)) routine {
	return func(n int, dst, x, y, _ tile) {
		f(unsafe.Slice((*float32)(dst), n), unsafe.Slice((*float32)(x), n), *(*float32)(y))
	}
}

// divisionsByUniform serve I32 divisions by a broadcast scalar.
var divisionsByUniform = map[op.Pointwise]func(d kernel.Divisor, dst, x []int32){
	"floor_div": kernel.Divisor.Quotients,
	"mod":       kernel.Divisor.Remainders,
}

// byUniformDivisor leaves a divisor that is not positive to the general routine.
func byUniformDivisor(divide func(d kernel.Divisor, dst, x []int32), general routine) routine {
	return func(n int, dst, x, y, z tile) {
		if divisor := *(*int32)(y); divisor > 0 {
			divide(kernel.NewDivisor(divisor), elements[int32](dst, n), elements[int32](x, n))
		} else {
			general(n, dst, x, y, z)
		}
	}
}

// hashRemainders divides U64s by a broadcast scalar with a multiplication (Barrett), whose quotient is at most 1 too
// small. Random integers are such remainders.
func hashRemainders(general routine) routine {
	return func(n int, dst, x, y, z tile) {
		divisor := *(*uint64)(y)
		if divisor == 0 {
			general(n, dst, x, y, z)
			return
		}
		reciprocal, remainders := math.MaxUint64/divisor, elements[uint64](dst, n)
		for i, dividend := range elements[uint64](x, n) {
			quotient, _ := bits.Mul64(dividend, reciprocal)
			remainder := dividend - quotient*divisor
			remainders[i] = min(remainder, remainder-divisor) // The second wraps around unless it is right.
		}
	}
}

// maskRoutines take bools as the float32s 0 and 1.
var maskRoutines = table{
	"logical_and": binary(kernel.Mul), "logical_or": binary(kernel.Max), "logical_xor": binary(kernel.Ne),
	"bitwise_and": binary(kernel.Mul), "bitwise_or": binary(kernel.Max), "bitwise_xor": binary(kernel.Ne),
	"logical_not": unary(isZero), "bitwise_not": unary(isZero), "eq": binary(kernel.Eq), "ne": binary(kernel.Ne),
	"add": binary(kernel.Max), "mul": binary(kernel.Mul), "maximum": binary(kernel.Max), "minimum": binary(kernel.Min),
	"lt": binary(kernel.Lt), "le": binary(kernel.Le),
}

var zeros [maxTile]float32

func isZero(dst, x []float32) { kernel.Eq(dst, x, zeros[:]) }

var nonzeroWide = unary(func(dst, x []float32) { kernel.Ne(dst, x, zeros[:]) })

func chooseWide(n int, dst, condition, x, y tile) {
	yes, no := elements[float32](x, n), elements[float32](y, n)
	kernel.Select(elements[float32](dst, n), elements[float32](condition, n), yes, no)
}

// The adapters spell out [elements], which the compiler does not inline into their closures.

func unary[D, X any](f func(dst []D, x []X)) routine {
	return func(n int, dst, x, _, _ tile) { f(unsafe.Slice((*D)(dst), n), unsafe.Slice((*X)(x), n)) }
}

// computeBound makes a unary routine that takes y and z as tiles to prefetch.
func computeBound(f func(dst, x []float32, a kernel.Ahead)) routine {
	return func(n int, dst, x, y, z tile) {
		ahead := kernel.Ahead{First: (*byte)(y), Second: (*byte)(z)}
		f(unsafe.Slice((*float32)(dst), n), unsafe.Slice((*float32)(x), n), ahead)
	}
}

func binary[D, X any](f func(dst []D, x, y []X)) routine {
	return func(n int, dst, x, y, _ tile) {
		f(unsafe.Slice((*D)(dst), n), unsafe.Slice((*X)(x), n), unsafe.Slice((*X)(y), n))
	}
}

// each is inlined together with the function that it is given.
func each[T any](dst []T, element func(i int) T) {
	for i := range dst {
		dst[i] = element(i)
	}
}

func numberRoutines[T number]() table {
	return table{
		"add":     binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] + y[i] }) }),
		"sub":     binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] - y[i] }) }),
		"mul":     binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] * y[i] }) }),
		"maximum": binary(func(dst, x, y []T) { each(dst, func(i int) T { return max(x[i], y[i]) }) }),
		"minimum": binary(func(dst, x, y []T) { each(dst, func(i int) T { return min(x[i], y[i]) }) }),
		"neg":     unary(func(dst, x []T) { each(dst, func(i int) T { return -x[i] }) }),
		"relu":    unary(func(dst, x []T) { each(dst, func(i int) T { return max(x[i], 0) }) }),
		"eq":      binary(func(dst []bool, x, y []T) { each(dst, func(i int) bool { return x[i] == y[i] }) }),
		"ne":      binary(func(dst []bool, x, y []T) { each(dst, func(i int) bool { return x[i] != y[i] }) }),
		"lt":      binary(func(dst []bool, x, y []T) { each(dst, func(i int) bool { return x[i] < y[i] }) }),
		"le":      binary(func(dst []bool, x, y []T) { each(dst, func(i int) bool { return x[i] <= y[i] }) }),
	}
}

func integerRoutines[T integer]() table {
	t := numberRoutines[T]()
	t["bitwise_and"] = binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] & y[i] }) })
	t["bitwise_or"] = binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] | y[i] }) })
	t["bitwise_xor"] = binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] ^ y[i] }) })
	t["left_shift"] = binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] << uint64(y[i]) }) })
	t["right_shift"] = binary(func(dst, x, y []T) { each(dst, func(i int) T { return x[i] >> uint64(y[i]) }) })
	t["rem"] = binary(func(dst, x, y []T) { each(dst, func(i int) T { return remainder(x[i], y[i]) }) })
	t["mod"] = binary(func(dst, x, y []T) { each(dst, func(i int) T { return modulo(x[i], y[i]) }) })
	return t
}

// remainder and modulo serve hashes, which use all 64 bits and so are beyond the typed kernels.

func remainder[T integer](x, y T) T {
	if y == 0 {
		return x
	}
	return x % y
}

func modulo[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	r := x % y
	if r != 0 && (r < 0) != (y < 0) {
		r += y
	}
	return r
}

func doubleRoutines() table {
	t := numberRoutines[float64]()
	t["div"] = binary(func(dst, x, y []float64) { each(dst, func(i int) float64 { return x[i] / y[i] }) })
	t["abs"] = unary(func(dst, x []float64) { each(dst, func(i int) float64 { return math.Abs(x[i]) }) })
	t["sqrt"] = unary(func(dst, x []float64) { each(dst, func(i int) float64 { return math.Sqrt(x[i]) }) })
	for name, f := range map[op.Pointwise]func(float64) float64{"exp": math.Exp, "tanh": math.Tanh} {
		t[name] = unary(func(dst, x []float64) { each(dst, func(i int) float64 { return f(x[i]) }) })
	}
	return t
}
