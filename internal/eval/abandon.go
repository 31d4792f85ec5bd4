package eval

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// longWork is the number of elements and operations from which a kernel may take tens of milliseconds.
const longWork = 1 << 20

// NodeUntil is [Node], but returns as soon as ctx ends. A kernel cannot be stopped, so a long one then
// finishes in the background, and the caller must never reuse the memory of the results and arguments.
func NodeUntil(ctx context.Context, n *graph.Node, results, args []*tensor.Tensor) error {
	if ctx.Done() == nil || !isLong(n.Op, results, args) {
		return Node(n, results, args)
	}
	type outcome struct {
		err      error
		panicked any
	}
	done := make(chan outcome, 1)
	go func(results, args []*tensor.Tensor) {
		var o outcome
		defer func() {
			o.panicked = recover()
			done <- o
		}()
		o.err = Node(n, results, args)
	}(slices.Clone(results), slices.Clone(args))
	select {
	case <-ctx.Done():
		return ctx.Err()
	case o := <-done:
		if o.panicked != nil {
			panic(o.panicked)
		}
		return o.err
	}
}

func isLong(o graph.Op, results, args []*tensor.Tensor) bool {
	work := 0.0
	for _, tensors := range [][]*tensor.Tensor{results, args} {
		for _, x := range tensors {
			work += float64(x.Shape().Size())
		}
	}
	const tiny = 1 << 10 // No kernel is long on so few elements, and asking would slow a small op.
	if costed, ok := o.(graph.Costed); ok && work > tiny {
		work += costed.Cost(list.Map(args, (*tensor.Tensor).Type), list.Map(results, (*tensor.Tensor).Type)).Flops
	}
	return work >= longWork
}
