package mesh

import "github.com/tlua/tlua/runtime/tensor"

// Blocks is the number of positions that hold a block: 1 for a plain tensor.
func (a *Attr) Blocks() int {
	if a == nil {
		return 1
	}
	return a.mesh.Size()
}

// Box is a block of a tensor.
type Box struct {
	Start []int
	Shape tensor.Shape
}

// Block returns the part of a tensor that the device at a position holds. Blocks are
// ceil(size/devices) long, so the last ones may be short or empty, and position 0 has the largest.
// Five rows on four devices are blocks of 2, 2, 1 and 0.
func (a *Attr) Block(shape tensor.Shape, position int) Box {
	box := Box{make([]int, len(shape)), make([]int, len(shape))}
	for axis, size := range shape {
		box.Start[axis], box.Shape[axis] = a.Span(axis, size, position)
	}
	return box
}

// Span is one axis of [Attr.Block].
func (a *Attr) Span(axis, size, position int) (start, length int) {
	axes := a.Dim(axis)
	if len(axes) == 0 {
		return 0, size
	}
	parts := a.mesh.Parts(axes)
	block := (size + parts - 1) / parts
	start = min(size, block*a.mesh.Index(position, axes))
	return start, min(block, size-start)
}
