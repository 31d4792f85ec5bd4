package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/autodiff"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// Each transform traces its functions, even outside jit. They may use any other array by closure.

// Grad returns the results of f, and the gradient of the first, a 0-d float, by each of params.
// A gradient has its parameter's dtype and layout.
func (c *Client) Grad(ctx context.Context, f Func, params ...*Array) (results, gradients []*Array, err error) {
	defer c.finish("grad", &err)
	all := c.stage(ctx, "grad", params, spmd.Options{}, func(t *trace) []*graph.Value {
		values := t.values(params)
		if i := slices.IndexFunc(values, func(v *graph.Value) bool { return !v.DType.IsFloat() }); i >= 0 {
			t.Fail("the first argument must hold only floats, but has %v", values[i].Type)
		}
		t.noteTrained(values)
		t.noteTrained(list.Without(list.Map(params, (*Array).value), []*graph.Value{nil})) // As they are called outside a loop.
		r := t.Region(values, func(inner []*graph.Value) []*graph.Value {
			for i, v := range inner {
				v.Attr = params[i].attr
			}
			return t.call(f, inner)
		})
		loss := graph.Visible(r.Graph, r.Results)
		if len(loss) == 0 || loss[0].Rank() != 0 || !loss[0].DType.IsFloat() {
			t.Fail("the function must first return a 0-d float, but returns %v; reduce it with :sum() or :mean()", graph.Types(loss))
		}
		wanted, dy := make([]bool, len(r.Params)), make([]*graph.Value, len(r.Results))
		copy(graph.Visible(r.Graph, wanted), slices.Repeat([]bool{true}, len(values)))
		var backward graph.Backward
		outputs := t.Call(r, values, func(operands []*graph.Value) (outputs []*graph.Value) {
			outputs, backward = autodiff.Pullback(t.Builder, r.Graph, operands, wanted)
			return outputs
		})
		graph.Visible(r.Graph, dy)[0] = t.apply("ones", []any{[]int{}, loss[0].DType.String()}, nil)[0]
		dx := graph.Visible(r.Graph, backward(dy))[:len(values)]
		t.Origin.Backward = true
		for i, v := range values {
			dx[i] = autodiff.Finish(t.Builder, dx[i], v)
		}
		return slices.Concat(dx, outputs)
	})
	return all[len(params):], all[:len(params):len(params)], nil
}

// Checkpoint returns f(args). A gradient computes f again instead of keeping its inner values. Keep,
// unless nil, is given the name of each call in f that makes a matrix product or an attention, in
// order, and reports whether to keep that after all.
func (c *Client) Checkpoint(ctx context.Context, f Func, keep func(name string) bool, args ...*Array) (results []*Array, err error) {
	defer c.finish("checkpoint", &err)
	return c.stage(ctx, "checkpoint", args, spmd.Options{}, func(t *trace) []*graph.Value {
		return op.Checkpoint(t.Builder, func(n *graph.Node) bool { return keep != nil && keep(n.Origin.Op) }, t.thunk(f, args))
	}), nil
}

func (t *trace) thunk(f Func, args []*Array) func() []*graph.Value {
	return func() []*graph.Value { return t.call(f, t.values(args)) }
}

// Cond returns then(args) if a 0-d predicate is true, and else otherwise(args).
func (c *Client) Cond(ctx context.Context, predicate *Array, then, otherwise Func, args ...*Array) (results []*Array, err error) {
	defer c.finish("cond", &err)
	return c.stage(ctx, "cond", append([]*Array{predicate}, args...), spmd.Options{}, func(t *trace) []*graph.Value {
		return op.Branch(t.Builder, t.value(predicate), t.thunk(then, args), t.thunk(otherwise, args))
	}), nil
}

// Counters gives, by their places in the state of a loop, the numbers that some 0-d f32 arrays were made of.
// The loop counts with those exactly, where f32 would stop at 2^24.
type Counters map[int]float64

// start returns the values that a loop starts from.
func (t *trace) start(state []*Array, counters Counters) []*graph.Value {
	values := t.values(state)
	for i := range values {
		if n, ok := counters[i]; ok {
			values[i] = op.Counter(t.Builder, n)
		}
	}
	return values
}

// While applies body to a state for as long as test gives a true 0-d array. It has no gradient.
func (c *Client) While(
	ctx context.Context, test, body Func, state []*Array, counters Counters,
) (results []*Array, err error) {
	defer c.finish("while_loop", &err)
	return c.stage(ctx, "while_loop", state, spmd.Options{}, func(t *trace) []*graph.Value {
		if len(state) == 0 {
			t.Fail("the state must hold at least one tensor")
		}
		going := func(state []*graph.Value) *graph.Value {
			verdict := t.call(test, state)
			if len(verdict) != 1 {
				t.Fail("the condition must return one tensor, got %d", len(verdict))
			}
			return verdict[0]
		}
		return op.Loop(t.Builder, t.start(state, counters), going, func(state []*graph.Value) []*graph.Value { return t.call(body, state) })
	}), nil
}

// ScanOptions configure [Client.Scan].
type ScanOptions struct {
	// Length is the number of turns. If it is negative, the first axis of the xs gives it.
	Length   int
	Reverse  bool
	Counters Counters
}

// Scan loops over the first axis of xs. Body takes the carry followed by a slice of each of xs, and
// returns the next carry followed by any ys. Scan returns the last carry followed by the stacked ys.
func (c *Client) Scan(ctx context.Context, body Func, carry, xs []*Array, o ScanOptions) (results []*Array, err error) {
	defer c.finish("scan", &err)
	return c.stage(ctx, "scan", slices.Concat(carry, xs), spmd.Options{}, func(t *trace) []*graph.Value {
		if o.Length < 0 && (len(xs) == 0 || xs[0].typ.Rank() == 0) {
			t.Fail("give xs with a first axis, or the option length; got %v", list.Map(xs, (*Array).Type))
		} else if o.Length < 0 {
			o.Length = xs[0].typ.Shape[0]
		}
		return op.Sweep(t.Builder, t.start(carry, o.Counters), t.values(xs), o.Length, o.Reverse, func(carry, x []*graph.Value) []*graph.Value {
			next := t.call(body, slices.Concat(carry, x))
			if len(next) < len(carry) {
				t.Fail("the body must return its carry of %d tensors, got %d", len(carry), len(next))
			}
			return next
		})
	}), nil
}
