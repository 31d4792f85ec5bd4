package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// cutIntoBlocks makes two axes of build: the block, and the place in it. The blocks are those of the
// devices, so no data moves. Five elements in 2 parts become [2, 3], with one of fill at the end.
func cutIntoBlocks(x *value, axis, parts int, fill any) *value {
	length := (x.Shape[axis] + parts - 1) / parts
	x = padWith(x, make([]int, x.Rank()), list.With(x.Shape, axis, parts*length), fill)
	return reshape(x, slices.Concat(x.Shape[:axis], []int{parts, length}, x.Shape[axis+1:]))
}

// joinBlocks makes one axis of an axis and the next.
func joinBlocks(x *value, axis int) *value {
	return reshape(x, slices.Concat(x.Shape[:axis], []int{x.Shape[axis] * x.Shape[axis+1]}, x.Shape[axis+2:]))
}
