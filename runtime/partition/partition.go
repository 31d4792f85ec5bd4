// Package partition cuts a shape into pieces for parallel work, outermost axes first, as XLA's CPU
// backend does.
//
// A layout lists axes from minor to major, and nil means row-major. Counts and pieces are ordered
// outermost axis first.
package partition

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// outermostFirst returns the sizes of shape in storage order.
func outermostFirst(shape tensor.Shape, layout []int) ([]int, error) {
	if err := shape.Check(); err != nil || layout == nil {
		return shape, err
	}
	if !slices.Equal(slices.Sorted(slices.Values(layout)), list.Range(0, len(shape))) {
		return nil, fmt.Errorf("layout %v must list each axis of shape %v once", tensor.Shape(layout), shape)
	}
	sizes := list.Pick(shape, layout)
	slices.Reverse(sizes)
	return sizes, nil
}

// Assign returns how many pieces to cut each of the outermost axes into. Their product is at most
// target, and each count is at least 1. Shape [5,3,2] with a target of 16 starts at 2 pieces an axis,
// the cube root rounded down, and then raises the first count as far as the target allows: 4, 2, 2.
func Assign(shape tensor.Shape, layout []int, target int) ([]int, error) {
	sizes, err := outermostFirst(shape, layout)
	if err != nil {
		return nil, err
	}
	if target < 1 {
		return nil, fmt.Errorf("the target must be at least 1 piece, got %d", target)
	}
	// Cut no more axes than it takes to reach the target. An axis has at most a piece for each index.
	var limits []int
	mostPieces := 1
	for _, size := range sizes {
		limits = append(limits, max(size, 1))
		mostPieces *= max(size, 1)
		if mostPieces >= target {
			break
		}
	}
	target = min(target, mostPieces)
	even := root(target, len(limits))
	counts := list.Map(limits, func(limit int) int { return min(limit, even) })
	for i, limit := range limits {
		others := tensor.Shape(counts).Size() / counts[i]
		counts[i] = max(counts[i], min(limit, target/others))
	}
	return counts, nil
}

// root is the largest number whose k-th power is at most n. Floating point would give 3 for the
// cube root of 64.
func root(n, k int) int {
	fits := func(base int) bool {
		rest := n
		for range k {
			rest /= base
		}
		return rest >= 1
	}
	low, high := 1, n
	for low < high {
		middle := high - (high-low)/2
		if fits(middle) {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low
}

// Span is the part of one axis in a piece: Size indices from Start, which counts from 0.
type Span struct{ Start, Size int }

// Iterator lists the pieces of a shape.
type Iterator struct{ sizes, counts []int }

// NewIterator cuts the outermost axes into the given numbers of pieces.
func NewIterator(shape tensor.Shape, layout, counts []int) (*Iterator, error) {
	sizes, err := outermostFirst(shape, layout)
	if err != nil {
		return nil, err
	}
	if len(counts) > len(sizes) {
		return nil, fmt.Errorf("counts %v cut more axes than shape %v has", tensor.Shape(counts), shape)
	}
	for i, count := range counts {
		if count < 1 || count > max(sizes[i], 1) {
			return nil, fmt.Errorf("an axis of size %d cannot be cut into %d pieces", sizes[i], count)
		}
	}
	return &Iterator{slices.Clone(sizes), slices.Clone(counts)}, nil
}

// Count is the number of pieces.
func (it *Iterator) Count() int { return tensor.Shape(it.counts).Size() }

// Get returns a piece, with a span for each axis that is cut. The last piece of an axis takes the
// whole remainder: 5 indices in 3 pieces are spans of 1, 1 and 3.
func (it *Iterator) Get(index int) ([]Span, error) {
	if index < 0 || index >= it.Count() {
		return nil, fmt.Errorf("piece %d is out of range: there are %d", index, it.Count())
	}
	spans := make([]Span, len(it.counts))
	for axis, count := range slices.Backward(it.counts) {
		width := it.sizes[axis] / count
		i := index % count
		spans[axis] = Span{i * width, width}
		if i == count-1 {
			spans[axis].Size = it.sizes[axis] - i*width
		}
		index /= count
	}
	return spans, nil
}
