package autodiff

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
)

// Finish returns the gradient by x that a program sees, given what a backward pass has added up, where nil is zero.
// It is laid out like x, and tagged, so that a memory report knows its bytes for a gradient's.
func Finish(b *graph.Builder, dx, x *graph.Value) *graph.Value {
	if dx == nil {
		dx = op.Zeros(b, x.Type)
	}
	dx = op.ShardedLike(dx, x)
	dx.Gradient = true
	return dx
}
