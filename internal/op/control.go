package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// What branches, loops and the other ops that hold graphs have in common.

// condition returns the 0-d bool that steers a branch or a loop.
func condition(b *graph.Builder, x *value) *value {
	if x.Rank() != 0 {
		b.Fail("the condition must be 0-d, got %v", x.Type)
	}
	if x.Varying != 0 {
		b.Fail("the condition must be the same on every device; use tl.where, or all_reduce it")
	}
	return cast(b.Use(x), tensor.Bool)
}

// inlined adds the nodes of a region that has been traced, and returns its results for some arguments.
func inlined(b *graph.Builder, r graph.Region, args []*value) []*value {
	return b.Call(r, args, func(operands []*value) []*value { return b.Inline(r.Graph, operands) })
}

// loopBody traces a body whose first results are the first parameters of its next iteration. Inside
// shard_map it traces again until they vary alike, and returns the state to start from.
func loopBody(b *graph.Builder, state, rest []*value, body func([]*value) []*value) (graph.Region, []*value) {
	for {
		r := b.Region(slices.Concat(state, rest), func(params []*value) []*value {
			return varyLike(body(params), state)
		})
		next := varyLike(state, graph.Visible(r.Graph, r.Results))
		if slices.Equal(next, state) {
			return r, state
		}
		state = next
	}
}

// packGradients returns the gradients of the chosen values, with zeros in place of nil, as a region must return them.
func packGradients(b *graph.Builder, gradients, values []*value, chosen []bool) []*value {
	var packed []*value
	for i, v := range values {
		switch {
		case !chosen[i]:
		case gradients[i] == nil:
			packed = append(packed, Zeros(b, v.Type))
		default:
			packed = append(packed, gradients[i])
		}
	}
	return packed
}

// marked returns the chosen values.
func marked(values []*value, chosen []bool) []*value {
	return list.Pick(values, list.Filter(list.Range(0, len(values)), func(i int) bool { return chosen[i] }))
}

// unpack puts some values at the chosen places: {a, b} and {true, false, true} give {a, nil, b}.
func unpack(packed []*value, chosen []bool) []*value {
	values := make([]*value, len(chosen))
	for i := range values {
		if chosen[i] {
			values[i], packed = packed[0], packed[1:]
		}
	}
	return values
}

func sameState(body *graph.Graph, before, after []tensor.Type) error {
	if !slices.EqualFunc(before, after, tensor.Type.Equal) {
		before, after = graph.Visible(body, before), graph.Visible(body, after)
		return fmt.Errorf("the body changes the types of its state from %v to %v", before, after)
	}
	return nil
}
