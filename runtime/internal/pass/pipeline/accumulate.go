package pipeline

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// accumulating copies g into a graph that adds its last results to running totals, which are new last parameters with
// the dtypes of the given types. A weight, unless it is nil, is a value of g that multiplies what is added.
// So f(x) = (y, dw) becomes f(x, total) = (y, total + weight·dw).
func accumulating(ctx context.Context, g *graph.Graph, totals []tensor.Type, weight *graph.Value) *graph.Graph {
	b := graph.NewBuilder()
	defer b.Within(ctx)()
	count, withWeight := len(g.Results), *g
	if weight != nil {
		withWeight.Results = append(slices.Clone(g.Results), weight)
	}
	results := copyPartitioned(b, &withWeight)
	if weight != nil {
		results, weight = results[:count], results[count]
	}
	terms := results[count-len(totals):]
	for i, term := range terms {
		if term.Node != nil {
			b.Origin = term.Node.Origin
		}
		if term.DType != totals[i].DType {
			term = applyLike(term, op.Convert{To: totals[i].DType}, term)
		}
		if weight != nil {
			term = weighted(term, weight)
		}
		total := b.Param(term.Type, term.Attr, term.Device)
		terms[i] = applyLike(term, op.Pointwise("add"), total, term)
	}
	copied := b.Build(results...)
	copied.Nodes = copied.Needed(ctx)
	return copied
}

// weighted is weight·term. Where the weight is 0 the term may be NaN, and the answer is still 0.
func weighted(term, weight *graph.Value) *graph.Value {
	factor := applyLike(weight, op.Convert{To: term.DType}, weight)
	isNonzero := applyLike(weight, op.Convert{To: tensor.Bool}, weight)
	product := applyLike(term, op.Pointwise("mul"), term, factor)
	return applyLike(term, op.Select{}, isNonzero, product, factor)
}

// copyPartitioned adds the parameters and the nodes of g to a builder, with their layouts, and returns its results.
func copyPartitioned(b *graph.Builder, g *graph.Graph) []*graph.Value {
	params := list.Map(g.Params, func(v *graph.Value) *graph.Value { return b.Param(v.Type, v.Attr, v.Device) })
	return graph.Walk(g, params, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		b.Origin = n.Origin
		results := b.Apply(n.Op, args...)
		for i, v := range results {
			v.Attr, v.Device = n.Results[i].Attr, n.Results[i].Device
		}
		return results
	})
}

// applyLike adds a node whose one result has the layout and the device of another value.
func applyLike(like *graph.Value, o graph.Op, args ...*graph.Value) *graph.Value {
	result := like.Builder().Apply(o, args...)[0]
	result.Attr, result.Device = like.Attr, like.Device
	return result
}
