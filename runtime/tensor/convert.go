package tensor

import (
	"math"
	"slices"

	"github.com/x448/float16"
)

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Wide is what kernels compute in: int64 for bools and integers, and float64 for floats.
type Wide interface{ int64 | float64 }

// Floats returns a copy of the elements as float64s. True is 1.
func (x *Tensor) Floats() []float64 { return widen[float64](x) }

// Ints returns a copy of the elements of an integer or bool tensor. A U64 keeps its bits.
func (x *Tensor) Ints() []int64 { return widen[int64](x) }

// SetFloats fills a new tensor. Floats round to nearest even. Integers truncate and saturate,
// and NaN gives 0, as in XLA.
func (x *Tensor) SetFloats(values []float64) { Store(x, 0, 1, values) }

// SetInts fills a new tensor. Values that do not fit an integer dtype wrap around.
func (x *Tensor) SetInts(values []int64) { Store(x, 0, 1, values) }

func widen[T Wide](x *Tensor) []T {
	wide := make([]T, x.typ.Shape.Size())
	Load(wide, x, 0, 1)
	return wide
}

// Load fills wide with the elements of x at start, start+step and so on, as [Tensor.Floats] or [Tensor.Ints] gives
// them. It is for kernels, which need not then copy a whole tensor.
func Load[T Wide](wide []T, x *Tensor, start, step int) {
	switch x.typ.DType {
	case Bool, U8:
		load(wide, Data[uint8](x), start, step)
	case U16:
		load(wide, Data[uint16](x), start, step)
	case U32:
		load(wide, Data[uint32](x), start, step)
	case U64:
		load(wide, Data[uint64](x), start, step)
	case I8:
		load(wide, Data[int8](x), start, step)
	case I16:
		load(wide, Data[int16](x), start, step)
	case I32:
		load(wide, Data[int32](x), start, step)
	case I64:
		load(wide, Data[int64](x), start, step)
	case F16:
		data := Data[uint16](x)
		for i := range wide {
			wide[i] = T(float16.Frombits(data[start+i*step]).Float32())
		}
	case BF16:
		data := Data[uint16](x)
		for i := range wide {
			wide[i] = T(math.Float32frombits(uint32(data[start+i*step]) << 16))
		}
	case F32:
		load(wide, Data[float32](x), start, step)
	case F64:
		load(wide, Data[float64](x), start, step)
	default:
		data, values := Data[uint8](x), float8Values[x.typ.DType]
		for i := range wide {
			wide[i] = T(values[data[start+i*step]])
		}
	}
}

// Store is the reverse of [Load]. It converts as [Tensor.SetFloats] or [Tensor.SetInts] does.
func Store[T Wide](x *Tensor, start, step int, wide []T) {
	if floats, ok := any(&wide).(*[]float64); ok && x.typ.DType.IsInteger() {
		storeSaturated(x, start, step, *floats)
	} else {
		narrow(x, start, step, wide)
	}
}

func storeSaturated(x *Tensor, start, step int, floats []float64) {
	var ints [64]int64
	for chunk := range slices.Chunk(floats, len(ints)) {
		for i, v := range chunk {
			ints[i] = saturate(v, x.typ.DType)
		}
		narrow(x, start, step, ints[:len(chunk)])
		start += len(chunk) * step
	}
}

func narrow[T Wide](x *Tensor, start, step int, wide []T) {
	switch x.typ.DType {
	case Bool:
		data := Data[bool](x)
		for i, v := range wide {
			data[start+i*step] = v != 0
		}
	case I8, U8:
		store(Data[uint8](x), start, step, wide)
	case I16, U16:
		store(Data[uint16](x), start, step, wide)
	case I32, U32:
		store(Data[uint32](x), start, step, wide)
	case I64, U64:
		store(Data[uint64](x), start, step, wide)
	case F16:
		data := Data[uint16](x)
		for i, v := range wide {
			data[start+i*step] = float16.Fromfloat32(roundToOdd(float64(v))).Bits()
		}
	case BF16:
		data := Data[uint16](x)
		for i, v := range wide {
			data[start+i*step] = bfloat16(roundToOdd(float64(v)))
		}
	case F32:
		store(Data[float32](x), start, step, wide)
	case F64:
		store(Data[float64](x), start, step, wide)
	default:
		data, row := Data[uint8](x), &dtypes[x.typ.DType]
		for i, v := range wide {
			data[start+i*step] = row.encodeFloat8(float64(v))
		}
	}
}

func load[T Wide, Stored number](wide []T, data []Stored, start, step int) {
	for i := range wide {
		wide[i] = T(data[start+i*step])
	}
}

func store[T Wide, Stored number](data []Stored, start, step int, wide []T) {
	for i, v := range wide {
		data[start+i*step] = Stored(v)
	}
}

// saturate truncates v to an integer dtype, or gives its nearest limit: 300.5 is 127 as an I8.
func saturate(v float64, d DType) int64 {
	bits := 8 * d.Size()
	switch {
	case math.IsNaN(v):
		return 0
	case d.IsUnsigned() && v >= math.Ldexp(1, bits):
		return -1 // Every bit is set, whatever the width.
	case d.IsUnsigned():
		return int64(uint64(max(v, 0)))
	case v >= math.Ldexp(1, bits-1):
		return 1<<(bits-1) - 1
	default:
		return int64(max(v, -math.Ldexp(1, bits-1)))
	}
}

// roundToOdd narrows v so that rounding the result again is the same as rounding v once. It truncates, and sets the
// last bit if anything was lost. Rounding to nearest would turn 1 + 2^-8 + 2^-40 into 1 + 2^-8, which is a tie between
// two BF16s and goes down to 1. The odd bit keeps it above the tie.
func roundToOdd(v float64) float32 {
	nearest := float32(v)
	bits := math.Float32bits(nearest)
	if math.IsNaN(v) || float64(nearest) == v {
		return nearest
	}
	if math.Abs(float64(nearest)) > math.Abs(v) {
		bits--
	}
	return math.Float32frombits(bits | 1)
}

// bfloat16 keeps the upper half of a float32, rounded to nearest and ties to even.
func bfloat16(v float32) uint16 {
	const quietNaN = 0x40
	bits := math.Float32bits(v)
	if v != v {
		return uint16(bits>>16) | quietNaN // The upper half alone might be an infinity.
	}
	lastBit := bits >> 16 & 1
	return uint16((bits + 0x7fff + lastBit) >> 16)
}
