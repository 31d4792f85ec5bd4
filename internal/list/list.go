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
