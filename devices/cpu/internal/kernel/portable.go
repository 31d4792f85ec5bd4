package kernel

import (
	"math"
	"slices"

	"github.com/x448/float16"
)

var negativeInfinity = float32(math.Inf(-1))

// portable is the plain Go twin of every assembly kernel.
var portable = level{
	name:  "portable",
	lanes: 1,

	add: func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return x[i] + y[i] }) },
	sub: func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return x[i] - y[i] }) },
	mul: func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return x[i] * y[i] }) },
	div: func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return x[i] / y[i] }) },
	max: func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return max(x[i], y[i]) }) },
	min: func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return min(x[i], y[i]) }) },
	eq:  func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return pick(x[i] == y[i], 1, 0) }) },
	ne:  func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return pick(x[i] != y[i], 1, 0) }) },
	lt:  func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return pick(x[i] < y[i], 1, 0) }) },
	le:  func(dst, x, y []float32) { fillWith(dst, func(i int) float32 { return pick(x[i] <= y[i], 1, 0) }) },

	neg:  func(dst, x []float32) { fillWith(dst, func(i int) float32 { return -x[i] }) },
	relu: func(dst, x []float32) { fillWith(dst, func(i int) float32 { return max(x[i], 0) }) },
	fill: func(dst []float32, v float32) { fillWith(dst, func(int) float32 { return v }) },
	choose: func(dst, cond, x, y []float32) {
		fillWith(dst, func(i int) float32 { return pick(cond[i] != 0, x[i], y[i]) })
	},
	mulAdd: func(dst, x, y, z []float32) { fillWith(dst, func(i int) float32 { return x[i]*y[i] + z[i] }) },

	fftRadix4:   fftRadix4Portable,
	fftAnyRadix: fftAnyRadixPortable,
	fftMirror:   fftMirrorPortable,

	abs:      inFloat64(math.Abs),
	sqrt:     inFloat64(math.Sqrt),
	rsqrt:    noPrefetch(inFloat64(func(x float64) float64 { return 1 / math.Sqrt(x) })),
	floor:    inFloat64(math.Floor),
	ceil:     inFloat64(math.Ceil),
	round:    inFloat64(math.RoundToEven),
	exp:      noPrefetch(inFloat64(math.Exp)),
	log:      noPrefetch(inFloat64(math.Log)),
	log1p:    noPrefetch(inFloat64(math.Log1p)),
	tanh:     noPrefetch(inFloat64(math.Tanh)),
	sigmoid:  noPrefetch(inFloat64(sigmoid)),
	erf:      noPrefetch(inFloat64(math.Erf)),
	silu:     noPrefetch(inFloat64(silu)),
	gelu:     noPrefetch(inFloat64(gelu)),
	geluTanh: noPrefetch(inFloat64(geluTanh)),
	sin:      inFloat64(math.Sin),
	cos:      inFloat64(math.Cos),
	pow: func(dst, x, y []float32) {
		fillWith(dst, func(i int) float32 { return float32(math.Pow(float64(x[i]), float64(y[i]))) })
	},

	sum: func(x []float32) float32 { return sumOf(len(x), func(i int) float32 { return x[i] }) },
	dot: func(x, y []float32) float32 { return sumOf(len(x), func(i int) float32 { return x[i] * y[i] }) },
	sumSquares: func(x []float32, center float32) float32 {
		return sumOf(len(x), func(i int) float32 { return (x[i] - center) * (x[i] - center) })
	},
	expSum: func(dst, x []float32, shift float32) float32 {
		fillWith(dst, func(i int) float32 { return exp32(x[i] - shift) })
		return sumOf(len(dst), func(i int) float32 { return dst[i] })
	},
	maxOf: func(x []float32) float32 {
		greatest := negativeInfinity
		for _, v := range x {
			greatest = max(greatest, v)
		}
		return greatest
	},
	minOf: func(x []float32) float32 {
		least := -negativeInfinity
		for _, v := range x {
			least = min(least, v)
		}
		return least
	},

	affine: func(dst, x []float32, shift, factor, offset float32) {
		fillWith(dst, func(i int) float32 { return (x[i]-shift)*factor + offset })
	},
	normalize: normalizePortable, normalizeStreamed: normalizePortable,
	normalizeBias: normalizeBiasPortable, normalizeBiasStreamed: normalizeBiasPortable,
	normGrad: func(dst, grad, unit []float32, mean, projection, factor float32) {
		fillWith(dst, func(i int) float32 { return (grad[i] - mean - unit[i]*projection) * factor })
	},

	widenBF16: func(dst []float32, x []uint16) {
		fillWith(dst, func(i int) float32 { return math.Float32frombits(uint32(x[i]) << 16) })
	},
	widenF16: func(dst []float32, x []uint16) {
		fillWith(dst, func(i int) float32 { return float16.Frombits(x[i]).Float32() })
	},
	widenBool:  func(dst []float32, x []bool) { fillWith(dst, func(i int) float32 { return pick(x[i], 1, 0) }) },
	narrowBool: func(dst []bool, x []float32) { fillWith(dst, func(i int) bool { return x[i] != 0 }) },
	narrowBF16: func(dst []uint16, x []float32) { fillWith(dst, func(i int) uint16 { return bfloat16(x[i]) }) },
	narrowF16: func(dst []uint16, x []float32) {
		fillWith(dst, func(i int) uint16 { return float16.Fromfloat32(x[i]).Bits() })
	},

	transpose1: transposeWords[uint8], transpose2: transposeWords[uint16],
	transpose4: transposeWords[uint32], transpose8: transposeWords[uint64],

	addWidened: addWidenedPortable, drainTotals: drainTotalsPortable,
	sumOfRows: sumOfRowsPortable, maxOfRows: maxOfRowsPortable, minOfRows: minOfRowsPortable,
	maxOfWords: maxOfWordsPortable, divideWords: divideWordsPortable,

	sumOfDoubles: sumOfDoublesPortable, productOfDoubles: productOfDoublesPortable,
	maxOfDoubles: slices.Max[[]float64], minOfDoubles: slices.Min[[]float64],

	softmaxStep:  softmaxStepPortable,
	softmaxGrad:  softmaxGradPortable,
	scaleColumns: scaleColumnsPortable,
	prefetch:     func([]byte) {},
	stream:       func(dst, x []float32) { copy(dst, x) },
	fence:        func() {},
	copyRows:     copyRowsPortable,

	f32: portableProducts[float32, float64](),
	f64: portableProducts[float64, float64](),
	i32: portableProducts[int32, int32](),

	quantized: portableQuantized,
}

func normalizePortable(dst, x, scale []float32, mean, factor float32) {
	fillWith(dst, func(i int) float32 { return (x[i] - mean) * factor * scale[i] })
}

func normalizeBiasPortable(dst, x, scale, bias []float32, mean, factor float32) {
	fillWith(dst, func(i int) float32 { return (x[i]-mean)*factor*scale[i] + bias[i] })
}

// fillWith and sumOf are inlined together with the function they are given.
func fillWith[T any](dst []T, element func(i int) T) {
	for i := range dst {
		dst[i] = element(i)
	}
}

func sumOf(n int, term func(i int) float32) float32 {
	var total float64
	for i := range n {
		total += float64(term(i))
	}
	return float32(total)
}

func inFloat64(f func(float64) float64) unaryFunc {
	return func(dst, x []float32) { fillWith(dst, func(i int) float32 { return float32(f(float64(x[i]))) }) }
}

func noPrefetch(f unaryFunc) prefetchingFunc {
	return func(dst, x []float32, _, _ *byte) { f(dst, x) }
}

func pick(cond bool, x, y float32) float32 {
	if cond {
		return x
	}
	return y
}

func exp32(x float32) float32 { return float32(math.Exp(float64(x))) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func silu(x float64) float64 { return x * sigmoid(x) }

func gelu(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }

func geluTanh(x float64) float64 {
	return x * sigmoid(2*math.Sqrt2/math.SqrtPi*(x+0.044715*x*x*x))
}

// bfloat16 rounds to nearest, ties to even, and keeps a NaN from becoming an infinity.
func bfloat16(x float32) uint16 {
	const quiet, justUnderHalf = 0x40, 0x7fff
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | quiet
	}
	odd := bits >> 16 & 1
	return uint16((bits + justUnderHalf + odd) >> 16)
}
