package cpu

import (
	"context"
	"math"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// randomBatch is as many words as stay in the L1 cache beside their keys and values.
const randomBatch = 512

func randomKernel(name string) *kernel.Typed { return kernel.FindTyped(name, tensor.U64.String()) }

func hasRandomKernels(*graph.Node) bool { return randomKernel("random_bits") != nil }

func lowerRandom(c *compiler, n *graph.Node, args []*value) []*value {
	o := n.Op.(op.Random)
	d := o.Type.DType
	if d.IsNarrowFloat() {
		d = tensor.F32
	}
	sizes, views := strided.Coalesce(o.Type.Shape, o.Places)
	s := &randomStep{
		op: o, state: c.dense(args[0]), result: c.result(d, o.Type.Shape, nil), sizes: sizes, places: views[0],
		hash: randomKernel("random_bits"), distribute: randomKernel("random_uniform"),
	}
	if o.IsNormal() {
		s.distribute, s.tails = randomKernel("random_central_normal"), randomKernel("random_normal")
	}
	c.emit(s)
	return c.narrowed(n, s.result)
}

// randomStep gives the very numbers of the reference kernel. Narrow floats are left as float32s that round to them.
type randomStep struct {
	op               op.Random
	result, state    *value
	sizes            []int // with places, the fewest axes that describe the op's places
	places           strided.View
	hash, distribute *kernel.Typed
	tails            *kernel.Typed // takes the normal numbers that distribute declines
}

func (s *randomStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.state), writes: slots(s.result)}
}

func (s *randomStep) run(_ context.Context, env device.Env, f frame) error {
	first, increment, key := s.op.Counters(elements[uint64](f, s.state)[0])
	size := s.result.Shape.Size()
	costEach := 4.0 * split.Scalar
	if s.op.IsNormal() {
		costEach = split.Reference
	}
	split.Ranges(env, size, split.Tasks(env, costEach*float64(size)), func(lo, hi int) {
		batch := min(randomBatch, hi-lo)
		memory, space := scratch.Of[uint64](2 * batch)
		defer memory.Release()
		keys := space[batch:]
		for i := range keys {
			keys[i] = key
		}
		for start := lo; start < hi; start += batch {
			words := space[:min(batch, hi-start)]
			s.count(words, start, first, increment)
			s.hash.Run(len(words), address(words), address(words), address(keys), nil)
			s.store(f, start, words)
		}
	})
	return nil
}

func address[T any](x []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(x)) }

// count sets the counters of the elements from start on, in row-major order.
func (s *randomStep) count(counters []uint64, start int, first, increment uint64) {
	last := len(s.sizes) - 1
	step := uint64(s.places.Strides[last]) * increment
	for len(counters) > 0 {
		place := s.places.Offset
		for axis, index := last, start; axis >= 0; axis-- {
			place += index % s.sizes[axis] * s.places.Strides[axis]
			index /= s.sizes[axis]
		}
		restOfRow := counters[:min(len(counters), s.sizes[last]-start%s.sizes[last])]
		counter := first + uint64(place)*increment
		for i := range restOfRow {
			restOfRow[i] = counter
			counter += step
		}
		counters, start = counters[len(restOfRow):], start+len(restOfRow)
	}
}

// store turns words into the elements from start on. It may overwrite them.
func (s *randomStep) store(f frame, start int, words []uint64) {
	switch {
	case s.result.DType == tensor.U64:
		copy(elements[uint64](f, s.result)[start:], words)
	case s.result.DType == tensor.F64:
		s.op.Distribute(elements[float64](f, s.result)[start:], words)
	case s.op.IsNormal():
		s.normal(f.floats(s.result)[start:][:len(words)], words)
	default:
		s.uniform(f.floats(s.result)[start:], words)
	}
}

func (s *randomStep) uniform(values []float32, words []uint64) {
	if d := s.op.Type.DType; d.IsNarrowFloat() {
		unused := uint64(1)<<(64-d.Precision()) - 1
		for i := range words {
			words[i] &^= unused
		}
	}
	s.distribute.Run(len(words), address(values), address(words), nil, nil)
}

func (s *randomStep) normal(values []float32, words []uint64) {
	exact := func(i int) float64 {
		var value [1]float64
		s.op.Distribute(value[:], words[i:i+1])
		return value[0]
	}
	s.distribute.Run(len(words), address(values), address(words), nil, nil)
	var room [randomBatch]uint16
	places := placesOfNaNs(room[:], values)
	forWords, tailWords := scratch.Of[uint64](randomBatch)
	defer forWords.Release()
	forValues, tailValues := scratch.Of[float32](randomBatch)
	defer forValues.Release()
	for i, place := range places {
		tailWords[i] = words[place]
	}
	s.tails.Run(len(places), address(tailValues), address(tailWords), nil, nil)
	for i, place := range places {
		values[place] = tailValues[i]
		if declined := values[place] != values[place]; declined {
			values[place] = float32(exact(int(place)))
		}
	}
	d := s.op.Type.DType
	if !d.IsNarrowFloat() {
		return
	}
	// A float32 may have been rounded onto a tie between two narrow floats. Move it back towards the exact value.
	belowTie := uint32(1)<<(tensor.F32.Precision()-d.Precision()-1) - 1
	for i, v := range values {
		if math.Float32bits(v)&belowTie != 0 {
			continue
		}
		if excess := exact(i) - float64(v); excess != 0 {
			values[i] = math.Nextafter32(v, float32(math.Copysign(math.MaxFloat32, excess)))
		}
	}
}

// placesOfNaNs has no branch on the values, which would often be mispredicted. Room is as long as they are.
func placesOfNaNs(room []uint16, values []float32) []uint16 {
	const signBit, infinity = 1 << 31, 0x7f800000
	count := 0
	for i, v := range values {
		room[count] = uint16(i)
		count += int((infinity - math.Float32bits(v)&^signBit) >> 31)
	}
	return room[:count]
}
