package pipeline

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Split cuts the partitioned body of a part into its two directions. They were partitioned as one, so
// that they agree on layouts, and gather and keep just what a plain gradient would. Results are the
// types of the pipeline's.
func Split(source op.Pipeline, part int, body *graph.Graph, results []tensor.Type) Part {
	from := source.Parts[part]
	p := Part{Operands: slices.Concat(list.Range(0, source.Inputs), source.Own(part))}
	own := body.Params[:from.Takes+len(p.Operands)]
	operands, given := own[from.Takes:], body.Results[:from.Gives]
	early, late, residuals := divide(body, given, own, operands)

	var loss []int
	if part == len(source.Parts)-1 {
		loss = []int{0}
	}
	p.Forward = routine(own, early, slices.Concat(given[len(loss):], residuals, given[:len(loss)]), list.Pick(results, loss), nil)
	p.Forward.Takes, p.Forward.Gives, p.Forward.Totals = from.Takes, len(given)-len(loss), loss
	if source.Wanted == nil {
		return p
	}
	var totals []int
	for _, arg := range source.Own(part) {
		if source.Wanted[arg] {
			totals = append(totals, 1+len(list.Without(source.Wanted[:arg], []bool{false})))
		}
	}
	dy, dx := body.Params[len(own):], body.Results[from.Gives:]
	var weight *graph.Value
	if source.Weighted {
		dx, weight = dx[:len(dx)-1], dx[len(dx)-1]
	}
	p.Backward = routine(slices.Concat(dy, residuals, operands), late, dx, list.Pick(results, totals), weight)
	p.Backward.Takes, p.Backward.Gives, p.Backward.Totals = len(dy), len(dx)-len(totals), totals
	return p
}

// divide returns the nodes of each direction, and the values that one leaves for the other. Views, and
// elementwise functions of the operands alone, are in both, since making them again costs less than keeping them.
func divide(body *graph.Graph, given, own, operands []*graph.Value) (early, late []*graph.Node, residuals []*graph.Value) {
	known, free, needed := setOf(own), setOf(operands), setOf((&graph.Graph{Nodes: body.Nodes, Results: given}).Needed(context.TODO()))
	all := func(set map[*graph.Value]bool, values []*graph.Value) bool {
		return !slices.ContainsFunc(values, func(v *graph.Value) bool { return !set[v] })
	}
	remade := map[*graph.Node]bool{}
	for _, n := range body.Nodes {
		if !needed[n] && (n.Origin.Backward || !all(known, n.Args)) {
			continue
		}
		first, class := n.Results[0], n.Cost().Class
		view := first.IsCheap() || class == hardware.Reindexing && first.Shape.Size() >= n.Args[0].Shape.Size()
		free[first] = (view || class == hardware.Elementwise) && all(free, n.Args)
		early, remade[n] = append(early, n), view || free[first]
		for _, v := range n.Results {
			known[v] = true
		}
	}
	wanted, isOperand := setOf(body.Results[len(given):]), setOf(operands)
	for _, n := range slices.Backward(body.Nodes) {
		if (!known[n.Results[0]] || remade[n]) && slices.ContainsFunc(n.Results, func(v *graph.Value) bool { return wanted[v] }) {
			late = append(late, n)
			for _, v := range n.Args {
				wanted[v] = true
			}
		}
	}
	slices.Reverse(late)
	kept := slices.Concat(list.Map(list.Filter(early, func(n *graph.Node) bool { return !remade[n] }), func(n *graph.Node) []*graph.Value { return n.Results })...)
	return early, late, list.Filter(slices.Concat(own, kept), func(v *graph.Value) bool { return wanted[v] && !isOperand[v] })
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// routine copies some nodes into a graph of their own, which adds its last results to running totals
// with the dtypes of the given types. A weight, unless it is nil, multiplies what is added.
func routine(
	params []*graph.Value, nodes []*graph.Node, results []*graph.Value, totals []tensor.Type, weight *graph.Value,
) *Routine {
	b := graph.NewBuilder()
	apply := func(o graph.Op, args, like []*graph.Value) []*graph.Value {
		made := b.Apply(o, args...)
		for i, v := range made {
			v.Attr, v.Device = like[i].Attr, like[i].Device
		}
		return made
	}
	copies := list.Map(params, func(v *graph.Value) *graph.Value { return b.Param(v.Type, v.Attr, v.Device) })
	count := len(results)
	if weight != nil {
		results = append(slices.Clone(results), weight)
	}
	results = graph.Walk(&graph.Graph{Params: params, Nodes: nodes, Results: results}, copies, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		b.Origin = n.Origin
		return apply(n.Op, args, n.Results)
	})
	results, weights := results[:count], results[count:]
	for i, total := range totals {
		term := results[len(results)-len(totals)+i:][:1]
		if term[0].Node != nil {
			b.Origin = term[0].Node.Origin
		}
		if term[0].DType != total.DType {
			copy(term, apply(op.Convert{To: total.DType}, term, term))
		}
		if weight != nil {
			factor := apply(op.Convert{To: total.DType}, weights, weights)[0]
			counts := apply(op.Convert{To: tensor.Bool}, weights, weights)[0]
			product := apply(op.Pointwise("mul"), []*graph.Value{term[0], factor}, term)[0]
			// Where the weight is 0 the term may be NaN, so the factor stands in for the product.
			copy(term, apply(op.Select{}, []*graph.Value{counts, product, factor}, term))
		}
		copy(term, apply(op.Pointwise("add"), []*graph.Value{b.Param(term[0].Type, term[0].Attr, term[0].Device), term[0]}, term))
	}
	g := b.Build(results...)
	g.Nodes = g.Needed(context.TODO())
	return &Routine{Graph: g}
}
