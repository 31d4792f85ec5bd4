// Package list has the few slice helpers that the standard library lacks.
package list

import "slices"

// Map applies f to each item.
func Map[A, B any](items []A, f func(A) B) []B {
	mapped := make([]B, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// Filter returns a new slice of the items that keep accepts.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Pick returns the items at the given indices.
func Pick[S ~[]T, T any](items S, indices []int) S {
	return Map(indices, func(i int) T { return items[i] })
}

// Range returns start, start+1, ..., stop-1.
func Range(start, stop int) []int {
	numbers := make([]int, max(stop-start, 0))
	for i := range numbers {
		numbers[i] = start + i
	}
	return numbers
}

// Without returns the items that are not among the unwanted, in their order.
func Without[T comparable](items, unwanted []T) []T {
	return Filter(items, func(item T) bool { return !slices.Contains(unwanted, item) })
}

// With returns a copy of items in which item i is replaced.
func With[S ~[]T, T any](items S, i int, item T) S {
	changed := append(S{}, items...)
	changed[i] = item
	return changed
}

// Invert returns the inverse of a permutation: {1, 2, 0} for {2, 0, 1}.
func Invert(perm []int) []int {
	inverse := make([]int, len(perm))
	for i, p := range perm {
		inverse[p] = i
	}
	return inverse
}

// IsPrefix reports whether long starts with short.
func IsPrefix[T comparable](short, long []T) bool {
	return len(short) <= len(long) && slices.Equal(short, long[:len(short)])
}

// Indices returns the positions of the items that pass a test.
func Indices[T any](items []T, test func(T) bool) []int {
	return Filter(Range(0, len(items)), func(i int) bool { return test(items[i]) })
}

// Scatter is the inverse of [Pick]. Items a and b at positions 2 and 0, in a length of 4, give b, zero, a, zero.
func Scatter[T any](items []T, positions []int, length int) []T {
	all := make([]T, length)
	for i, position := range positions {
		all[position] = items[i]
	}
	return all
}

// Moved returns the permutation that moves one of some items. Of 4, moving 2 to 0 is 2 0 1 3.
func Moved(count, from, to int) []int {
	return slices.Insert(Without(Range(0, count), []int{from}), to, from)
}
