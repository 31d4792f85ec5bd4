package read

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// A ragged product cuts one axis of its first operand into groups, by their sizes. It is one of our grouped products,
// which take the group of each index instead. An index past the last group counts as zeros in both.

func raggedDot(s statement) *value {
	x, y, sizes := s.args[0], s.args[1], s.args[2]
	numbers := s.within("ragged_dot_dimension_numbers")
	o := numbers.dotAxes(x, y)
	ragged, groupOfY := numbers.axes("lhs_ragged_dimensions", x.Rank()), numbers.axes("rhs_group_dimensions", y.Rank())
	s.require(len(ragged) == 1 && sizes.Rank() > 0 && sizes.DType.IsInteger(),
		"it needs one ragged dimension, and integers for the sizes of the groups")
	if slices.Contains(o.Batch[0], ragged[0]) {
		return s.dot(o, x, y)
	}
	ends := s.apply(op.CumSum{Axis: sizes.Rank() - 1}, s.cast(sizes, tensor.I64))
	if slices.Contains(o.Contract[0], ragged[0]) {
		return s.raggedContraction(o, x, y, ragged[0], ends)
	}
	s.require(len(groupOfY) == 1, "it needs one group dimension")
	return s.raggedRows(o, x, y, ragged[0], groupOfY[0], ends)
}

// raggedRows multiplies each row of x by the matrix of its group in y.
func (s statement) raggedRows(o op.Dot, x, y *value, ragged, groupOfY int, ends *value) *value {
	s.requireMultipliable(o, x, y)
	s.distinct("the batching, contracting and group dimensions", y.Rank(), o.Batch[1], o.Contract[1], []int{groupOfY})
	s.require(y.Shape[groupOfY] == ends.Shape[ends.Rank()-1], "%v needs a size for each of its groups", y.Type)
	x, y, rounding := s.factors(x, y)
	rowAxes := slices.Concat(o.Batch[0], o.Free(0, x.Rank()))
	columnAxes := list.Without(o.Free(1, y.Rank()), []int{groupOfY})
	grouping, groups := s.groupOfEach(x, rowAxes, len(o.Batch[0]), ragged, ends)
	matrices := s.reshape(s.transpose(y, []int{groupOfY}, o.Batch[1], o.Contract[1], columnAxes),
		[]int{grouping.Count, list.Pick(y.Shape, o.Contract[1]).Size(), list.Pick(y.Shape, columnAxes).Size()})
	product := op.GroupedMatmul{Grouping: grouping, DType: s.result().DType, Rounding: rounding}
	return s.reshape(s.apply(product, s.asRows(x, rowAxes, o.Contract[0]), matrices, groups), s.result().Shape)
}

// raggedContraction sums over each group on its own. The groups are the first axis of the result.
func (s statement) raggedContraction(o op.Dot, x, y *value, ragged int, ends *value) *value {
	s.requireMultipliable(o, x, y)
	x, y, rounding := s.factors(x, y)
	rowAxes := func(side int) []int { return slices.Concat(o.Batch[side], o.Contract[side]) }
	grouping, groups := s.groupOfEach(x, rowAxes(0), len(o.Batch[0]), ragged, ends)
	left, right := s.asRows(x, rowAxes(0), o.Free(0, x.Rank())), s.asRows(y, rowAxes(1), o.Free(1, y.Rank()))
	t := s.result()
	product := op.GroupedOuter{Grouping: grouping, Matrices: grouping.Count, DType: t.DType, Rounding: rounding}
	return s.reshape(s.apply(product, left, right, groups), t.Shape)
}

func (s statement) requireMultipliable(o op.Dot, x, y *value) {
	agree := func(axes [2][]int) bool {
		return slices.Equal(list.Pick(x.Shape, axes[0]), list.Pick(y.Shape, axes[1]))
	}
	s.require(agree(o.Batch) && agree(o.Contract), "cannot multiply %v by %v", x.Type, y.Type)
}

// asRows returns x as [the row axes..., 1, the other axes as one].
func (r *reader) asRows(x *value, rowAxes, others []int) *value {
	width := list.Pick(x.Shape, others).Size()
	return r.reshape(r.transpose(x, rowAxes, others), list.Pick(x.Shape, rowAxes), []int{1, width})
}

// groupOfEach returns the group of each row of x, as [the row axes..., 1]. The first of those are the batch axes, and
// each index of them has groups of its own. Ends is [groups], or has before that the row axes before the ragged one.
func (r *reader) groupOfEach(x *value, rowAxes []int, batchRank, ragged int, ends *value) (op.Grouping, *value) {
	rows, place := list.Pick(x.Shape, rowAxes), slices.Index(rowAxes, ragged)
	outer, count := ends.Shape[:ends.Rank()-1], ends.Shape[ends.Rank()-1]
	r.require(count > 0 && (len(outer) == 0 || slices.Equal(outer, rows[:place])),
		"the sizes of the groups, %v, do not fit %v", ends.Shape, x.Type)
	pairs := append(slices.Clone(rows[:place+1]), count)
	endOfEach := r.broadcast(r.cast(ends, tensor.I64), pairs, append(list.Range(0, len(outer)), place+1))
	isPast := r.cast(r.ge(r.iota(tensor.I64, pairs, place), endOfEach), tensor.I32)
	groups := r.reduce(mesh.Sum, isPast, []int{place + 1})

	// A row past the last group gets a number past all of them.
	batches := rows[:batchRank].Size()
	if batches > 1 {
		batch := r.reshape(r.arange(tensor.I32, batches), rows[:batchRank])
		groups = r.add(r.mul(groups, batches), r.broadcast(batch, groups.Shape, axesOf(batch)))
	}
	groups = r.reshape(r.broadcast(groups, rows, axesOf(groups)), rows, []int{1})
	return op.Grouping{Count: count * batches}, groups
}

// For a CPU, JAX writes a ragged product as a dense one. Each group gets a copy of the rows, [groups, rows, width],
// with zeros outside its own. That is not what an accelerator is given, so it is made ragged again.

// expandedRaggedDot returns nil unless the product of x and y is such a one.
func (s statement) expandedRaggedDot(o op.Dot, x, y *value) *value {
	rows, ends := maskedCopies(x)
	if rows == nil || y.Rank() != 3 {
		return nil
	}
	are := func(axes [2][]int, want ...int) bool {
		return slices.Equal(axes[0], want) && slices.Equal(axes[1], want)
	}
	if len(o.Batch[0]) == 0 && slices.Equal(o.Contract[0], []int{2, 0}) && len(o.Contract[1]) == 2 {
		return s.raggedRows(op.Dot{Contract: [2][]int{{1}, o.Contract[1][:1]}}, rows, y, 0, o.Contract[1][1], ends)
	}
	others, otherEnds := maskedCopies(y)
	if others != nil && are(o.Batch, 0) && are(o.Contract, 1) && otherEnds.Node.Args[0] == ends.Node.Args[0] {
		return s.raggedContraction(op.Dot{Contract: [2][]int{{0}, {0}}}, rows, others, 0, ends)
	}
	return nil
}

// maskedCopies takes apart where(starts <= row && row < ends, rows, 0), in which ends is a cumulative sum and starts
// is that shifted by one. It returns nils for any other value.
func maskedCopies(x *value) (rows, ends *value) {
	if x.Rank() != 3 || !graph.Is[op.Select](x.Producer()) || !isZero(x.Node.Args[2]) {
		return nil, nil
	}
	mask := x.Node.Args[0]
	if !isPointwise(mask, "bitwise_and") {
		return nil, nil
	}
	from, upTo := mask.Node.Args[0], mask.Node.Args[1]
	if !isPointwise(from, "le") || !isPointwise(upTo, "lt") || from.Node.Args[1] != upTo.Node.Args[0] {
		return nil, nil
	}
	row, isIota := from.Node.Args[1].Producer().(op.Iota)
	rows, ends = broadcastFrom(x.Node.Args[1], 1, 2), broadcastFrom(upTo.Node.Args[1], 0)
	starts := broadcastFrom(from.Node.Args[0], 0)
	if !isIota || row.Axis != 1 || rows == nil || ends == nil || starts == nil || !areBounds(starts, ends) {
		return nil, nil
	}
	return rows, ends
}

func isPointwise(x *value, name op.Pointwise) bool {
	own, _ := x.Producer().(op.Pointwise)
	return own == name
}

// broadcastFrom returns the value whose axes are some axes of x, and which x repeats along the others, or else nil.
func broadcastFrom(x *value, axes ...int) *value {
	o, ok := x.Producer().(op.Broadcast)
	if !ok || !slices.Equal(o.Axes, axes) || !slices.Equal(x.Node.Args[0].Shape, list.Pick(x.Shape, axes)) {
		return nil
	}
	return x.Node.Args[0]
}

// areBounds reports whether ends is a cumulative sum, and starts is 0 and then all of that but its last.
func areBounds(starts, ends *value) bool {
	sum, isSum := ends.Producer().(op.CumSum)
	if !isSum || sum.Reverse || !graph.Is[op.Concat](starts.Producer()) || len(starts.Node.Args) != 2 {
		return false
	}
	first, rest := starts.Node.Args[0], starts.Node.Args[1]
	if graph.Is[op.Slice](first.Producer()) {
		first = first.Node.Args[0]
	}
	cut, isCut := rest.Producer().(op.Slice)
	isShifted := isCut && rest.Node.Args[0] == ends && cut.Start[0] == 0 && cut.Step[0] == 1
	return isZero(first) && isShifted && rest.Shape[0] == ends.Shape[0]-1
}
