package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/loop"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// A value is a tensor of the program being compiled: a view of a buffer or, while its group is
// open, an elementwise op on other values.
type value struct {
	tensor.Type
	loop.Operand

	group *group
	op    graph.Op
	args  []*value
	// source is the node that its op is for, if there is one.
	source []*graph.Node
	// order lists the axes as they are to be stored, outermost first. Nil is row-major.
	order []int
	// streamed says that its group is to write it with non-temporal stores.
	streamed bool
	// uses counts the readers that are not in its group. A new value has one: whoever asked for it.
	uses int
}

// newValue adds a buffer, and returns the value that fills it with its axes in the given order.
func (c *compiler) newValue(t tensor.Type, b buffer, order []int) *value {
	return &value{Type: t, Operand: c.newBuffer(t, b, order), uses: 1}
}

// result is a new value for a step to write.
func (c *compiler) result(d tensor.DType, shape tensor.Shape, order []int) *value {
	return c.newValue(tensor.Type{DType: d, Shape: shape}, buffer{}, order)
}

func (c *compiler) newBuffer(t tensor.Type, b buffer, order []int) loop.Operand {
	b.Type, b.source = t, c.lowering
	c.buffers = append(c.buffers, b)
	return loop.Operand{Slot: len(c.buffers) - 1, View: layout(t.Shape, order)}
}

// layout returns the strides of a buffer whose axes are stored in an order: {1, 2} for [2, 3] in the order {1, 0}.
func layout(shape tensor.Shape, order []int) strided.View {
	if order == nil {
		return strided.RowMajor(shape)
	}
	return strided.RowMajor(list.Pick(shape, order)).Permute(list.Invert(order))
}

// viewed returns another view of the buffer of v.
func (v *value) viewed(shape tensor.Shape, view strided.View) *value {
	t := tensor.Type{DType: v.DType, Shape: shape}
	return &value{Type: t, Operand: loop.Operand{Slot: v.Slot, View: view}, uses: 1}
}

func (v *value) permuted(perm []int) *value {
	return v.viewed(list.Pick(v.Shape, perm), v.Permute(perm))
}

// stride returns the one stride that walks some axes of v in order, if there is one. It is 1 if
// they hold a single element.
func (v *value) stride(axes []int) (int, bool) {
	sizes, views := strided.Coalesce(list.Pick(v.Shape, axes), v.Permute(axes))
	return views[0].Strides[0], len(sizes) == 1
}

func (v *value) isRowMajor() bool {
	stride := 1
	for axis, size := range slices.Backward(v.Shape) {
		if size > 1 && v.Strides[axis] != stride {
			return false
		}
		stride *= size
	}
	return true
}

// stored returns v as a view of a buffer. If it is still in an open group, that becomes a step.
func (c *compiler) stored(v *value) *value {
	if v.group != nil {
		c.closeGroup(v.group)
	}
	return v
}

// dense returns v as a row-major view.
func (c *compiler) dense(v *value) *value {
	if c.stored(v).isRowMajor() {
		return v
	}
	return c.copied(v)
}

// whole returns v as the row-major view of a whole buffer.
func (c *compiler) whole(v *value) *value {
	if c.stored(v).isRowMajor() && v.Bytes() == c.buffers[v.Slot].Bytes() {
		return v
	}
	return c.copied(v)
}

// denseF32 returns v as most fused kernels take it.
func (c *compiler) denseF32(v *value) *value { return c.dense(c.cast(v, tensor.F32)) }

// narrowed returns the float32 results of a node in their own dtypes.
func (c *compiler) narrowed(n *graph.Node, results ...*value) []*value {
	for i, v := range results {
		results[i] = c.cast(v, n.Results[i].DType)
	}
	return results
}

// rowsOf takes the last axis as a row, and all the others as counting rows.
func rowsOf(x *value) (rows, length int) {
	last := x.Rank() - 1
	return x.Shape[:last].Size(), x.Shape[last]
}
