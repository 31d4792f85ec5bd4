package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

func indexOps() lowerings {
	return lowerings{
		"stablehlo.gather":               single(2, gather),
		"stablehlo.dynamic_gather":       single(3, gather),
		"stablehlo.scatter":              {variadic, 1, scatter},
		"stablehlo.dynamic_slice":        single(variadic, dynamicSlice),
		"stablehlo.dynamic_update_slice": single(variadic, dynamicUpdateSlice),
	}
}

func gather(s statement) *value {
	// The type of the result has the sizes, and we do not rely on the order of the indices.
	s.ignore("slice_sizes", "indices_are_sorted")
	x, result := s.args[0], s.result()
	w := s.within("dimension_numbers").windows(mlir.GatherNames, x, s.args[1], result.Shape)
	flat := s.flatten(w)
	if x.Shape.Size() == 0 || result.Shape.Size() == 0 {
		return s.splat(s.literal(0, x.DType), result.Shape)
	}
	return s.apply(op.Gather{Indexing: flat.Indexing}, s.tableOf(x, flat), flat.indices)
}

// indexWindows is a gather or a scatter as StableHLO has it: a window of the operand at each vector of starts.
type indexWindows struct {
	// operand and picked are shapes. The picked elements are the result of a gather, or the updates of a scatter.
	operand, picked tensor.Shape
	// starts has the vectors along vectorAxis. Their entry i is the start along axis started[i] of the operand.
	starts     *value
	vectorAxis int
	started    []int
	// batch lists the axes of the picked elements that are the other axes of starts.
	batch []int
	// For each axis of the operand, becomes is its axis among the picked elements or -1, and sizes that of a window.
	becomes, sizes []int
}

// windows checks the dimension numbers of a gather or a scatter.
func (a attributes) windows(names mlir.DimensionNames, operand, starts *value, picked tensor.Shape) indexWindows {
	w := indexWindows{operand: operand.Shape, picked: picked, starts: starts, started: a.ints(names.IndexMap)}
	w.vectorAxis = a.intOr(0, "index_vector_dim", 0, starts.Rank())
	if w.vectorAxis == starts.Rank() {
		w.starts = a.reshape(starts, starts.Shape, []int{1})
	}
	window, startAxes := a.axes(names.Window, len(picked)), otherAxes(w.starts.Rank(), []int{w.vectorAxis})
	w.batch = otherAxes(len(picked), window)
	a.require(slices.Equal(list.Pick(picked, w.batch), list.Pick(w.starts.Shape, startAxes)),
		"the indices %v do not match axes %v of %v", w.starts.Type, w.batch, picked)

	// A batching axis is in both the operand and the starts, and each index of it has its own windows.
	batching := a.ints(names.OperandBatch)
	batchingInPicked := list.Map(a.ints(names.IndexBatch), func(axis int) int {
		i := slices.Index(startAxes, axis)
		a.require(i >= 0, "%s has %d, which is no batch axis of the indices %v", names.IndexBatch, axis, w.starts.Type)
		return w.batch[i]
	})
	a.require(len(batching) == len(batchingInPicked),
		"%s and %s differ in length", names.OperandBatch, names.IndexBatch)
	a.distinct(names.IndexMap+" and "+names.OperandBatch, operand.Rank(), w.started, batching)
	a.require(len(w.started) == w.starts.Shape[w.vectorAxis],
		"%s has %d axes, but each index has %d", names.IndexMap, len(w.started), w.starts.Shape[w.vectorAxis])
	dropped := a.distinct(names.Collapsed+" and "+names.OperandBatch, operand.Rank(), a.ints(names.Collapsed), batching)
	inWindow := otherAxes(operand.Rank(), dropped)
	a.require(len(inWindow) == len(window),
		"%s needs %d axes for %v, got %v", names.Window, len(inWindow), operand.Type, window)

	w.becomes, w.sizes = slices.Repeat([]int{-1}, operand.Rank()), ones(operand.Rank())
	targets := a.distinct(names.IndexBatch, len(picked), window, batchingInPicked)
	for i, axis := range slices.Concat(inWindow, batching) {
		size, whole := picked[targets[i]], operand.Shape[axis]
		mayBeShorter := i < len(inWindow)
		a.require(size == whole || size < whole && mayBeShorter,
			"axis %d of %v does not fit axis %d of the operand %v", targets[i], picked, axis, operand.Type)
		w.becomes[axis], w.sizes[axis] = targets[i], size
	}
	return w
}

// flatIndexing is a gather or a scatter as ours are: indices into one axis of a table. That axis is all those of the
// operand that a window moves along, merged. So x[i, :, j] on [6, 4, 5] takes row 5·i + j of a table of [30, 4].
type flatIndexing struct {
	op.Indexing
	// order permutes the operand so that those axes are neighbours, and table is its shape once they are one.
	order []int
	table tensor.Shape
	// indices are clamped. Fits, with the axes batch of the picked elements, is false where they had to be.
	indices, fits *value
	batch         []int
}

func (r *reader) flatten(w indexWindows) flatIndexing {
	moves := func(axis int) bool { return w.becomes[axis] < 0 || w.sizes[axis] < w.operand[axis] }
	moving := list.Filter(list.Range(0, len(w.operand)), moves)
	still := otherAxes(len(w.operand), moving)
	flat := flatIndexing{batch: w.batch, fits: r.literal(1, tensor.Bool)}
	if len(moving) > 0 {
		flat.Axis = moving[0]
	}
	rows := list.Pick(w.operand, moving).Size()
	flat.order = slices.Insert(slices.Clone(still), flat.Axis, moving...)
	flat.table = slices.Insert(list.Pick(w.operand, still), flat.Axis, rows)
	flat.TableAxes = slices.Insert(list.Pick(w.becomes, still), flat.Axis, -1)
	movingInPicked := list.Without(list.Pick(w.becomes, moving), []int{-1})
	flat.IndexAxes = slices.Sorted(slices.Values(slices.Concat(w.batch, movingInPicked)))

	// The row of an element is that of its window's corner, plus its own offset in the window.
	d, shape := indexType(rows), list.Pick(w.picked, flat.IndexAxes)
	var corner, offset *value
	stride := 1
	for axis, size := range slices.Backward(w.operand) {
		entry := slices.Index(w.started, axis)
		if entry >= 0 {
			start := r.signedIndices(r.index(w.starts, w.vectorAxis, entry), size)
			clamped := r.clamp(start, 0, size-w.sizes[axis])
			flat.fits = r.and(flat.fits, r.eq(start, clamped))
			if moves(axis) {
				corner = r.addScaled(corner, r.cast(clamped, d), stride)
			}
		}
		if !moves(axis) {
			continue
		}
		if w.sizes[axis] > 1 {
			offset = r.addScaled(offset, r.iota(d, shape, slices.Index(flat.IndexAxes, w.becomes[axis])), stride)
		}
		stride *= size
	}
	if corner == nil {
		corner = r.literal(0, d)
	}
	flat.indices = r.addScaled(offset, r.broadcast(corner, shape, flat.inIndices(w.batch)), 1)
	return flat
}

// addScaled is total + x·factor, where a nil total is 0.
func (r *reader) addScaled(total, x *value, factor int) *value {
	if factor != 1 {
		x = r.mul(x, factor)
	}
	if total == nil {
		return x
	}
	return r.add(total, x)
}

// inIndices returns which axis of the indices each of some axes of the picked elements is, or -1.
func (flat flatIndexing) inIndices(axes []int) []int {
	return list.Map(axes, func(axis int) int { return slices.Index(flat.IndexAxes, axis) })
}

func (r *reader) tableOf(operand *value, flat flatIndexing) *value {
	return r.reshape(r.transpose(operand, flat.order), flat.table)
}
