package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// The generators are those of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
// 1, 2, 3" (2011), with their words laid out as XLA's are on a CPU.
func randomOps() lowerings {
	return lowerings{"stablehlo.rng": single(3, rng), "stablehlo.rng_bit_generator": {1, 0, randomBits}}
}

// rng draws from the runtime's own stream, since StableHLO leaves the values open.
func rng(s step) *value {
	t, first, second := s.result(), s.cast(s.args[0], tensor.F64), s.cast(s.args[1], tensor.F64)
	s.require(first.Rank() == 0 && second.Rank() == 0, "its first two operands must be 0-d")
	draw := func(kind string) *value { return s.call(kind, []int(t.Shape), map[string]any{"dtype": "f64"})[0] }
	if s.text("rng_distribution") == "NORMAL" {
		return s.cast(s.add(first, s.mul(draw("random.normal"), second)), t.DType)
	}
	x := s.add(first, s.mul(draw("random.uniform"), s.sub(second, first)))
	if !t.DType.IsFloat() {
		return s.cast(s.each("floor", x), t.DType)
	}
	x = s.cast(x, t.DType) // Rounding may reach the end of the range, which is left out.
	return s.where(s.each("lt", x, s.cast(second, t.DType)), x, s.cast(first, t.DType))
}

// halves splits 64-bit words into their low and high 32 bits.
func (r *reader) halves(x *value) []*value {
	return []*value{r.cast(x, tensor.U32), r.cast(r.each("right_shift", x, 32), tensor.U32)}
}

func (r *reader) joined(low, high *value) *value {
	return r.or(r.cast(low, tensor.U64), r.each("left_shift", r.cast(high, tensor.U64), 32))
}

// threefry is Threefry-2x32 with 20 rounds.
func (r *reader) threefry(key, x []*value) []*value {
	keys := []*value{key[0], key[1], r.each("bitwise_xor", r.each("bitwise_xor", key[0], key[1]), 0x1BD11BDA)}
	a, b := r.add(x[0], keys[0]), r.add(x[1], keys[1])
	for group := range 5 {
		for _, by := range [2][4]int{{13, 15, 26, 6}, {17, 29, 16, 24}}[group%2] {
			a = r.add(a, b)
			b = r.each("bitwise_xor", a, r.or(r.each("left_shift", b, by), r.each("right_shift", b, 32-by)))
		}
		a, b = r.add(a, keys[(group+1)%3]), r.add(b, r.add(keys[(group+2)%3], group+1))
	}
	return []*value{a, b}
}

// philox is Philox-4x32 with 10 rounds.
func (r *reader) philox(key, x []*value) []*value {
	mixed := func(a, b, c *value) *value { return r.each("bitwise_xor", r.each("bitwise_xor", a, b), c) }
	for range 10 {
		p, q := r.halves(r.mul(r.cast(x[0], tensor.U64), 0xD2511F53)), r.halves(r.mul(r.cast(x[2], tensor.U64), 0xCD9E8D57))
		x = []*value{mixed(q[1], x[1], key[0]), q[0], mixed(p[1], x[3], key[1]), p[0]}
		key = []*value{r.add(key[0], 0x9E3779B9), r.add(key[1], 0xBB67AE85)}
	}
	return x
}

// randomBits takes a state of a key and a counter, and returns the next state and the bits.
func randomBits(s step) []*value {
	state := s.args[0]
	s.require(state.DType == tensor.U64 && state.Rank() == 1 && state.Shape[0] >= 2 && state.Shape[0] <= 3, "the state must be 2 or 3 of ui64, got %v", state.Type)
	s.require(len(s.declared) == 2, "it gives a state and the bits")
	t, words := s.declared[1], list.Map(list.Range(0, state.Shape[0]), func(i int) *value { return s.row(state, 0, i) })
	generate := s.philoxBits
	if s.text("rng_algorithm") == "THREE_FRY" {
		generate = s.threefryBits
	}
	bits := generate(words, t)
	return []*value{s.stack(0, words...), s.bitcast(s.cast(bits, t.DType.Unsigned()), t.DType)}
}

// counters returns the next so many values of the counter in a state, and moves it past them.
func (r *reader) counters(state []*value, shape tensor.Shape) *value {
	counters := r.add(r.iota(tensor.U64, tensor.Shape{shape.Size()}, 0), state[1])
	state[1] = r.add(state[1], shape.Size())
	return r.reshape(counters, shape)
}

func (r *reader) threefryBits(state []*value, t tensor.Type) *value {
	key := r.halves(state[0])
	if t.DType.Size() == 8 {
		pair := r.threefry(key, r.halves(r.counters(state, t.Shape)))
		return r.joined(pair[0], pair[1])
	}
	// A counter gives two words. They are neighbours along the first even axis, or else the longest.
	shape := slices.Clone(t.Shape)
	if len(shape) == 0 {
		shape = tensor.Shape{1}
	}
	axis := slices.IndexFunc(shape, func(size int) bool { return size%2 == 0 })
	if axis < 0 {
		axis = slices.Index(shape, slices.Max(shape))
	}
	half := (shape[axis] + 1) / 2
	pairs := r.stack(axis+1, r.threefry(key, r.halves(r.counters(state, list.With(shape, axis, half))))...)
	return r.reshape(r.slice(r.reshape(pairs, list.With(shape, axis, 2*half)), axis, 0, shape[axis], 1), t.Shape)
}

func (r *reader) philoxBits(state []*value, t tensor.Type) *value {
	each, size := 16/max(t.DType.Size(), 4), t.Shape.Size()
	// The counter has 128 bits. A short state takes its key for the high half.
	start, high := state[1], state[2%len(state)]
	carried := func(low *value) *value { return r.add(high, r.cast(r.each("lt", low, start), tensor.U64)) }
	low := r.counters(state, tensor.Shape{(size + each - 1) / each})
	words := r.philox(r.halves(state[0]), slices.Concat(r.halves(low), r.halves(carried(low))))
	if len(state) == 3 {
		state[2] = carried(state[1])
	}
	if each == 2 {
		words = []*value{r.joined(words[0], words[1]), r.joined(words[2], words[3])}
	}
	return r.reshape(r.slice(r.reshape(r.stack(1, words...), []int{low.Shape[0] * each}), 0, 0, size, 1), t.Shape)
}
