package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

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

// loopBody traces a body whose first results come round again as its first parameters. Inside
// shard_map it traces again until they vary alike, and returns the state to start from.
func loopBody(b *graph.Builder, state, rest []*value, body func([]*value) []*value) (graph.Region, []*value) {
	for {
		r := b.Region(slices.Concat(state, rest), func(params []*value) []*value { return varyLike(body(params), state) })
		next := varyLike(state, graph.Visible(r.Graph, r.Results))
		if slices.Equal(next, state) {
			return r, state
		}
		state = next
	}
}

// selected returns the chosen gradients of some values, with zeros in place of nil.
func selected(b *graph.Builder, gradients, values []*value, chosen []bool) []*value {
	var some []*value
	for i, v := range values {
		if chosen[i] && gradients[i] == nil {
			some = append(some, Zeros(b, v.Type))
		} else if chosen[i] {
			some = append(some, gradients[i])
		}
	}
	return some
}

// marked returns the chosen values.
func marked(values []*value, chosen []bool) []*value {
	return list.Pick(values, list.Filter(list.Range(0, len(values)), func(i int) bool { return chosen[i] }))
}

// scattered is the inverse of selected.
func scattered(some []*value, chosen []bool) []*value {
	return list.Map(chosen, func(taken bool) (v *value) {
		if taken {
			v, some = some[0], some[1:]
		}
		return v
	})
}

func sameState(body *graph.Graph, before, after []tensor.Type) error {
	if !slices.EqualFunc(before, after, tensor.Type.Equal) {
		return fmt.Errorf("the body changes the types of its state from %v to %v", graph.Visible(body, before), graph.Visible(body, after))
	}
	return nil
}
