package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Seed returns the state of the random stream that a seed starts.
func Seed(seed int64) *tensor.Tensor {
	state := tensor.New(tensor.Type{DType: tensor.U64})
	tensor.Data[uint64](state)[0] = mix(uint64(seed) + golden)
	return state
}

// draw takes one step of the random stream, whatever the shape.
func draw(b *graph.Builder, kind distribution, shape tensor.Shape, d tensor.DType) *value {
	state := b.Stream()
	b.SetStream(add(state, 1))
	if b.Manual != nil {
		return onEachDevice(b, shape, func(all tensor.Shape) *value {
			return apply(Random{kind, tensor.Type{DType: d, Shape: all}, strided.RowMajor(all)}, state)
		})
	}
	return apply(Random{kind, tensor.Type{DType: d, Shape: shape}, strided.RowMajor(shape)}, state)
}

type distribution string

const (
	bits    distribution = "bits"
	uniform distribution = "uniform"
	normal  distribution = "normal"
)

// Random hashes the state of the stream, its argument, with each element's place in the whole
// tensor. So a block has the same values whichever device computes it.
type Random struct {
	kind   distribution
	Type   tensor.Type
	Places strided.View
}

func (o Random) Name() string                               { return "random_" + string(o.kind) }
func (o Random) Infer([]tensor.Type) ([]tensor.Type, error) { return oneResult(o.Type) }
func (o Random) Rule(args []tensor.Type) graph.Rule         { return elementwiseRule(o.Type.Rank(), args) }
func (Random) Cost(_, results []tensor.Type) hardware.Cost  { return elementwiseCost(results) }

func (o Random) Local(_, results []mesh.Box) graph.Op {
	return Random{o.kind, withShape(o.Type, results[0].Shape), o.Places.At(results[0].Start)}
}

// golden and mix are the increment and the finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
const (
	golden      = 0x9e3779b97f4a7c15
	firstMixer  = 0xbf58476d1ce4e5b9
	secondMixer = 0x94d049bb133111eb
)

func mix(z uint64) uint64 {
	z = (z ^ z>>30) * firstMixer
	z = (z ^ z>>27) * secondMixer
	return z ^ z>>31
}

// Counters says what is hashed: the word at a place is mix(mix(first + place·increment) ^ key).
func (Random) Counters(state uint64) (first, increment, key uint64) {
	first = mix(state)
	return first, golden, mix(^first) // The key is no mixed counter, which it would cancel to 0.
}

// IsNormal reports whether the values are normal. If not they are uniform, or else the words themselves, as U64.
func (o Random) IsNormal() bool { return o.kind == normal }

func (o Random) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	out, state := results[0], tensor.Data[uint64](args[0])[0]
	first, increment, key := o.Counters(state)
	size := o.Type.Shape.Size()
	words, values := newChunk[uint64](size), newChunk[float64](size)
	eachChunk(guard, o.Type.Shape, o.Places, func(done, length, start, step int) {
		for i := range length {
			words[i] = mix(mix(first+uint64(start+i*step)*increment) ^ key)
		}
		if o.kind == bits {
			copy(tensor.Data[uint64](out)[done:], words[:length])
			return
		}
		o.Distribute(values, words[:length])
		tensor.Store(out, done, 1, values[:length])
	})
	return nil
}

// Distribute turns random words into uniform or normal values.
func (o Random) Distribute(values []float64, words []uint64) {
	if o.kind == normal {
		for i, word := range words {
			values[i] = math.Sqrt2 * math.Erfinv((float64(int64(word>>12))+0.5)/(1<<51)-1)
		}
		return
	}
	precision := o.Type.DType.Precision()
	unit := math.Ldexp(1, -precision)
	for i, word := range words {
		values[i] = float64(int64(word>>(64-precision))) * unit
	}
}

func (o Random) Expansion([]tensor.Type) graph.Composite { return formula(o.hashed) }

// hashed computes in ops what [Random.Eval] does, for an export.
func (o Random) hashed(state *value) *value {
	b := state.Builder()
	word := func(bits uint64) *value {
		x := tensor.New(tensor.Type{DType: tensor.U64})
		tensor.Data[uint64](x)[0] = bits
		return b.Apply(Constant{x})[0]
	}
	xorShift := func(z *value, by int) *value { return pointwise("bitwise_xor", z, pointwise("right_shift", z, by)) }
	mixed := func(z *value) *value {
		z = mul(xorShift(z, 30), word(firstMixer))
		z = mul(xorShift(z, 27), word(secondMixer))
		return xorShift(z, 31)
	}
	inner := mixed(state)
	counters := inner
	for axis, stride := range o.Places.Strides {
		indices := b.Apply(Iota{Type: tensor.Type{DType: tensor.U64, Shape: o.Type.Shape}, Axis: axis})[0]
		counters = add(counters, mul(indices, word(uint64(stride)*golden)))
	}
	words := mixed(pointwise("bitwise_xor", mixed(counters), mixed(pointwise("bitwise_not", inner))))
	top := func(bits int, d tensor.DType) *value { return cast(pointwise("right_shift", words, 64-bits), d) }
	switch d := o.Type.DType; o.kind {
	case uniform:
		return cast(mul(top(d.Precision(), d.Accumulator()), math.Ldexp(1, -d.Precision())), d)
	case normal:
		betweenOnes := sub(mul(add(top(52, tensor.F64), 0.5), 0x1p-51), 1) // Never -1 or 1, which would give infinity.
		return cast(mul(pointwise("erf_inv", betweenOnes), math.Sqrt2), d)
	default:
		return words
	}
}
