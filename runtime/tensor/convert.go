package tensor

import (
	"math"

	"github.com/x448/float16"
)

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Floats returns a copy of the elements as float64s. True is 1.
func (x *Tensor) Floats() []float64 { return widen[float64](x) }

// Ints returns a copy of the elements of an integer or bool tensor. A U64 keeps its bits.
func (x *Tensor) Ints() []int64 { return widen[int64](x) }

// SetFloats fills a new tensor. Floats round to nearest even. Integers truncate and saturate,
// and NaN gives 0, as in XLA.
func (x *Tensor) SetFloats(values []float64) {
	d := x.typ.DType
	if !d.IsInteger() {
		narrow(x, values)
		return
	}
	ints := make([]int64, len(values))
	for i, v := range values {
		ints[i] = saturate(v, d)
	}
	narrow(x, ints)
}

// SetInts fills a new tensor. Values that do not fit an integer dtype wrap around.
func (x *Tensor) SetInts(values []int64) { narrow(x, values) }

func widen[T int64 | float64](x *Tensor) []T {
	wide := make([]T, x.typ.Shape.Size())
	switch x.typ.DType {
	case Bool, U8:
		convert(wide, Data[uint8](x))
	case U16:
		convert(wide, Data[uint16](x))
	case U32:
		convert(wide, Data[uint32](x))
	case U64:
		convert(wide, Data[uint64](x))
	case I8:
		convert(wide, Data[int8](x))
	case I16:
		convert(wide, Data[int16](x))
	case I32:
		convert(wide, Data[int32](x))
	case I64:
		convert(wide, Data[int64](x))
	case F16:
		for i, bits := range Data[uint16](x) {
			wide[i] = T(float16.Frombits(bits).Float32())
		}
	case BF16:
		for i, bits := range Data[uint16](x) {
			wide[i] = T(math.Float32frombits(uint32(bits) << 16))
		}
	case F32:
		convert(wide, Data[float32](x))
	case F64:
		convert(wide, Data[float64](x))
	}
	return wide
}

func narrow[T int64 | float64](x *Tensor, wide []T) {
	switch x.typ.DType {
	case Bool:
		data := Data[bool](x)
		for i, v := range wide {
			data[i] = v != 0
		}
	case I8, U8:
		convert(Data[uint8](x), wide)
	case I16, U16:
		convert(Data[uint16](x), wide)
	case I32, U32:
		convert(Data[uint32](x), wide)
	case I64, U64:
		convert(Data[uint64](x), wide)
	case F16:
		data := Data[uint16](x)
		for i, v := range wide {
			data[i] = float16.Fromfloat32(roundToOdd(float64(v))).Bits()
		}
	case BF16:
		data := Data[uint16](x)
		for i, v := range wide {
			data[i] = bfloat16(roundToOdd(float64(v)))
		}
	case F32:
		convert(Data[float32](x), wide)
	case F64:
		convert(Data[float64](x), wide)
	}
}

func convert[To, From number](dst []To, src []From) {
	for i, v := range src {
		dst[i] = To(v)
	}
}

func saturate(v float64, d DType) int64 {
	bits := 8 * d.Size()
	switch {
	case v != v:
		return 0
	case d.IsUnsigned() && v >= math.Ldexp(1, bits):
		return -1
	case d.IsUnsigned():
		return int64(uint64(max(v, 0)))
	case v >= math.Ldexp(1, bits-1):
		return 1<<(bits-1) - 1
	default:
		return int64(max(v, -math.Ldexp(1, bits-1)))
	}
}

// roundToOdd narrows v so that rounding the result again is the same as rounding v once.
func roundToOdd(v float64) float32 {
	nearest := float32(v)
	bits := math.Float32bits(nearest)
	if v != v || float64(nearest) == v {
		return nearest
	}
	if math.Abs(float64(nearest)) > math.Abs(v) {
		bits--
	}
	return math.Float32frombits(bits | 1)
}

func bfloat16(v float32) uint16 {
	bits := math.Float32bits(v)
	if v != v {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
