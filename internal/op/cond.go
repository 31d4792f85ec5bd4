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
	if len(yes.Results) == 0 && len(no.Results) == 0 {
		withToken := func(r graph.Region) func() []*value {
			return func() []*value { return orToken(b, inlined(b, r, nil)) }
		}
		return Branch(b, predicate, withToken(yes), withToken(no))[:0]
	}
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
	return asCounters(graph.Visible(yes.Graph, results), counters)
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
		yes, no = graph.Visible(o.Then, yes), graph.Visible(o.Else, no)
		return nil, fmt.Errorf("the branches return different types: %v and %v", yes, no)
	}
	return yes, nil
}

func (o Cond) Varying(_ []*value, result int) mesh.AxisSet { return o.Then.Results[result].Varying }

// Linearize runs the chosen branch again in the backward pass, so that neither branch has to
// return what only the other would need.
func (o Cond) Linearize(
	b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool,
) ([]*value, graph.Backward) {
	return b.Apply(o, args...), func(dy []*value) []*value {
		// Both branches return a gradient for every wanted argument, which is zero for those of the other.
		gradients := func(branch *graph.Graph, start int) func() []*value {
			return func() []*value {
				end := start + len(branch.Params)
				_, backward := pull(b, branch.WithoutEffects(), args[start:end], wanted[start:end])
				all := make([]*value, len(args))
				copy(all[start:], backward(dy))
				return packGradients(b, all, args, wanted)
			}
		}
		then, otherwise := gradients(o.Then, 1), gradients(o.Else, 1+len(o.Then.Params))
		return unpack(Branch(b, args[0], then, otherwise), wanted)
	}
}
