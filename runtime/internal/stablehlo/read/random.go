package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// The generators are those of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
// 1, 2, 3" (2011), with their words laid out as XLA's are on a CPU.
func randomOps() lowerings {
	return lowerings{
		"stablehlo.rng":               single(3, rng),
		"stablehlo.rng_bit_generator": {1, 0, randomBits},
	}
}

// rng draws from the runtime's own stream, since StableHLO leaves the values open.
func rng(s statement) *value {
	t := s.result()
	a, b := s.cast(s.args[0], tensor.F64), s.cast(s.args[1], tensor.F64)
	s.require(a.Rank() == 0 && b.Rank() == 0, "its first two operands must be 0-d")
	draw := func(kind string) *value { return s.call(kind, []int(t.Shape), map[string]any{"dtype": "f64"})[0] }
	if s.keyword("rng_distribution", "UNIFORM", "NORMAL") == "NORMAL" {
		mean, deviation := a, b
		return s.cast(s.add(mean, s.mul(draw("random.normal"), deviation)), t.DType)
	}
	low, high := a, b
	x := s.add(low, s.mul(draw("random.uniform"), s.sub(high, low)))
	if !t.DType.IsFloat() {
		return s.cast(s.pointwise("floor", x), t.DType)
	}
	x = s.cast(x, t.DType) // Rounding may reach the end of the range, which is left out.
	return s.where(s.lt(x, s.cast(high, t.DType)), x, s.cast(low, t.DType))
}

// halves splits 64-bit words into their low and high 32 bits.
func (r *reader) halves(x *value) []*value {
	return []*value{r.cast(x, tensor.U32), r.cast(r.shiftRight(x, 32), tensor.U32)}
}

func (r *reader) joinHalves(low, high *value) *value {
	return r.or(r.cast(low, tensor.U64), r.shiftLeft(r.cast(high, tensor.U64), 32))
}

// threefryCall is the custom call that JAX has for threefry on GPUs.
func threefryCall(s statement) []*value {
	s.ignore("backend_config") // It holds the number of elements.
	s.require(s.args[0].DType == tensor.U32, "it takes ui32, got %v", s.args[0].Type)
	return s.threefry(s.args[:2], s.args[2:])
}

// threefry is Threefry-2x32 with 20 rounds, in five groups of four.
func (r *reader) threefry(key, x []*value) []*value {
	const parity = 0x1BD11BDA
	rotations := [2][4]int{{13, 15, 26, 6}, {17, 29, 16, 24}}
	keys := []*value{key[0], key[1], r.xor(r.xor(key[0], key[1]), parity)}
	a, b := r.add(x[0], keys[0]), r.add(x[1], keys[1])
	for group := range 5 {
		for _, bits := range rotations[group%2] {
			a = r.add(a, b)
			b = r.xor(a, r.or(r.shiftLeft(b, bits), r.shiftRight(b, 32-bits)))
		}
		a = r.add(a, keys[(group+1)%3])
		b = r.add(b, r.add(keys[(group+2)%3], group+1))
	}
	return []*value{a, b}
}

// philox is Philox-4x32 with 10 rounds.
func (r *reader) philox(key, x []*value) []*value {
	multipliers, keySteps := [2]int{0xD2511F53, 0xCD9E8D57}, [2]int{0x9E3779B9, 0xBB67AE85}
	for range 10 {
		p := r.halves(r.mul(r.cast(x[0], tensor.U64), multipliers[0]))
		q := r.halves(r.mul(r.cast(x[2], tensor.U64), multipliers[1]))
		x = []*value{r.xor(r.xor(q[1], x[1]), key[0]), q[0], r.xor(r.xor(p[1], x[3]), key[1]), p[0]}
		key = []*value{r.add(key[0], keySteps[0]), r.add(key[1], keySteps[1])}
	}
	return x
}

// randomBits takes a state of a key and a counter, and returns the next state and the bits.
func randomBits(s statement) []*value {
	packed := s.args[0]
	isState := packed.DType == tensor.U64 && packed.Rank() == 1 && (packed.Shape[0] == 2 || packed.Shape[0] == 3)
	s.require(isState, "the state must be 2 or 3 of ui64, got %v", packed.Type)
	s.require(len(s.declared) == 2, "it gives a state and the bits")
	state := list.Map(list.Range(0, packed.Shape[0]), func(i int) *value { return s.index(packed, 0, i) })
	generate, t := s.philoxBits, s.declared[1]
	if s.keyword("rng_algorithm", "DEFAULT", "PHILOX", "THREE_FRY") == "THREE_FRY" {
		generate = s.threefryBits
	}
	bits := generate(state, t) // It moves the state on.
	return []*value{s.stack(0, state...), s.bitcast(s.cast(bits, t.DType.Unsigned()), t.DType)}
}

// counters returns the next so many values of the counter in a state, and moves it past them.
func (r *reader) counters(state []*value, shape tensor.Shape) *value {
	counters := r.add(r.arange(tensor.U64, shape.Size()), state[1])
	state[1] = r.add(state[1], shape.Size())
	return r.reshape(counters, shape)
}

func (r *reader) threefryBits(state []*value, t tensor.Type) *value {
	draw := func(shape tensor.Shape) []*value {
		return r.threefry(r.halves(state[0]), r.halves(r.counters(state, shape)))
	}
	if t.DType.Size() == 8 {
		pair := draw(t.Shape)
		return r.joinHalves(pair[0], pair[1])
	}
	// A counter gives two words. They are neighbours along the first even axis, or else the longest.
	shape := t.Shape
	if len(shape) == 0 {
		shape = tensor.Shape{1}
	}
	axis := slices.IndexFunc(shape, func(size int) bool { return size%2 == 0 })
	if axis < 0 {
		axis = slices.Index(shape, slices.Max(shape))
	}
	half := (shape[axis] + 1) / 2
	pairs := r.stack(axis+1, draw(list.With(shape, axis, half))...)
	words := r.reshape(pairs, list.With(shape, axis, 2*half))
	return r.reshape(r.slice(words, axis, 0, shape[axis], 1), t.Shape)
}

func (r *reader) philoxBits(state []*value, t tensor.Type) *value {
	perCounter, size := 4, t.Shape.Size()
	if t.DType.Size() == 8 {
		perCounter = 2
	}
	// The counter has 128 bits. A short state takes its key for the high half.
	start, high := state[1], state[2%len(state)]
	highOf := func(low *value) *value { return r.add(high, r.cast(r.lt(low, start), tensor.U64)) }
	count := stepsBelow(size, perCounter)
	low := r.counters(state, tensor.Shape{count})
	words := r.philox(r.halves(state[0]), slices.Concat(r.halves(low), r.halves(highOf(low))))
	if len(state) == 3 {
		state[2] = highOf(state[1])
	}
	if perCounter == 2 {
		words = []*value{r.joinHalves(words[0], words[1]), r.joinHalves(words[2], words[3])}
	}
	interleaved := r.reshape(r.stack(1, words...), []int{count * perCounter})
	return r.reshape(r.slice(interleaved, 0, 0, size, 1), t.Shape)
}
