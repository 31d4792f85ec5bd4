package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Branch adds a choice between two functions, which must return the same types.
func Branch(b *graph.Builder, predicate *graph.Value, then, otherwise func() []*graph.Value) []*graph.Value {
	predicate = condition(b, predicate)
	yes := b.Region(nil, func([]*value) []*value { return then() })
	no := b.Region(nil, func([]*value) []*value { return otherwise() })
	counters := countersOfBranches(yes, no)
	if b.Manual != nil || yes.Draws != no.Draws || len(counters) > 0 {
		yes, no = matching(b, yes, no, counters), matching(b, no, yes, counters)
	}
	var stream []*value
	if yes.Draws {
		stream = []*value{b.Stream()}
	}
	args := slices.Concat([]*value{predicate}, stream, yes.Captured, stream, no.Captured)
	results := b.Apply(Cond{yes.Graph, no.Graph}, args...)
	if yes.Draws {
		b.SetStream(results[0])
	}
	return showing(graph.Visible(yes.Graph, results), counters)
}

func condition(b *graph.Builder, x *value) *value {
	if x.Rank() != 0 {
		b.Fail("the condition must be 0-d, got %v", x.Type)
	}
	if x.Varying != 0 {
		b.Fail("the condition must be the same on every device; use tl.where, or all_reduce it")
	}
	return cast(b.Use(x), tensor.Bool)
}

// matching makes a branch like the other: it passes the random stream on if the other does, its results vary as the
// other's do, and both give their counters in f64.
func matching(b *graph.Builder, r, other graph.Region, counters []int) graph.Region {
	return b.Region(nil, func([]*value) []*value {
		if other.Draws {
			b.Stream()
		}
		results := inlined(b, r, nil)
		for _, i := range counters {
			results[i] = cast(unroundedCount(results[i]), tensor.F64)
		}
		return varyLike(results, graph.Visible(other.Graph, other.Results))
	})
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

// Cond runs one of two graphs. Its arguments are a 0-d bool, those of Then, and those of Else.
type Cond struct{ Then, Else *graph.Graph }

func (Cond) Name() string                          { return "cond" }
func (o Cond) Regions() []*graph.Graph             { return []*graph.Graph{o.Then, o.Else} }
func (Cond) WithRegions(r []*graph.Graph) graph.Op { return Cond{r[0], r[1]} }

func (o Cond) Branches() (then, otherwise *graph.Graph) { return o.Then, o.Else }

func (o Cond) Operands(region int) []int {
	split := 1 + len(o.Then.Params)
	if region == 0 {
		return list.Range(1, split)
	}
	return list.Range(split, split+len(o.Else.Params))
}

func (o Cond) Infer([]tensor.Type) ([]tensor.Type, error) {
	yes, no := graph.Types(o.Then.Results), graph.Types(o.Else.Results)
	if !slices.EqualFunc(yes, no, tensor.Type.Equal) {
		return nil, fmt.Errorf("the branches return different types: %v and %v", graph.Visible(o.Then, yes), graph.Visible(o.Else, no))
	}
	return yes, nil
}

func (o Cond) Varying(_ []*value, result int) mesh.AxisSet { return o.Then.Results[result].Varying }

// Linearize runs the chosen branch again in the backward pass, so that neither branch has to
// return what only the other would need.
func (o Cond) Linearize(b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool) ([]*value, graph.Backward) {
	return b.Apply(o, args...), func(dy []*value) []*value {
		gradients := func(g *graph.Graph, start int) func() []*value {
			return func() []*value {
				end, all := start+len(g.Params), make([]*value, len(args))
				_, back := pull(b, g, args[start:end], wanted[start:end])
				copy(all[start:], back(dy))
				return selected(b, all, args, wanted)
			}
		}
		return scattered(Branch(b, args[0], gradients(o.Then, 1), gradients(o.Else, 1+len(o.Then.Params))), wanted)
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

// Loop adds a loop that applies body to a state for as long as test gives true.
func Loop(
	b *graph.Builder, state []*graph.Value,
	test func([]*graph.Value) *graph.Value, body func([]*graph.Value) []*graph.Value,
) []*graph.Value {
	step, start, counters := countingBody(b, state, nil, body)
	carried := len(step.Params) - len(step.Captured) // With the random stream, if the body draws.
	check := b.Region(step.Params[:carried], func(params []*value) []*value {
		return []*value{condition(b, test(showing(graph.Visible(step.Graph, params), counters)))}
	})
	if check.Draws {
		b.Fail("the condition must not draw random values; draw them in the body")
	}
	results := b.Call(step, start, func(operands []*value) []*value {
		return b.Apply(While{check.Graph, step.Graph, carried}, append(operands, check.Captured...)...)
	})
	return showing(results, counters)
}

// While repeats Body for as long as Test gives true. Its arguments are the Carried values, which
// both graphs take first, then the rest of Body's, then the rest of Test's.
type While struct {
	Test, Body *graph.Graph
	Carried    int
}

func (While) Name() string                            { return "while" }
func (o While) Regions() []*graph.Graph               { return []*graph.Graph{o.Test, o.Body} }
func (o While) WithRegions(r []*graph.Graph) graph.Op { return While{r[0], r[1], o.Carried} }

func (o While) Loop() graph.Loop             { return graph.Loop{Body: o.Body, Test: o.Test, Carried: o.Carried} }
func (While) WithLoop(l graph.Loop) graph.Op { return While{l.Test, l.Body, l.Carried} }

func (o While) Operands(region int) []int {
	if region == 0 {
		return o.Loop().TestOperands()
	}
	return o.Loop().BodyOperands()
}

func (o While) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return args[:o.Carried], sameState(o.Body, args[:o.Carried], graph.Types(o.Body.Results))
}

func (o While) Varying(_ []*value, result int) mesh.AxisSet { return o.Body.Results[result].Varying }

func sameState(body *graph.Graph, before, after []tensor.Type) error {
	if !slices.EqualFunc(before, after, tensor.Type.Equal) {
		return fmt.Errorf("the body changes the types of its state from %v to %v", graph.Visible(body, before), graph.Visible(body, after))
	}
	return nil
}

func (While) Gradient(_ *graph.Node, dy []*value) []*value {
	list.Filter(dy, func(v *value) bool { return v != nil })[0].Builder().Fail("it has no gradient; use tl.scan, or tl.stop_gradient on its result")
	return nil
}
