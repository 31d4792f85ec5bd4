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
		"stablehlo.map": {variadic, 1, func(s step) []*value {
			s.sameShapes(append(s.args, s.first()))
			return s.kernel(s.op.Regions[0], len(s.args), 1).on(s.args)
		}},
	}
}

// reduction returns the region of a reduction, and its inputs and initial values in the region's dtypes.
func (s step) reduction() (k kernel, inputs, initial []*value) {
	count := len(s.args) / 2
	s.require(count > 0 && len(s.args)%2 == 0, "it needs an initial value for each input, got %d operands", len(s.args))
	s.sameShapes(s.args[:count])
	for _, x := range s.args[count:] {
		s.require(x.Rank() == 0, "an initial value must be 0-d, got %v", x.Type)
	}
	k = s.reducer(s.op.Regions[0], count)
	return k, k.widen(s.args[:count]), k.widen(s.args[count:])
}

func reduce(s step) []*value {
	k, inputs, initial := s.reduction()
	shape := inputs[0].Shape
	axes := slices.Sorted(slices.Values(s.axes("dimensions", len(shape))))
	if list.Pick(shape, axes).Size() == 0 {
		return list.Map(initial, func(x *value) *value { return s.fill(x, list.Pick(shape, list.Without(axesOf(inputs[0]), axes))) })
	}
	if c, ok := argExtreme(k, inputs, initial, axes); ok {
		index := s.apply(op.ArgExtreme{Combiner: c, Axis: axes[0]}, inputs[0])
		return []*value{s.reduce(c, inputs[0], axes), s.cast(index, inputs[1].DType)}
	}
	return k.startingFrom(initial, k.reduce(inputs, axes))
}

func (r *reader) reduce(c mesh.Combiner, x *value, axes []int) *value {
	if len(axes) == 0 {
		return x
	}
	return r.apply(op.Reduce{Combiner: c, Axes: axes}, x)
}

// reduce combines the elements along some axes, none of them empty. A kernel of no known kind
// combines neighbours until one is left, and so keeps their order.
func (k kernel) reduce(xs []*value, axes []int) []*value {
	r := k.reader
	if c, ok := k.combiner(); ok {
		return []*value{r.reduce(c, xs[0], axes)}
	}
	for _, axis := range slices.Backward(axes) {
		var tail []*value
		for size := xs[0].Shape[axis]; size > 1; size /= 2 {
			if size%2 == 1 {
				if last := r.sliceEach(xs, axis, size-1, 1, 1); tail == nil {
					tail = last
				} else {
					tail = k.on(last, tail)
				}
			}
			xs = k.on(r.sliceEach(xs, axis, 0, size/2, 2), r.sliceEach(xs, axis, 1, size/2, 2))
		}
		if tail != nil {
			xs = k.on(xs, tail)
		}
		xs = list.Map(xs, func(x *value) *value { return r.row(x, axis, 0) })
	}
	return xs
}

// argExtreme recognises the reduction that JAX writes for argmax and argmin.
func argExtreme(k kernel, inputs, initial []*value, axes []int) (mesh.Combiner, bool) {
	if len(inputs) != 2 || len(axes) != 1 || !isZero(initial[1]) {
		return 0, false
	}
	indices, counts := inputs[1].Producer().(op.Iota)
	for c, beats := range map[mesh.Combiner]string{mesh.Max: "gt", mesh.Min: "lt"} {
		wins := fmt.Sprintf("bitwise_or(%s(0,2),ne(0,0))", beats)
		if k.String() == fmt.Sprintf("select(%s,0,2) select(bitwise_or(%[1]s,bitwise_and(eq(0,2),lt(1,3))),1,3)", wins) {
			return c, counts && indices.Axis == axes[0] && holds(initial[0], op.Identity(c, inputs[0].DType))
		}
	}
	return 0, false
}
