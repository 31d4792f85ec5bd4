package op

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// A Lua number in the state of a loop is an f32 tensor to the script. But 2^24 + 1 is 2^24 in f32, so a loop that
// counts in f32 never ends. Such a counter is therefore carried in f64. Arithmetic on it and other Lua numbers is
// done in f64 too, and it is rounded only where it meets anything else.

// Counter adds a 0-d f32 that remembers the number it was made of, to start the state of a loop with.
func Counter(b *graph.Builder, n float64) *graph.Value { return asCounter(literal(b, n, tensor.F64)) }

func asCounter(exact *value) *value { return apply(roundedCounter{}, exact) }

// exactCount returns the f64 that a counter was rounded from, or nil if x is no counter.
func exactCount(x *value) *value {
	if !graph.Is[roundedCounter](x.Producer()) {
		return nil
	}
	return x.Node.Args[0]
}

// unroundedCount returns the f64 value of a counter, and any other tensor as it is.
func unroundedCount(x *value) *value { return cmp.Or(exactCount(x), x) }

// roundedCounter converts the f64 value of a counter to the f32 that a script sees.
type roundedCounter struct{}

func (roundedCounter) Name() string { return "counter" }

// Cheap keeps it a counter inside a region that captures it.
func (roundedCounter) Cheap() {}

func (roundedCounter) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return elementwiseType(tensor.F32, args)
}

func (o roundedCounter) Batched(graph.Batch) graph.Op { return o }

func (roundedCounter) Gradient(n *graph.Node, dy []*value) []*value { return Convert{}.Gradient(n, dy) }

func (roundedCounter) Simplify(_ *graph.Builder, args []*value) []*value {
	exact := args[0]
	if graph.Is[Convert](exact.Producer()) && exact.Node.Args[0].DType == tensor.F32 { // f32 to f64 and back
		return exact.Node.Args
	}
	return []*value{cast(exact, tensor.F32)}
}

// onCounters returns the arguments of a call with each counter in f64. It reports false unless there is a counter
// among them, and all other tensors are single integers or bools.
func onCounters(args []any) (exact []any, ok bool) {
	exact = slices.Clone(args)
	for i, arg := range args {
		x, isTensor := arg.(*value)
		switch {
		case !isTensor:
		case exactCount(x) != nil:
			exact[i], ok = exactCount(x), true
		case x.Rank() > 0 || x.DType.IsFloat():
			return nil, false
		}
	}
	return exact, ok
}

// counted returns the result of arithmetic on counters as a script sees it.
func counted(result *value) *value {
	if result.DType != tensor.F64 {
		return result
	}
	return asCounter(result)
}

// countersIn returns the places of the counters in a state.
func countersIn(state []*value) []int {
	return list.Filter(list.Range(0, len(state)), func(i int) bool { return exactCount(state[i]) != nil })
}

// countersOfBranches returns the places at which one branch returns a counter, and the other a number like it.
func countersOfBranches(yes, no graph.Region) []int {
	first, second := graph.Visible(yes.Graph, yes.Results), graph.Visible(no.Graph, no.Results)
	if !slices.EqualFunc(graph.Types(first), graph.Types(second), tensor.Type.Equal) {
		return nil // The op will say so.
	}
	counters := countersIn(first)
	return append(counters, list.Without(countersIn(second), counters)...)
}

// asCounters returns a state as a script sees it, with the f64 values at some places as counters.
func asCounters(state []*value, counters []int) []*value {
	state = slices.Clone(state)
	for _, i := range counters {
		state[i] = asCounter(state[i])
	}
	return state
}

// countingBody is [loopBody] for a state that may hold counters. It also returns the places of those that the loop
// carries in f64. One that the body mixes with a tensor, as in a sum that starts at 0, is an ordinary f32.
func countingBody(
	b *graph.Builder, state, rest []*value, body func([]*value) []*value,
) (r graph.Region, start []*value, counters []int) {
	candidates := countersIn(state)
	start = slices.Clone(state)
	for _, i := range candidates {
		start[i] = exactCount(state[i])
	}
	r, start = loopBody(b, start, rest, func(params []*value) []*value {
		results := slices.Clone(body(asCounters(params, candidates)))
		stillCounts := func(i int) bool { return i < len(results) && exactCount(results[i]) != nil }
		counters = list.Filter(candidates, stillCounts)
		for _, i := range counters {
			results[i] = exactCount(results[i])
		}
		return results
	})
	ordinary := list.Without(candidates, counters)
	if len(ordinary) == 0 {
		return r, start, counters
	}
	for _, i := range ordinary {
		start[i] = cast(start[i], tensor.F32)
	}
	traced := r // The script's function has run, and must not run again.
	r = b.Region(slices.Concat(start, rest), func(params []*value) []*value {
		for _, i := range ordinary {
			params[i] = cast(params[i], tensor.F64)
		}
		return inlined(b, traced, params)
	})
	return r, start, counters
}
