package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/autodiff"
)

// JVP is forward mode. It returns the results of f at some primals, and the derivative of each along the tangents,
// which are shaped like the primals. That of a result which is not a float is zeros.
func (c *Client) JVP(ctx context.Context, f Func, primals, tangents []*Array) (results, dy []*Array, err error) {
	defer c.finish("jvp", &err)
	all := c.stage(ctx, "jvp", slices.Concat(primals, tangents), func(t *trace) []*graph.Value {
		values := t.floats(primals, "the primals")
		dx := t.shapedLike(tangents, values, "tangent")
		body := t.traceAt(f, primals, values)
		var dy []*graph.Value
		results := t.Call(body, values, func(operands []*graph.Value) (results []*graph.Value) {
			tangents := make([]*graph.Value, len(operands))
			copy(graph.Visible(body.Graph, tangents), dx)
			results, dy = autodiff.Pushforward(t.Builder, body.Graph, operands, tangents)
			return results
		})
		dy = graph.Visible(body.Graph, dy)
		for i, y := range results {
			if dy[i] == nil {
				dy[i] = op.Zeros(t.Builder, y.Type)
			}
			dy[i] = op.ShardedLike(dy[i], y)
		}
		return slices.Concat(results, dy)
	})
	return slices.Clip(all[:len(all)/2]), all[len(all)/2:], nil
}

// Pullback maps the gradients of a function's first results to those of its arguments.
type Pullback func(ctx context.Context, dy ...*Array) (dx []*Array, err error)

// VJP is reverse mode. It returns the results of f at some primals, and their pullback, which may be called any number
// of times. That keeps only what f read, and computes the forward pass again unless it is in the same program.
func (c *Client) VJP(ctx context.Context, f Func, primals ...*Array) (results []*Array, pull Pullback, err error) {
	defer c.finish("vjp", &err)
	var body graph.Region
	all := c.stage(ctx, "vjp", primals, func(t *trace) (kept []*graph.Value) {
		values := t.floats(primals, "the primals")
		body = t.traceAt(f, primals, values)
		results := t.Call(body, values, func(operands []*graph.Value) []*graph.Value {
			kept = operands
			return t.Inline(body.Graph, operands)
		})
		return slices.Concat(kept, results)
	})
	operands := all[:len(body.Params)]
	return all[len(operands):], c.pullback(body.WithoutEffects(), operands, len(primals)), nil
}

// pullback returns that of g at some operands, by as many of its visible parameters as there are primals.
func (c *Client) pullback(g *graph.Graph, operands []*Array, primals int) Pullback {
	return func(ctx context.Context, dy ...*Array) (dx []*Array, err error) {
		defer c.finish("vjp", &err)
		return c.stage(ctx, "vjp", slices.Concat(operands, dy), func(t *trace) []*graph.Value {
			values := t.values(operands)
			results, backward := autodiff.Pullback(t.Builder, g, values, firstVisible(g, primals))
			visible := graph.Visible(g, results)
			seeds := make([]*graph.Value, len(results))
			copy(graph.Visible(g, seeds), t.shapedLike(dy, visible[:min(len(dy), len(visible))], "cotangent"))
			return t.finished(graph.Visible(g, backward(seeds))[:primals], graph.Visible(g, values))
		}), nil
	}
}

// Jacobian returns the derivative of each output of f by each of params, which has the axes of the one and then those
// of the other. F returns those outputs, and any further results that are only passed on.
func (c *Client) Jacobian(
	ctx context.Context, f func(params []*Array) (outputs, further []*Array, err error), params ...*Array,
) (blocks [][]*Array, further []*Array, err error) {
	defer c.finish("jacobian", &err)
	var outputCount int
	all := c.stage(ctx, "jacobian", params, func(t *trace) []*graph.Value {
		values := t.floats(params, "the first argument")
		body := t.traceAt(func(params []*Array) ([]*Array, error) {
			outputs, further, err := f(params)
			if err == nil {
				outputCount = len(t.floats(outputs, "the function's first result"))
			}
			return slices.Concat(outputs, further), err
		}, params, values)
		outputs := graph.Visible(body.Graph, list.Range(0, len(body.Results)))[:outputCount]
		inputs := graph.Visible(body.Graph, list.Range(0, len(body.Params)))[:len(params)]
		var blocks [][]*graph.Value
		results := t.Call(body, values, func(operands []*graph.Value) []*graph.Value {
			results := t.Inline(body.Graph, operands)
			blocks = autodiff.Jacobian(t.Builder, body.Graph, operands, outputs, inputs)
			return results
		})
		return append(slices.Concat(blocks...), results[outputCount:]...)
	})
	for range outputCount {
		blocks, all = append(blocks, slices.Clip(all[:len(params)])), all[len(params):]
	}
	return blocks, all, nil
}

// floats returns the values of some arrays, which must all be floats. What names them for an error.
func (t *trace) floats(arrays []*Array, what string) []*graph.Value {
	values := t.values(arrays)
	for _, v := range values {
		if !v.DType.IsFloat() {
			t.Fail("%s must hold only floats, but has %v", what, v.Type)
		}
	}
	return values
}

// traceAt traces f as a region, on values that stand for some arrays and have their layouts.
func (t *trace) traceAt(f Func, arrays []*Array, values []*graph.Value) graph.Region {
	return t.Region(values, func(inner []*graph.Value) []*graph.Value {
		for i, v := range inner {
			v.Attr = arrays[i].attr
		}
		return t.call(f, inner)
	})
}

// shapedLike returns tangents or cotangents in the dtypes of their values.
func (t *trace) shapedLike(arrays []*Array, values []*graph.Value, what string) []*graph.Value {
	if len(arrays) != len(values) {
		t.Fail("it needs %d %ss, got %d", len(values), what, len(arrays))
	}
	given := t.values(arrays)
	for i, v := range values {
		if !slices.Equal(given[i].Shape, v.Shape) {
			t.Fail("the %s of %v must have its shape, got %v", what, v.Type, given[i].Type)
		}
		given[i] = op.Cast(given[i], v.DType)
		if t.Manual != nil && v.DType.IsFloat() {
			given[i] = t.Manual.Vary(given[i], v.Varying)
		}
	}
	return given
}

// firstVisible marks some parameters of g: the first, after any random stream. The rest are what it captured.
func firstVisible(g *graph.Graph, count int) []bool {
	marked := make([]bool, len(g.Params))
	for i := range count {
		graph.Visible(g, marked)[i] = true
	}
	return marked
}

// finished returns the gradients that a program sees, given the totals of a backward pass and their values.
func (t *trace) finished(totals, values []*graph.Value) []*graph.Value {
	t.Origin.Backward = true
	for i, total := range totals {
		totals[i] = autodiff.Finish(t.Builder, total, values[i])
	}
	return totals
}
