// Package strided walks and copies boxes of elements that lie at regular steps in a tensor.
package strided

import (
	"slices"
)

// View places index i at Offset + Σ i[axis]·Strides[axis]. Both are in elements, not bytes.
type View struct {
	Offset  int
	Strides []int
}

// RowMajor is the view of a whole dense tensor.
func RowMajor(shape []int) View {
	strides, stride := make([]int, len(shape)), 1
	for axis, size := range slices.Backward(shape) {
		strides[axis] = stride
		stride *= size
	}
	return View{Strides: strides}
}

// At moves the origin of v to an index.
func (v View) At(index []int) View {
	for axis, i := range index {
		v.Offset += i * v.Strides[axis]
	}
	return v
}

// Step returns the view whose index i along one axis is index start + i·step of v.
func (v View) Step(axis, start, step int) View {
	strides := slices.Clone(v.Strides)
	strides[axis] *= step
	return View{v.Offset + start*v.Strides[axis], strides}
}

// Permute returns the view whose axis i is axis perm[i] of v.
func (v View) Permute(perm []int) View {
	strides := make([]int, len(perm))
	for i, axis := range perm {
		strides[i] = v.Strides[axis]
	}
	return View{v.Offset, strides}
}

// Spread returns a view with rank axes, in which axis i of v is axis axes[i], unless that is
// negative. The other axes are broadcast: a vector with axes {1} and rank 2 is a row that repeats.
func (v View) Spread(axes []int, rank int) View {
	strides := make([]int, rank)
	for i, axis := range axes {
		if axis >= 0 {
			strides[axis] = v.Strides[i]
		}
	}
	return View{v.Offset, strides}
}

// Coalesce describes the same walk with the fewest axes, and at least one. A shape of {2, 1, 3} with strides
// {3, 3, 1} becomes {6} with a stride of 1.
func Coalesce(shape []int, views ...View) ([]int, []View) {
	sizes, merged := make([]int, 0, len(shape)+1), make([]View, len(views))
	for i, v := range views {
		merged[i] = View{v.Offset, make([]int, 0, len(shape)+1)}
	}
	for axis, size := range shape {
		if size == 1 {
			continue
		}
		last := len(sizes) - 1
		joins := last >= 0
		for i, v := range views {
			joins = joins && merged[i].Strides[last] == size*v.Strides[axis]
		}
		if joins {
			sizes[last] *= size
		} else {
			sizes = append(sizes, size)
			last++
		}
		for i, v := range views {
			merged[i].Strides = append(merged[i].Strides[:last], v.Strides[axis])
		}
	}
	if len(sizes) == 0 {
		sizes = append(sizes, 1)
		for i := range merged {
			merged[i].Strides = append(merged[i].Strides, 1)
		}
	}
	return sizes, merged
}

// Each visits every index of shape in row-major order, with its position in each view. Axes of
// the views beyond those of shape stay at 0. The slice is reused between visits.
func Each(shape []int, views []View, visit func(at []int)) {
	if slices.Contains(shape, 0) {
		return
	}
	state := make([]int, len(shape)+len(views))
	index, at := state[:len(shape)], state[len(shape):]
	for i, v := range views {
		at[i] = v.Offset
	}
	for {
		visit(at)
		// Count as an odometer does: axes at their end go back to 0, and the next one goes up.
		axis := len(shape) - 1
		for ; axis >= 0 && index[axis] == shape[axis]-1; axis-- {
			for i, v := range views {
				at[i] -= index[axis] * v.Strides[axis]
			}
			index[axis] = 0
		}
		if axis < 0 {
			return
		}
		index[axis]++
		for i, v := range views {
			at[i] += v.Strides[axis]
		}
	}
}
