package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// Cond returns then(args) if a 0-d predicate is true, and else otherwise(args). Both are traced.
func (c *Client) Cond(
	ctx context.Context, predicate *Array, then, otherwise Func, args ...*Array,
) (results []*Array, err error) {
	defer c.finish("cond", &err)
	return c.stage(ctx, "cond", append([]*Array{predicate}, args...), func(t *trace) []*graph.Value {
		return op.Branch(t.Builder, t.value(predicate), t.deferredCall(then, args), t.deferredCall(otherwise, args))
	}), nil
}

// deferredCall returns a call that an op can make inside a region of its own.
func (t *trace) deferredCall(f Func, args []*Array) func() []*graph.Value {
	return func() []*graph.Value { return t.call(f, t.values(args)) }
}

// While applies body to a state for as long as test gives a true 0-d array. It has no gradient.
func (c *Client) While(ctx context.Context, test, body Func, state ...*Array) (results []*Array, err error) {
	defer c.finish("while_loop", &err)
	return c.stage(ctx, "while_loop", state, func(t *trace) []*graph.Value {
		if len(state) == 0 {
			t.Fail("the state must hold at least one tensor")
		}
		goesOn := func(state []*graph.Value) *graph.Value {
			answers := t.call(test, state)
			if len(answers) != 1 {
				t.Fail("the condition must return one tensor, got %d", len(answers))
			}
			return answers[0]
		}
		step := func(state []*graph.Value) []*graph.Value { return t.call(body, state) }
		return op.AddWhile(t.Builder, t.initialState(state), goesOn, step)
	}), nil
}

// ScanOptions configure [Client.Scan]. The zero value is ready for use.
type ScanOptions struct {
	// Length is the number of iterations. With xs it may be left zero, and their first axis gives it.
	Length  int
	Reverse bool
}

// Scan loops over the first axis of xs. Body takes the carry followed by a slice of each of xs, and
// returns the next carry followed by any ys. Scan returns the last carry followed by the stacked ys.
func (c *Client) Scan(ctx context.Context, body Func, carry, xs []*Array, o ScanOptions) (results []*Array, err error) {
	defer c.finish("scan", &err)
	return c.stage(ctx, "scan", slices.Concat(carry, xs), func(t *trace) []*graph.Value {
		switch {
		case o.Length < 0:
			t.Fail("the length cannot be negative, got %d", o.Length)
		case o.Length > 0 || len(xs) == 0:
		case xs[0].typ.Rank() == 0:
			t.Fail("give xs with a first axis, or the option length; got %v", list.Map(xs, (*Array).Type))
		default:
			o.Length = xs[0].typ.Shape[0]
		}
		step := func(carry, x []*graph.Value) []*graph.Value {
			next := t.call(body, slices.Concat(carry, x))
			if len(next) < len(carry) {
				t.Fail("the body must return its carry of %d tensors, got %d", len(carry), len(next))
			}
			return next
		}
		return op.AddScan(t.Builder, t.initialState(carry), t.values(xs), o.Length, o.Reverse, step)
	}), nil
}

// AsCounter marks a 0-d f32 array as made of a number. A loop whose state starts from the result counts exactly, where
// f32 would stop at 2^24.
func (a *Array) AsCounter(start float64) *Array {
	a.exclusive.Store(false)
	marks := extra{}
	if a.extra != nil {
		marks = *a.extra
	}
	marks.count = &start
	return &Array{signature: a.signature, blocks: a.blocks, extra: &marks}
}

func (t *trace) initialState(state []*Array) []*graph.Value {
	values := t.values(state)
	for i, a := range state {
		if a.extra != nil && a.extra.count != nil {
			values[i] = op.Counter(t.Builder, *a.extra.count)
		}
	}
	return values
}

// BlockFunc computes one device's blocks of some results from its blocks of the arguments, and says
// how the blocks of each result are laid out.
type BlockFunc func(blocks []*Array) ([]*Array, []*mesh.Attr, error)

// ShardMap runs body on every device of a mesh, with each argument laid out as in says. The devices
// talk only through the "comm." ops, and draw random values independently.
func (c *Client) ShardMap(
	ctx context.Context, m *mesh.Mesh, body BlockFunc, in []*mesh.Attr, args ...*Array,
) (results []*Array, err error) {
	defer c.finish("shard_map", &err)
	if len(in) != len(args) {
		fail("%d dist-attrs are given for %d tensors", len(in), len(args))
	}
	var out []*mesh.Attr
	keepingLayouts := func(blocks []*Array) (results []*Array, err error) {
		results, out, err = body(blocks)
		return results, err
	}
	return c.stage(ctx, "shard_map", args, func(t *trace) []*graph.Value {
		perDevice := func(blocks []*graph.Value) ([]*graph.Value, []*mesh.Attr) {
			results := t.call(keepingLayouts, blocks)
			if len(out) != len(results) {
				t.Fail("%d dist-attrs are given for %d results", len(out), len(results))
			}
			return results, out
		}
		return op.ShardMap(t.Builder, m, t.values(args), in, perDevice)
	}), nil
}
