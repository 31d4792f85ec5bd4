package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/autodiff"
)

// Grad returns the results of f, and the gradient of the first, a 0-d float, by each of params.
// A gradient has its parameter's dtype and layout.
func (c *Client) Grad(ctx context.Context, f Func, params ...*Array) (results, gradients []*Array, err error) {
	defer c.finish("grad", &err)
	all := c.stage(ctx, "grad", params, func(t *trace) []*graph.Value {
		results, gradients := t.differentiate(f, params)
		return slices.Concat(gradients, results)
	})
	return all[len(params):], slices.Clip(all[:len(params)]), nil
}

func (t *trace) differentiate(f Func, params []*Array) (results, gradients []*graph.Value) {
	values := t.floats(params, "the first argument")
	for i, v := range values {
		t.noteTrained(v)
		if params[i].Traced() { // Inside a loop, that is another value: the one from outside.
			t.noteTrained(params[i].value())
		}
	}
	forward := t.traceAt(f, params, values)
	returned := graph.Visible(forward.Graph, forward.Results)
	if len(returned) == 0 || returned[0].Rank() != 0 || !returned[0].DType.IsFloat() {
		t.Fail("the function must first return a 0-d float, but returns %v; reduce it with :sum() or :mean()",
			graph.Types(returned))
	}

	wanted := firstVisible(forward.Graph, len(values))
	var backward graph.Backward
	results = t.Call(forward, values, func(operands []*graph.Value) (results []*graph.Value) {
		results, backward = autodiff.Pullback(t.Builder, forward.Graph, operands, wanted)
		return results
	})

	dy := make([]*graph.Value, len(forward.Results))
	graph.Visible(forward.Graph, dy)[0] = t.apply("ones", []any{[]int{}, returned[0].DType.String()}, nil)[0]
	return results, t.finished(graph.Visible(forward.Graph, backward(dy))[:len(values)], values)
}

// noteTrained marks a value as a weight, for reports, and those of which it is a copy in another layout or dtype.
func (t *trace) noteTrained(v *graph.Value) {
	if t.trained == nil {
		return
	}
	t.trained[v] = true
	if v.Node != nil && len(v.Node.Args) == 1 {
		t.noteTrained(v.Node.Args[0])
	}
}

// Checkpoint returns f(args). A gradient computes f again instead of keeping its inner values. Keep,
// unless nil, is given the name of each call in f that makes a matmul or an attention, in
// order, and reports whether to keep that after all.
func (c *Client) Checkpoint(
	ctx context.Context, f Func, keep func(name string) bool, args ...*Array,
) (results []*Array, err error) {
	defer c.finish("checkpoint", &err)
	keeps := func(n *graph.Node) bool { return keep != nil && keep(n.Origin.Op) }
	return c.stage(ctx, "checkpoint", args, func(t *trace) []*graph.Value {
		return op.Checkpoint(t.Builder, keeps, t.deferredCall(f, args))
	}), nil
}
