package read

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

func reductionOps() lowerings {
	return lowerings{
		"stablehlo.reduce": {variadic, 1, reduce},
		"stablehlo.map": {variadic, 1, func(s statement) []*value {
			s.implied("dimensions", axesOf(s.first())...)
			s.requireOneShape(s.args)
			return s.scalarRegion(s.op.Regions[0], len(s.args), 1).on(s.args)
		}},
	}
}

// reduction returns the region of a reduction, and its inputs and initial values in the region's dtypes.
func (s statement) reduction() (f scalarRegion, inputs, initial []*value) {
	count := len(s.args) / 2
	s.require(count > 0 && len(s.args)%2 == 0, "it needs an initial value for each input, got %d operands", len(s.args))
	inputs, initial = s.args[:count], s.args[count:]
	s.requireOneShape(inputs)
	for _, x := range initial {
		s.require(x.Rank() == 0, "an initial value must be 0-d, got %v", x.Type)
	}
	f = s.reducer(s.op.Regions[0], count)
	return f, f.promote(inputs), f.promote(initial)
}

func reduce(s statement) []*value {
	f, inputs, initial := s.reduction()
	shape := inputs[0].Shape
	axes := slices.Sorted(slices.Values(s.axes("dimensions", len(shape))))
	if list.Pick(shape, axes).Size() == 0 {
		kept := list.Pick(shape, otherAxes(len(shape), axes))
		return list.Map(initial, func(x *value) *value { return s.splat(x, kept) })
	}
	if c, ok := f.argExtreme(inputs, initial, axes); ok {
		index := s.apply(op.ArgExtreme{Combiner: c, Axis: axes[0]}, inputs[0])
		return []*value{s.reduce(c, inputs[0], axes), s.cast(index, inputs[1].DType)}
	}
	return f.startingFrom(initial, f.reduce(inputs, axes))
}

func (r *reader) reduce(c mesh.Combiner, x *value, axes []int) *value {
	if len(axes) == 0 {
		return x
	}
	return r.apply(op.Reduce{Combiner: c, Axes: axes}, x)
}

// reduce combines the elements along some axes, none of them empty.
func (f scalarRegion) reduce(xs []*value, axes []int) []*value {
	if c, ok := f.combiner(); ok {
		return []*value{f.reader.reduce(c, xs[0], axes)}
	}
	for _, axis := range slices.Backward(axes) {
		xs = f.treeReduce(xs, axis)
	}
	return xs
}

// treeReduce combines neighbours until one is left, and so keeps their order: a b c d e is ((a b) (c d)) e.
func (f scalarRegion) treeReduce(xs []*value, axis int) []*value {
	r := f.reader
	var leftOver [][]*value // The last element of each level whose size is odd.
	for size := xs[0].Shape[axis]; size > 1; size /= 2 {
		if size%2 == 1 {
			leftOver = append(leftOver, r.sliceEach(xs, axis, size-1, 1, 1))
		}
		xs = f.on(r.sliceEach(xs, axis, 0, size/2, 2), r.sliceEach(xs, axis, 1, size/2, 2))
	}
	for _, last := range slices.Backward(leftOver) {
		xs = f.on(xs, last)
	}
	return list.Map(xs, func(x *value) *value { return r.index(x, axis, 0) })
}

// argExtreme recognises the reduction that JAX writes for argmax and argmin. Its parameters are a value and its
// index, and then another value and its index.
func (f scalarRegion) argExtreme(inputs, initial []*value, axes []int) (mesh.Combiner, bool) {
	if len(inputs) != 2 || len(axes) != 1 || !isZero(initial[1]) {
		return 0, false
	}
	indices, isIota := inputs[1].Producer().(op.Iota)
	if !isIota || indices.Axis != axes[0] {
		return 0, false
	}
	for c, beats := range map[mesh.Combiner]string{mesh.Max: "gt", mesh.Min: "lt"} {
		// The first value wins if it is better or NaN, and its index also if they tie and that is lower.
		valueWins := fmt.Sprintf("bitwise_or(%s(0,2),ne(0,0))", beats)
		indexWins := fmt.Sprintf("bitwise_or(%s,bitwise_and(eq(0,2),lt(1,3)))", valueWins)
		if f.String() == fmt.Sprintf("select(%s,0,2) select(%s,1,3)", valueWins, indexWins) {
			return c, isSplatOf(initial[0], op.Identity(c, inputs[0].DType))
		}
	}
	return 0, false
}
