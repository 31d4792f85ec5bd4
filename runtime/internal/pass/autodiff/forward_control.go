package autodiff

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
)

// This file is forward mode through the ops that hold graphs. Each stays one op, whose graphs take and give tangents
// beside their values.

// interleaved lists some values, each of the marked ones followed by its tangent: a, da, b for marks true and false.
func (p pusher) interleaved(duals []dual, marked []bool) (values []*graph.Value) {
	for i, d := range duals {
		values = append(values, d.value)
		switch {
		case marked[i] && hasTangent(d):
			values = append(values, d.tangent)
		case marked[i]:
			values = append(values, p.zerosLike(d.value))
		}
	}
	return values
}

// deinterleaved is the inverse of interleaved.
func deinterleaved[T any](values []T, marked []bool) (primals, tangents []T) {
	tangents = make([]T, len(marked))
	for i, isMarked := range marked {
		primals, values = append(primals, values[0]), values[1:]
		if isMarked {
			tangents[i], values = values[0], values[1:]
		}
	}
	return primals, tangents
}

// region returns g with tangents interleaved among its marked parameters and results.
func (p pusher) region(g *graph.Graph, params, results []bool) *graph.Graph {
	like := p.interleaved(paired(g.Params, g.Params), params)
	return p.Region(like, func(values []*graph.Value) []*graph.Value {
		return p.interleaved(p.inline(g, paired(deinterleaved(values, params))), results)
	}).Graph
}

func (p pusher) conditional(o graph.Conditional, n *graph.Node, args []dual) []dual {
	marked := list.Map(args, hasTangent)
	reached := carriesTangent.Node(n, marked)
	var branches []*graph.Graph
	for i, branch := range o.Regions() {
		branches = append(branches, p.region(branch, list.Pick(marked, o.Operands(i)), reached))
	}
	results := p.Apply(o.WithRegions(branches), p.interleaved(args, marked)...)
	return paired(deinterleaved(results, reached))
}

// loop carries the tangents of the state with it. Unlike a gradient it keeps nothing of past iterations, and so
// serves a while loop too.
func (p pusher) loop(o graph.Looping, n *graph.Node, args []dual) []dual {
	l := o.Loop()
	marked := carriesTangent.Iterations(l, list.Map(args, hasTangent))
	reached := carriesTangent.Node(n, marked)
	isSet := func(mark bool) bool { return mark }
	withTangents := func(marks []bool) int { return len(marks) + len(list.Filter(marks, isSet)) }

	pushed := l
	pushed.Body = p.region(l.Body, list.Pick(marked, l.BodyOperands()), reached)
	if !l.Counted() {
		pushed.Test = p.region(l.Test, list.Pick(marked, l.TestOperands()), []bool{false})
	}
	pushed.Carried, pushed.Sliced = withTangents(marked[:l.Carried]), withTangents(marked[l.Carried:l.Invariant()])
	results := p.Apply(o.WithLoop(pushed), p.interleaved(args, marked)...)
	return paired(deinterleaved(results, reached))
}

// wrapped gives the tangents first, since the op may treat its last results apart.
func (p pusher) wrapped(o graph.Wrapping, n *graph.Node, args []dual) []dual {
	marked := list.Map(args, hasTangent)
	reached := carriesTangent.Node(n, marked)
	body := *p.region(o.Regions()[0], marked, reached)
	values, tangents := deinterleaved(body.Results, reached)
	moving := list.Indices(tangents, func(v *graph.Value) bool { return v != nil })
	body.Results = slices.Concat(list.Pick(tangents, moving), values)
	results := p.Apply(o.WithRegions([]*graph.Graph{&body}), p.interleaved(args, marked)...)
	return paired(results[len(moving):], list.Scatter(results[:len(moving)], moving, len(values)))
}
