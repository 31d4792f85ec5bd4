package read

import (
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// A dynamic slice is a gather along each axis that it does not span, and its update a scatter.

// signedIndices returns indices in a signed dtype that holds them, and any index into an axis of a size.
func (r *reader) signedIndices(indices *value, size int) *value {
	r.require(indices.DType.IsInteger(), "indices must be integers, got %v", indices.Type)
	switch indices.DType {
	case tensor.U64:
		return r.cast(r.pointwise("minimum", indices, 1<<62), tensor.I64)
	case tensor.I64, tensor.U32:
		return r.cast(indices, tensor.I64)
	}
	return r.cast(indices, indexType(size))
}

// interval is the part of one axis that a dynamic slice covers.
type interval struct {
	axis, size int
	start      *value
}

// intervals returns those of a slice that do not span their axes, each clamped to fit in x.
func (r *reader) intervals(x *value, sizes tensor.Shape, starts []*value) (intervals []interval) {
	r.require(len(starts) == x.Rank() && len(sizes) == x.Rank(), "%v needs a start and a size for each axis", x.Type)
	for axis, whole := range x.Shape {
		r.require(sizes[axis] <= whole, "a box of %v does not fit in %v", sizes, x.Type)
		r.require(starts[axis].Rank() == 0, "a start must be 0-d, got %v", starts[axis].Type)
		if sizes[axis] < whole {
			start := r.clamp(r.signedIndices(starts[axis], whole), 0, whole-sizes[axis])
			intervals = append(intervals, interval{axis, sizes[axis], r.cast(start, indexType(whole))})
		}
	}
	return intervals
}

func (r *reader) indicesOf(part interval) *value {
	starts := r.splat(part.start, tensor.Shape{part.size})
	if part.size <= 1 {
		return starts
	}
	return r.add(starts, r.arange(starts.DType, part.size))
}

func (r *reader) take(x *value, part interval) *value {
	if start, ok := integerOf(part.start); ok {
		return r.slice(x, part.axis, start, part.size, 1)
	}
	return r.apply(op.Gather{Indexing: indexingAlong(x, part.axis, part.axis)}, x, r.indicesOf(part))
}

func dynamicSlice(s statement) *value {
	x := s.first()
	for _, part := range s.intervals(x, s.sizes("slice_sizes", x.Rank(), 0), s.args[1:]) {
		x = s.take(x, part)
	}
	return x
}

func dynamicUpdateSlice(s statement) *value {
	s.require(len(s.args) >= 2 && s.args[0].DType == s.args[1].DType, "it needs an operand and an update of one dtype")
	x, update, starts := s.args[0], s.args[1], s.args[2:]
	return s.overwrite(x, update, s.intervals(x, update.Shape, starts))
}

// overwrite stores an update in x. With several intervals, it first stores it in the slab of x that the first covers.
func (r *reader) overwrite(x, update *value, parts []interval) *value {
	switch {
	case update.Shape.Size() == 0:
		return x
	case len(parts) == 0:
		return update
	case len(parts) > 1:
		update = r.overwrite(r.take(x, parts[0]), update, parts[1:])
	}
	axis := parts[0].axis
	return r.apply(op.ScatterSet{Indexing: indexingAlong(x, axis, axis)}, update, r.indicesOf(parts[0]), x)
}
