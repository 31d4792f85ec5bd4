package loop

import (
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/runtime/tensor"
)

// A widening converts elements to float32 and back.
type widening struct{ widen, narrow routine }

// widenings holds the dtypes that are computed in float32.
var widenings = func() map[tensor.DType]widening {
	widenings := map[tensor.DType]widening{
		tensor.Bool: {unary(kernel.WidenBool), unary(kernel.NarrowBool)},
		tensor.F16:  {unary(kernel.WidenF16), unary(kernel.NarrowF16)},
		tensor.BF16: {unary(kernel.WidenBF16), unary(kernel.NarrowBF16)},
	}
	for _, d := range tensor.DTypes() {
		if isFloat8(d) {
			widenings[d] = float8Widening(d)
		}
	}
	return widenings
}()

func isFloat8(d tensor.DType) bool { return d.IsFloat() && d.Size() == 1 }

// float8Widening is the portable twin of two typed kernels. It widens by a table of all 256 values, and narrows as
// package tensor does.
func float8Widening(d tensor.DType) widening {
	var everyByte [256]uint8
	var values [256]float32
	each(everyByte[:], func(i int) uint8 { return uint8(i) })
	cast(values[:], asTensor(d, tile(&everyByte), len(everyByte)).Floats())

	widen := func(dst []float32, x []uint8) {
		for i, bits := range x {
			dst[i] = values[bits]
		}
	}
	narrow := func(dst []uint8, x []float32) {
		result := asTensor(d, tile(&dst[0]), len(dst))
		var wide [256]float64
		for start := 0; start < len(x); start += len(wide) {
			chunk := wide[:min(len(wide), len(x)-start)]
			cast(chunk, x[start:])
			tensor.Store(result, start, 1, chunk)
		}
	}
	return widening{unary(widen), unary(narrow)}
}

type conversionRow = map[tensor.DType]routine

// conversions[from][to] changes the dtype of elements, where that needs no reference kernel.
var conversions = map[tensor.DType]conversionRow{
	tensor.I8: fromInteger[int8](), tensor.U8: fromInteger[uint8](),
	tensor.I16: fromInteger[int16](), tensor.U16: fromInteger[uint16](),
	tensor.I32: fromInteger[int32](), tensor.U32: fromInteger[uint32](),
	tensor.I64: fromInteger[int64](), tensor.U64: fromInteger[uint64](),
	tensor.F32: fromFloat[float32](), tensor.F64: fromFloat[float64](),
}

func fromNumber[X number]() conversionRow {
	return conversionRow{
		tensor.Bool: unary(func(dst []bool, x []X) { each(dst, func(i int) bool { return x[i] != 0 }) }),
		tensor.F32: unary(func(dst []float32, x []X) {
			each(dst, func(i int) float32 { return float32(float64(x[i])) })
		}),
		tensor.F64: unary(cast[float64, X]),
	}
}

func fromInteger[X integer]() conversionRow {
	row := fromNumber[X]()
	row[tensor.I8], row[tensor.U8] = unary(cast[int8, X]), unary(cast[int8, X])
	row[tensor.I16], row[tensor.U16] = unary(cast[int16, X]), unary(cast[int16, X])
	row[tensor.I32], row[tensor.U32] = unary(cast[int32, X]), unary(cast[int32, X])
	row[tensor.I64], row[tensor.U64] = unary(cast[int64, X]), unary(cast[int64, X])
	return row
}

func fromFloat[X float32 | float64]() conversionRow {
	row := fromNumber[X]()
	row[tensor.I8] = saturating[int8, X](math.MinInt8, math.MaxInt8)
	row[tensor.U8] = saturating[uint8, X](0, math.MaxUint8)
	row[tensor.I32] = saturating[int32, X](math.MinInt32, math.MaxInt32)
	return row
}

func cast[D, X number](dst []D, x []X) { each(dst, func(i int) D { return D(x[i]) }) }

// saturating truncates to an integer type whose limits a float64 holds exactly. NaN gives 0.
func saturating[D integer, X float32 | float64](low, high float64) routine {
	return unary(func(dst []D, x []X) {
		for i, v := range x {
			if v != v {
				v = 0
			}
			dst[i] = D(min(max(float64(v), low), high))
		}
	})
}
