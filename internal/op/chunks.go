package op

import (
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// Reference kernels compute in 64 bits. They widen a chunk of a tensor at a time, and never a whole one.

// newChunk returns room for one chunk of n elements.
func newChunk[T any](n int) []T { return make([]T, min(n, limit.ChunkSize)) }

// mapChunks copies x to out, a chunk at a time. Change, unless nil, edits each chunk on its way.
func mapChunks[T tensor.Wide](guard *limit.Guard, out, x *tensor.Tensor, change func(chunk []T) error) error {
	size := out.Shape().Size()
	chunk := newChunk[T](size)
	for start, length := range guard.Chunks(size) {
		tensor.Load(chunk[:length], x, start, 1)
		if change != nil {
			if err := change(chunk[:length]); err != nil {
				return err
			}
		}
		tensor.Store(out, start, 1, chunk[:length])
	}
	return nil
}

// zipChunks sets each element of out to f of those of x and y. An argument of one element is repeated.
func zipChunks[T tensor.Wide](guard *limit.Guard, out, x, y *tensor.Tensor, f func(x, y T) T) {
	size := out.Shape().Size()
	load := func(chunk []T, from *tensor.Tensor, start int) {
		if from.Shape().Size() == 1 {
			tensor.Load(chunk, from, 0, 0)
		} else {
			tensor.Load(chunk, from, start, 1)
		}
	}
	xs, ys := newChunk[T](size), newChunk[T](size)
	for start, length := range guard.Chunks(size) {
		load(xs[:length], x, start)
		load(ys[:length], y, start)
		for i := range length {
			xs[i] = f(xs[i], ys[i])
		}
		tensor.Store(out, start, 1, xs[:length])
	}
}

// eachChunk walks a box in row-major order. It visits each chunk with the number of elements before it, its length,
// and where its elements lie in the view: at start, start+step and so on.
func eachChunk(guard *limit.Guard, shape []int, view strided.View, visit func(done, length, start, step int)) {
	sizes, views := strided.Coalesce(shape, view)
	last, done := len(sizes)-1, 0
	step := views[0].Strides[last]
	strided.Each(sizes[:last], views, func(at []int) {
		for start, length := range guard.Chunks(sizes[last]) {
			visit(done, length, at[0]+start*step, step)
			done += length
		}
	})
}

// loadAll widens a whole tensor, for a kernel that reads each element many times.
func loadAll[T tensor.Wide](guard *limit.Guard, x *tensor.Tensor) []T {
	values := limit.Make[T](guard, x.Shape().Size())
	for start, length := range guard.Chunks(len(values)) {
		tensor.Load(values[start:start+length], x, start, 1)
	}
	return values
}

// storeAll narrows some values into out, from an offset on.
func storeAll[T tensor.Wide](guard *limit.Guard, out *tensor.Tensor, offset int, values []T) {
	for start, length := range guard.Chunks(len(values)) {
		tensor.Store(out, offset+start, 1, values[start:start+length])
	}
}

// fillAll sets each of some values to one.
func fillAll[T tensor.Wide](guard *limit.Guard, values []T, value T) {
	for start, length := range guard.Chunks(len(values)) {
		for i := start; i < start+length; i++ {
			values[i] = value
		}
	}
}

// reader gives the elements of a tensor to a kernel that asks for them in ascending order, or nearly so.
type reader[T tensor.Wide] struct {
	guard *limit.Guard
	x     *tensor.Tensor
	// chunk holds the elements from start on.
	chunk []T
	start int
}

func newReader[T tensor.Wide](guard *limit.Guard, x *tensor.Tensor) *reader[T] {
	return &reader[T]{guard: guard, x: x, chunk: newChunk[T](x.Shape().Size())[:0]}
}

func (r *reader[T]) at(position int) T {
	if position < r.start || position >= r.start+len(r.chunk) {
		r.moveTo(position)
	}
	return r.chunk[position-r.start]
}

func (r *reader[T]) moveTo(position int) {
	length := min(limit.ChunkSize, r.x.Shape().Size()-position)
	r.guard.Work(length)
	r.start, r.chunk = position, r.chunk[:length]
	tensor.Load(r.chunk, r.x, position, 1)
}

// eachLine visits each line of a tensor along an axis, with its first position and its step. It
// also gives the line's first position in a result whose axis has resultSize elements.
func eachLine(shape tensor.Shape, axis, resultSize int, visit func(start, step, resultStart int)) {
	view := strided.RowMajor(shape)
	views := []strided.View{view, strided.RowMajor(list.With(shape, axis, resultSize))}
	strided.Each(list.With(shape, axis, 1), views, func(at []int) { visit(at[0], view.Strides[axis], at[1]) })
}
