package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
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

// wide returns indices in a signed dtype that holds them, and any index into an axis of a size.
func (s step) wide(indices *value, size int) *value {
	switch indices.DType {
	case tensor.I8, tensor.I16, tensor.I32, tensor.U8, tensor.U16:
		return s.cast(indices, indexType(size))
	case tensor.U64:
		indices = s.each("minimum", indices, 1<<62)
	}
	s.require(indices.DType.IsInteger(), "indices must be integers, got %v", indices.Type)
	return s.cast(indices, tensor.I64)
}

// side is the part of one axis that a box covers.
type side struct {
	axis, size int
	start      *value
}

// box returns the sides that do not span their axes, each clamped to fit in x.
func (s step) box(x *value, sizes tensor.Shape, starts []*value) (sides []side) {
	s.require(len(starts) == x.Rank() && len(sizes) == x.Rank(), "%v needs a start and a size for each axis", x.Type)
	for axis, whole := range x.Shape {
		s.require(sizes[axis] <= whole, "a box of %v does not fit in %v", sizes, x.Type)
		s.require(starts[axis].Rank() == 0, "a start must be 0-d, got %v", starts[axis].Type)
		if sizes[axis] < whole {
			sides = append(sides, side{axis, sizes[axis], s.cast(s.clamp(s.wide(starts[axis], whole), 0, whole-sizes[axis]), indexType(whole))})
		}
	}
	return sides
}

// indices returns the indices that a side covers, and how they pick from x.
func (r *reader) indices(x *value, of side) (*value, op.Indexing) {
	indices := r.fill(of.start, tensor.Shape{of.size})
	if of.size > 1 {
		indices = r.add(indices, r.iota(indices.DType, indices.Shape, 0))
	}
	return indices, op.Indexing{Axis: of.axis, TableAxes: list.With(axesOf(x), of.axis, -1), IndexAxes: []int{of.axis}}
}

func (r *reader) take(x *value, of side) *value {
	if start, ok := integerOf(of.start); ok {
		return r.slice(x, of.axis, start, of.size, 1)
	}
	indices, indexing := r.indices(x, of)
	return r.apply(op.Gather{Indexing: indexing}, x, indices)
}

func dynamicSlice(s step) *value {
	x := s.first()
	for _, of := range s.box(x, s.sizes("slice_sizes", x.Rank(), 0), s.args[1:]) {
		x = s.take(x, of)
	}
	return x
}

func dynamicUpdateSlice(s step) *value {
	s.require(len(s.args) >= 2 && s.args[0].DType == s.args[1].DType, "it needs an operand and an update of one dtype")
	return s.overwrite(s.args[0], s.args[1], s.box(s.args[0], s.args[1].Shape, s.args[2:]))
}

func (r *reader) overwrite(x, update *value, sides []side) *value {
	switch {
	case update.Shape.Size() == 0:
		return x
	case len(sides) == 0:
		return update
	case len(sides) > 1:
		update = r.overwrite(r.take(x, sides[0]), update, sides[1:])
	}
	indices, indexing := r.indices(x, sides[0])
	return r.apply(op.ScatterSet{Indexing: indexing}, update, indices, x)
}

// access is a gather or a scatter as indices into one axis. That axis of the table is all those of the
// operand that a window moves along, merged.
type access struct {
	op.Indexing
	// order permutes the operand so that those axes are neighbours, and table is its shape once they are one.
	order []int
	table tensor.Shape
	// indices are clamped. Fits, with the axes batch of the picked elements, is false where they had to be.
	indices, fits *value
	batch         []int
}

// accessNames are what gather or scatter calls each part of its dimension numbers.
type accessNames struct{ window, collapsed, operandBatch, indexBatch, indexMap string }

// access checks the dimension numbers. Picked is the shape of the result, or of the updates.
func (s step) access(names accessNames, operand *value, starts *value, picked tensor.Shape) (a access) {
	vector := 0
	if s.has("index_vector_dim") {
		vector = s.int("index_vector_dim", 0, starts.Rank())
	}
	if vector == starts.Rank() {
		starts = s.reshape(starts, starts.Shape, []int{1})
	}
	startAxes := list.Without(axesOf(starts), []int{vector})
	a.batch = list.Without(list.Range(0, len(picked)), s.axes(names.window, len(picked)))
	s.require(slices.Equal(list.Pick(picked, a.batch), list.Pick(starts.Shape, startAxes)), "the indices %v do not match axes %v of %v", starts.Type, a.batch, picked)
	becomes, sizes, shared := s.windowOf(names, operand, picked, func(axis int) int {
		i := slices.Index(startAxes, axis)
		s.require(i >= 0, "%s has %d, which is no batch axis of the indices %v", names.indexBatch, axis, starts.Type)
		return a.batch[i]
	})
	mapped := s.ints(names.indexMap)
	s.distinct(names.indexMap+" and "+names.operandBatch, operand.Rank(), mapped, shared)
	s.require(len(mapped) == starts.Shape[vector], "%s has %d axes, but each index has %d", names.indexMap, len(mapped), starts.Shape[vector])

	moving := list.Filter(axesOf(operand), func(axis int) bool { return becomes[axis] < 0 || sizes[axis] < operand.Shape[axis] })
	still, size := list.Without(axesOf(operand), moving), list.Pick(operand.Shape, moving).Size()
	if len(moving) > 0 {
		a.Axis = moving[0]
	}
	a.order = slices.Insert(slices.Clone(still), a.Axis, moving...)
	a.table, a.TableAxes = slices.Insert(list.Pick(operand.Shape, still), a.Axis, size), slices.Insert(list.Pick(becomes, still), a.Axis, -1)
	a.IndexAxes = slices.Sorted(slices.Values(slices.Concat(a.batch, list.Without(list.Pick(becomes, moving), []int{-1}))))

	d, shape := indexType(size), list.Pick(picked, a.IndexAxes)
	var corner, within *value
	a.fits = s.literal(1, tensor.Bool)
	for axis, stride := operand.Rank()-1, 1; axis >= 0; axis-- {
		moves := slices.Contains(moving, axis)
		if i := slices.Index(mapped, axis); i >= 0 {
			start := s.wide(s.row(starts, vector, i), operand.Shape[axis])
			clamped := s.clamp(start, 0, operand.Shape[axis]-sizes[axis])
			if a.fits = s.and(a.fits, s.each("eq", start, clamped)); moves {
				corner = s.addScaled(corner, s.cast(clamped, d), stride)
			}
		}
		if moves && sizes[axis] > 1 {
			within = s.addScaled(within, s.iota(d, shape, slices.Index(a.IndexAxes, becomes[axis])), stride)
		}
		if moves {
			stride *= operand.Shape[axis]
		}
	}
	if corner == nil {
		corner = s.literal(0, d)
	}
	a.indices = s.addScaled(within, s.broadcast(corner, shape, a.among(a.batch)), 1)
	return a
}

// windowOf returns for each axis of the operand which axis of the picked elements it becomes, or -1,
// and the size of the window along it. It also returns the axes that are shared with the indices.
func (s step) windowOf(names accessNames, operand *value, picked tensor.Shape, ofIndices func(axis int) int) (becomes, sizes, shared []int) {
	shared, partners, window := s.ints(names.operandBatch), s.ints(names.indexBatch), s.ints(names.window)
	spanned := list.Without(axesOf(operand), s.distinct(names.collapsed+" and "+names.operandBatch, operand.Rank(), s.ints(names.collapsed), shared))
	s.require(len(spanned) == len(window), "%s needs %d axes for %v, got %v", names.window, len(spanned), operand.Type, window)
	s.require(len(shared) == len(partners), "%s and %s differ in length", names.operandBatch, names.indexBatch)
	becomes, sizes = slices.Repeat([]int{-1}, operand.Rank()), ones(operand.Rank())
	for i, to := range s.distinct(names.indexBatch, len(picked), window, list.Map(partners, ofIndices)) {
		axis := slices.Concat(spanned, shared)[i]
		becomes[axis], sizes[axis] = to, picked[to]
		s.require(sizes[axis] == operand.Shape[axis] || sizes[axis] < operand.Shape[axis] && i < len(spanned),
			"axis %d of %v does not fit axis %d of the operand %v", to, picked, axis, operand.Type)
	}
	return becomes, sizes, shared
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

// among returns which axes of the indices some axes of the picked elements are.
func (a access) among(axes []int) []int {
	return list.Map(axes, func(axis int) int { return slices.Index(a.IndexAxes, axis) })
}

func (r *reader) tableOf(operand *value, a access) *value {
	return r.reshape(r.transpose(operand, a.order), a.table)
}

func gather(s step) *value {
	x, result := s.args[0], s.result()
	names := accessNames{"offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims", "start_index_map"}
	a := s.within("dimension_numbers").access(names, x, s.args[1], result.Shape)
	if x.Shape.Size() == 0 || result.Shape.Size() == 0 {
		return s.fill(s.literal(0, x.DType), result.Shape)
	}
	return s.apply(op.Gather{Indexing: a.Indexing}, s.tableOf(x, a), a.indices)
}
