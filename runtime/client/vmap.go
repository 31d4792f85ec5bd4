package client

import (
	"context"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/batch"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Unmapped stands among the axes of [Client.Vmap] for an array that is the same for all examples.
const Unmapped = math.MinInt

// Vmap applies f to each index along one axis of each argument, by batching its ops. F also returns, for each of its
// results, the axis on which to stack the examples. A negative axis counts from the end.
//
// Each example has its own random draws, branches, and number of iterations of a loop.
func (c *Client) Vmap(
	ctx context.Context, f func(example []*Array) (results []*Array, axes []int, err error), axes []int, args ...*Array,
) (results []*Array, err error) {
	defer c.finish("vmap", &err)
	return c.stage(ctx, "vmap", args, func(t *trace) []*graph.Value {
		if len(axes) != len(args) {
			t.Fail("it has %d axes for %d arguments", len(axes), len(args))
		}
		mapped := list.Indices(axes, func(axis int) bool { return axis != Unmapped })
		stacks, oneOfEach := t.examples(list.Pick(args, mapped), list.Pick(axes, mapped))
		var resultAxes []int
		body := t.Region(oneOfEach, func(params []*graph.Value) []*graph.Value {
			example := slices.Clone(args)
			for k, i := range mapped {
				params[k].Attr = oneOfEach[k].Attr
				example[i] = t.array(params[k])
			}
			return t.call(func([]*Array) (results []*Array, err error) {
				results, resultAxes, err = f(example)
				return results, err
			}, nil)
		})
		return t.stacked(body, stacks, resultAxes)
	}), nil
}

// examples returns some arrays with their mapped axes in front, and a value like one example of each.
func (t *trace) examples(args []*Array, axes []int) (stacks, oneOfEach []*graph.Value) {
	if len(args) == 0 {
		t.Fail("it needs a tensor to map over; tl.tensor makes one of a list of numbers")
	}
	for i, v := range t.values(args) {
		axis := t.axisOf(axes[i], v.Rank(), "cannot map over axis %d of %v", v.Type)
		stack := t.moveAxis(v, axis, 0)
		if i > 0 && stack.Shape[0] != stacks[0].Shape[0] {
			t.Fail("the mapped axes must have one size, but axis %d of %v has %d and axis %d of %v has %d",
				axes[0], args[0].Type(), stacks[0].Shape[0], axes[i], v.Type, stack.Shape[0])
		}
		example := tensor.Type{DType: v.DType, Shape: stack.Shape[1:]}
		stacks = append(stacks, stack)
		attr := withoutAxis(args[i].attr, axis)
		oneOfEach = append(oneOfEach, &graph.Value{Type: example, Attr: attr, Varying: v.Varying})
	}
	return stacks, oneOfEach
}

// withoutAxis returns the layout of one index along an axis.
func withoutAxis(attr *mesh.Attr, axis int) *mesh.Attr {
	if attr == nil {
		return nil
	}
	splits := slices.Delete(slices.Clone(attr.Splits()), axis, axis+1)
	rest, err := attr.Mesh().Attr(splits, attr.Partial(), attr.Combiner())
	must(err)
	return rest
}

// stacked adds the body for all examples, and returns its results with the examples along the given axes.
func (t *trace) stacked(body graph.Region, stacks []*graph.Value, axes []int) []*graph.Value {
	examples, operands := graph.Batch{stacks[0].Shape[0]}, slices.Concat(stacks, body.Captured)
	if body.Draws {
		operands = slices.Insert(operands, 0, op.ExampleStreams(t.Builder, examples[0]))
	}
	traced := graph.Visible(body.Graph, body.Results)
	if len(axes) != len(traced) {
		t.Fail("it has %d axes for %d results", len(axes), len(traced))
	}
	results := graph.Visible(body.Graph, batch.InlineSparing(t.Builder, body.Graph, operands, examples))
	for i, y := range results {
		switch own := traced[i]; {
		case axes[i] != Unmapped:
			axis := t.axisOf(axes[i], own.Rank()+1, "cannot stack results along axis %d, as each is %v", own.Type)
			results[i] = t.moveAxis(op.WithBatchAxes(y, examples, own.Shape), 0, axis)
		case y.Rank() > own.Rank():
			t.Fail("a result (%v) may differ between the examples, so it needs an axis to be stacked on", own.Type)
		}
	}
	return results
}

// axisOf counts an axis from the start. Problem is a format for the axis and the type.
func (t *trace) axisOf(axis, rank int, problem string, of tensor.Type) int {
	if axis < -rank || axis >= rank {
		t.Fail(problem, axis, of)
	}
	return (axis + rank) % rank
}

func (t *trace) moveAxis(x *graph.Value, from, to int) *graph.Value {
	if from == to {
		return x
	}
	return t.Apply(op.Transpose{Perm: list.Moved(x.Rank(), from, to)}, x)[0]
}
