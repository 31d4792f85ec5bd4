package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Windows are made of strided slices, one for each offset in the window, which the partitioner turns into halos.
func windowOps() lowerings {
	return lowerings{
		"stablehlo.reduce_window":      {variadic, 1, reduceWindow},
		"stablehlo.select_and_scatter": {3, 2, selectAndScatter},
	}
}

const (
	// shortWindow is the longest window that takes a slice for each offset.
	shortWindow = 8
	// maxOffsets bounds the window of select_and_scatter, which always does.
	maxOffsets = 1 << 14
)

// window has an entry in each list for each axis.
type window struct {
	sizes, strides, dilations []int
	// The operand is spaced out by baseDilations, and then padded.
	baseDilations, before, after []int
	// counts is the number of windows, and so the shape of the result.
	counts tensor.Shape
}

func (s statement) window(x *value) window {
	w := window{
		sizes:         s.sizes("window_dimensions", x.Rank(), 1),
		strides:       s.sizes("window_strides", x.Rank(), 1),
		dilations:     s.sizes("window_dilations", x.Rank(), 1),
		baseDilations: s.sizes("base_dilations", x.Rank(), 1),
	}
	w.before, w.after = s.padding(x.Rank())
	for axis, size := range x.Shape {
		padded := w.before[axis] + s.dilated(size, w.baseDilations[axis]) + w.after[axis]
		lastStart := padded - s.dilated(w.sizes[axis], w.dilations[axis])
		w.counts = append(w.counts, stepsBelow(lastStart+1, w.strides[axis]))
	}
	return w
}

// cumulative reports whether the window covers all of one axis up to each index or, in reverse, from it on.
func (w window) cumulative(shape tensor.Shape) (axis int, reverse, ok bool) {
	axis = slices.IndexFunc(w.sizes, func(size int) bool { return size > 1 })
	if axis < 0 || slices.Max(slices.Concat(w.strides, w.dilations, w.baseDilations)) > 1 {
		return 0, false, false
	}
	none := zeros(len(shape))
	reach := list.With(none, axis, shape[axis]-1)
	forward := slices.Equal(w.before, reach) && slices.Equal(w.after, none)
	reverse = slices.Equal(w.before, none) && slices.Equal(w.after, reach)
	spansAxis := slices.Equal(w.sizes, list.With(ones(len(shape)), axis, shape[axis]))
	return axis, reverse, spansAxis && (forward || reverse)
}

// reduceWindow pads its inputs and reduces along one axis at a time. JAX also writes a cumsum this way.
func reduceWindow(s statement) []*value {
	f, xs, initial := s.reduction()
	w := s.window(xs[0])
	if w.counts.Size() == 0 {
		return list.Map(initial, func(x *value) *value { return s.splat(x, w.counts) })
	}
	c, isCombiner := f.combiner()
	isSum := isCombiner && c == mesh.Sum && isZero(initial[0])
	if axis, reverse, ok := w.cumulative(xs[0].Shape); ok && isSum {
		return []*value{s.apply(op.CumSum{Axis: axis, Reverse: reverse}, xs[0])}
	}
	for i, x := range xs {
		xs[i] = s.pad(x, initial[i], w.before, w.after, w.baseDilations)
	}
	for axis, size := range slices.Backward(w.sizes) {
		spansAxis := size == xs[0].Shape[axis]
		if isCombiner && spansAxis && size > shortWindow {
			xs[0] = s.reshape(s.reduce(c, xs[0], []int{axis}), list.With(xs[0].Shape, axis, 1))
		} else {
			xs = f.slide(xs, axis, size, w.dilations[axis], w.counts[axis], w.strides[axis])
		}
	}
	return f.startingFrom(initial, xs)
}

// slide reduces count windows along one axis. A long window is two of half its length, so one of 1,000 takes
// some twenty slices.
func (f scalarRegion) slide(xs []*value, axis, size, dilation, count, stride int) []*value {
	at := func(xs []*value, offset int) []*value {
		return f.reader.sliceEach(xs, axis, offset*dilation, count, stride)
	}
	total, done := at(xs, 0), 1
	if size > shortWindow {
		half := size / 2
		halves := f.slide(xs, axis, half, dilation, xs[0].Shape[axis]-(half-1)*dilation, 1)
		total, done = f.on(at(halves, 0), at(halves, half)), 2*half
	}
	for offset := done; offset < size; offset++ {
		total = f.on(total, at(xs, offset))
	}
	return total
}

// selectAndScatter is the gradient of pooling. It finds which offset wins each window, and then spreads the source
// back, one offset at a time.
func selectAndScatter(s statement) []*value {
	x, source, initial := s.args[0], s.args[1], s.args[2]
	selects, combine := s.comparator(s.op.Regions[0], 1), s.reducer(s.op.Regions[1], 1)
	w := s.window(x)
	s.require(slices.Equal(source.Shape, w.counts),
		"the source needs the shape %v of the windows, got %v", w.counts, source.Type)
	s.require(initial.Rank() == 0, "the initial value must be 0-d, got %v", initial.Type)
	s.require(tensor.Shape(w.sizes).Check() == nil && tensor.Shape(w.sizes).Size() <= maxOffsets,
		"a window has at most %d elements, got %v", maxOffsets, w.sizes)
	s.require(!s.has("window_dilations") && !s.has("base_dilations"), "it takes no dilations")
	d := combine.Results[0].DType
	source, initial = s.cast(source, d), s.cast(initial, d)
	result := s.splat(initial, x.Shape)
	if source.Shape.Size() == 0 {
		return []*value{result}
	}
	winners := selects.winners(x, w)
	c, isCombiner := combine.combiner()
	for i, offset := range slices.Backward(w.offsets()) { // That is the order of the windows that reach one element.
		spread := func(y, fill *value) []*value { return []*value{s.toOperand(y, fill, w, offset, x.Shape)} }
		won := s.splat(s.eq(winners, i), w.counts)
		if isCombiner {
			identity := s.constant(op.Identity(c, d))
			result = combine.startingFrom([]*value{result}, spread(s.where(won, source, identity), identity))[0]
		} else {
			combined := combine.on([]*value{result}, spread(source, initial))[0]
			result = s.where(spread(won, s.literal(0, tensor.Bool))[0], combined, result)
		}
	}
	return []*value{result}
}

// winners returns the number of the offset that each window of x selects, or -1 if it is all padding.
// F says whether to keep the best element so far over the next one.
func (f scalarRegion) winners(x *value, w window) *value {
	r := f.reader
	padded := r.pad(x, r.literal(0, x.DType), w.before, w.after, ones(x.Rank()))
	winners := r.literal(-1, tensor.I32)
	var best *value
	for i, offset := range w.offsets() {
		candidate := r.apply(op.Slice{Start: offset, Step: w.strides, Shape: w.counts}, padded)
		wins := r.isOnOperand(w, offset, x.Shape)
		if i == 0 {
			best = candidate
		} else {
			keepsBest := f.on([]*value{best, candidate})[0]
			wins = r.and(wins, r.or(r.lt(winners, 0), r.not(keepsBest)))
			best = r.where(wins, candidate, best)
		}
		winners = r.where(wins, i, winners)
	}
	return winners
}

// toOperand puts the element of y for each window where an offset of that window is, in an operand of some shape.
func (r *reader) toOperand(y, fill *value, w window, offset []int, shape tensor.Shape) *value {
	before, after := zeros(len(shape)), zeros(len(shape))
	for axis, size := range shape {
		before[axis] = offset[axis] - w.before[axis]
		after[axis] = size - before[axis] - r.dilated(w.counts[axis], w.strides[axis])
	}
	return r.pad(y, fill, before, after, w.strides)
}

// offsets lists the indices of a window in row-major order.
func (w window) offsets() [][]int {
	offsets := [][]int{nil}
	for _, size := range w.sizes {
		var longer [][]int
		for _, offset := range offsets {
			for i := range size {
				longer = append(longer, append(slices.Clip(offset), i))
			}
		}
		offsets = longer
	}
	return offsets
}

// isOnOperand is true for each window in which an offset is on the operand, and not on its padding.
func (r *reader) isOnOperand(w window, offset []int, shape tensor.Shape) *value {
	all := r.literal(1, tensor.Bool)
	for axis, size := range shape {
		first := offset[axis] - w.before[axis]
		end := first + r.dilated(w.counts[axis], w.strides[axis])
		if first < 0 || end > size {
			at := r.add(r.mul(r.arange(tensor.I64, w.counts[axis]), w.strides[axis]), first)
			all = r.and(all, r.broadcast(r.inRange(at, 0, size), w.counts, []int{axis}))
		}
	}
	return all
}
