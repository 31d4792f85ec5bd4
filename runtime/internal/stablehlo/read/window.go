package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Windows are made of strided slices, which the partitioner turns into halos.
func windowOps() lowerings {
	return lowerings{
		"stablehlo.reduce_window":      {variadic, 1, reduceWindow},
		"stablehlo.select_and_scatter": {3, 2, selectAndScatter},
	}
}

const (
	// fewTaps is the longest window that takes a slice for each element.
	fewTaps = 8
	// maxTaps bounds the window of select_and_scatter, which always does.
	maxTaps = 1 << 14
)

// window has an entry in each list for each axis. Counts is the shape of the result.
type window struct {
	sizes, strides, dilations, baseDilations, before, after []int
	counts                                                  tensor.Shape
}

func (s step) window(x *value) window {
	sizes := func(name string) []int { return s.sizes(name, x.Rank(), 1) }
	w := window{sizes: sizes("window_dimensions"), strides: sizes("window_strides"), dilations: sizes("window_dilations"), baseDilations: sizes("base_dilations")}
	w.before, w.after = s.padding(x.Rank())
	for axis, size := range x.Shape {
		room := w.before[axis] + s.dilated(size, w.baseDilations[axis]) + w.after[axis] - s.dilated(w.sizes[axis], w.dilations[axis])
		w.counts = append(w.counts, max(room+w.strides[axis], 0)/w.strides[axis])
	}
	return w
}

// running reports whether the window covers all of one axis up to each index, or from it on.
func (w window) running(shape tensor.Shape) (axis int, reverse, ok bool) {
	axis = slices.IndexFunc(w.sizes, func(size int) bool { return size > 1 })
	if axis < 0 || slices.Max(slices.Concat(w.strides, w.dilations, w.baseDilations)) > 1 {
		return 0, false, false
	}
	none := make([]int, len(shape))
	reach := list.With(none, axis, shape[axis]-1)
	reverse = slices.Equal(w.before, none) && slices.Equal(w.after, reach)
	forward := slices.Equal(w.before, reach) && slices.Equal(w.after, none)
	return axis, reverse, (forward || reverse) && slices.Equal(w.sizes, list.With(ones(len(shape)), axis, shape[axis]))
}

func reduceWindow(s step) []*value {
	k, xs, initial := s.reduction()
	w := s.window(xs[0])
	if w.counts.Size() == 0 {
		return list.Map(initial, func(x *value) *value { return s.fill(x, w.counts) })
	}
	c, known := k.combiner()
	if axis, reverse, ok := w.running(xs[0].Shape); ok && known && c == mesh.Sum && isZero(initial[0]) {
		return []*value{s.apply(op.CumSum{Axis: axis, Reverse: reverse}, xs[0])}
	}
	for i, x := range xs {
		xs[i] = s.pad(x, initial[i], w.before, w.after, w.baseDilations)
	}
	for axis, size := range slices.Backward(w.sizes) {
		if known && size > fewTaps && size == xs[0].Shape[axis] {
			xs[0] = s.reshape(s.reduce(c, xs[0], []int{axis}), list.With(xs[0].Shape, axis, 1))
		} else {
			xs = k.slide(xs, axis, size, w.dilations[axis], w.counts[axis], w.strides[axis])
		}
	}
	return k.startingFrom(initial, xs)
}

// slide reduces count windows along one axis. A long window is two of half its length.
func (k kernel) slide(xs []*value, axis, size, dilation, count, stride int) []*value {
	tap := func(xs []*value, i int) []*value { return k.reader.sliceEach(xs, axis, i*dilation, count, stride) }
	total, done := tap(xs, 0), 1
	if half := size / 2; size > fewTaps {
		halves := k.slide(xs, axis, half, dilation, xs[0].Shape[axis]-(half-1)*dilation, 1)
		total, done = k.on(tap(halves, 0), tap(halves, half)), 2*half
	}
	for i := done; i < size; i++ {
		total = k.on(total, tap(xs, i))
	}
	return total
}

// selectAndScatter finds which tap wins each window, and then spreads the source back tap by tap.
func selectAndScatter(s step) []*value {
	x, source, initial := s.args[0], s.args[1], s.args[2]
	keeps, combine, w := s.comparator(s.op.Regions[0], 1), s.reducer(s.op.Regions[1], 1), s.window(x)
	s.require(slices.Equal(source.Shape, w.counts), "the source needs the shape %v of the windows, got %v", w.counts, source.Type)
	s.require(initial.Rank() == 0, "the initial value must be 0-d, got %v", initial.Type)
	s.require(tensor.Shape(w.sizes).Check() == nil && tensor.Shape(w.sizes).Size() <= maxTaps, "a window has at most %d elements, got %v", maxTaps, w.sizes)
	s.require(!s.has("window_dilations") && !s.has("base_dilations"), "it takes no dilations")
	source, initial = s.cast(source, combine.Results[0].DType), s.cast(initial, combine.Results[0].DType)
	result := s.fill(initial, x.Shape)
	if source.Shape.Size() == 0 {
		return []*value{result}
	}
	no, taps := s.literal(0, tensor.Bool), w.taps()
	padded := s.pad(x, s.literal(0, x.DType), w.before, w.after, ones(x.Rank()))
	var best *value
	winner := s.literal(-1, tensor.I32)
	for i, tap := range taps {
		candidate, takes := s.apply(op.Slice{Start: tap, Step: w.strides, Shape: w.counts}, padded), s.inside(w, tap, x.Shape)
		if i == 0 {
			best = candidate
		} else {
			takes = s.and(takes, s.or(s.each("lt", winner, 0), s.not(keeps.on([]*value{best, candidate})[0])))
			best = s.where(takes, candidate, best)
		}
		winner = s.where(takes, i, winner)
	}
	c, known := combine.combiner()
	for i, tap := range slices.Backward(taps) { // That is the order of the windows that reach one element.
		before, after := make([]int, x.Rank()), make([]int, x.Rank())
		for axis, size := range x.Shape {
			before[axis] = tap[axis] - w.before[axis]
			after[axis] = size - before[axis] - s.dilated(w.counts[axis], w.strides[axis])
		}
		back := func(y, fill *value) []*value { return []*value{s.pad(y, fill, before, after, w.strides)} }
		won := s.fill(s.each("eq", winner, i), w.counts)
		if known {
			nothing := s.constant(op.Identity(c, source.DType))
			result = combine.startingFrom([]*value{result}, back(s.where(won, source, nothing), nothing))[0]
		} else {
			result = s.where(back(won, no)[0], combine.on([]*value{result}, back(source, initial))[0], result)
		}
	}
	return []*value{result}
}

// taps lists the indices of a window in row-major order.
func (w window) taps() [][]int {
	taps := [][]int{nil}
	for _, size := range w.sizes {
		var longer [][]int
		for _, tap := range taps {
			for i := range size {
				longer = append(longer, append(slices.Clip(tap), i))
			}
		}
		taps = longer
	}
	return taps
}

// inside is true for each window in which a tap is on the operand, and not on its padding.
func (r *reader) inside(w window, tap []int, shape tensor.Shape) *value {
	all := r.literal(1, tensor.Bool)
	for axis, size := range shape {
		if first := tap[axis] - w.before[axis]; first < 0 || first+r.dilated(w.counts[axis], w.strides[axis]) > size {
			at := r.add(r.mul(r.iota(tensor.I64, w.counts[axis:axis+1], 0), w.strides[axis]), first)
			all = r.and(all, r.broadcast(r.and(r.each("ge", at, 0), r.each("lt", at, size)), w.counts, []int{axis}))
		}
	}
	return all
}
