package graph

import (
	"context"
	"iter"
)

// CheckContext abandons a pass whose context is done. [Catch] returns the context's error.
func CheckContext(ctx context.Context) {
	if err := ctx.Err(); err != nil {
		panic(&Error{Err: err})
	}
}

// Each yields the items with their indices, and calls [CheckContext] before each.
// A pass ranges over it wherever the number of items grows with the program or the mesh.
func Each[T any](ctx context.Context, items []T) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for i, item := range items {
			CheckContext(ctx)
			if !yield(i, item) {
				return
			}
		}
	}
}

// EachBackward is [Each] from the last item to the first.
func EachBackward[T any](ctx context.Context, items []T) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for i := len(items) - 1; i >= 0; i-- {
			CheckContext(ctx)
			if !yield(i, items[i]) {
				return
			}
		}
	}
}
