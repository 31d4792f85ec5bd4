// Package scratch lends out temporary float32 memory.
package scratch

import (
	"math/bits"
	"sync"
	"unsafe"
)

// Line is the number of float32s in a cache line.
const Line = 16

// pools[i] holds buffers of 2^i elements, which the allocator aligns to cache
// lines because their size is a power of two.
var pools [bits.UintSize]sync.Pool

// A Buffer is borrowed memory with arbitrary contents.
type Buffer struct {
	data []float32
	used int
}

// Get borrows a buffer from which slices of the given lengths can be taken.
func Get(lengths ...int) *Buffer {
	total := 0
	for _, n := range lengths {
		total += wholeLines(n)
	}
	class := bits.Len(uint(max(total, Line) - 1))
	if b, ok := pools[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{data: make([]float32, 1<<class)}
}

// Of borrows a buffer, and takes n elements of a type without pointers from it.
func Of[T any](n int) (*Buffer, []T) {
	floats := (n*int(unsafe.Sizeof(*new(T))) + 3) / 4
	b := Get(floats)
	return b, unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.Take(floats)))), n)
}

// Take returns the next n elements. They start on a cache line.
func (b *Buffer) Take(n int) []float32 {
	start := b.used
	b.used += wholeLines(n)
	return b.data[start : start+n : start+n]
}

// Release gives back the buffer and everything taken from it.
func (b *Buffer) Release() {
	b.used = 0
	pools[bits.Len(uint(len(b.data)-1))].Put(b)
}

// Stride returns a row stride for rows of n elements that is an odd number of
// cache lines, so that the rows spread over all the sets of a cache.
func Stride(n int) int { return wholeLines(n) | Line }

func wholeLines(n int) int { return (n + Line - 1) &^ (Line - 1) }
