// Package autodiff takes gradients in reverse mode. A gradient is ordinary graph code, so it can be
// sharded, compiled and differentiated again.
package autodiff

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// step is a node that a wanted argument reaches.
type step struct {
	node     *graph.Node
	backward graph.Backward
}

// Pullback is a [graph.Pullback].
func Pullback(b *graph.Builder, g *graph.Graph, args []*graph.Value, wanted []bool) ([]*graph.Value, graph.Backward) {
	defer func(origin graph.Origin) { b.Origin = origin }(b.Origin)
	active, recomputing, repeating := map[*graph.Value]bool{}, b.Origin.Backward, b.Origin.Repeated
	for i, p := range g.Params {
		active[p] = wanted[i] && p.DType.IsFloat()
	}
	var tape []step
	results := graph.Walk(g, args, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		b.Origin = n.Origin
		b.Origin.Backward, b.Origin.Repeated = n.Origin.Backward || recomputing, n.Origin.Repeated || repeating
		reached := list.Map(n.Args, func(v *graph.Value) bool { return active[v] })
		floats := list.Filter(n.Results, func(v *graph.Value) bool { return v.DType.IsFloat() })
		if !slices.Contains(reached, true) || len(floats) == 0 {
			return b.Apply(n.Op, args...)
		}
		for _, v := range floats {
			active[v] = true
		}
		results, backward := linearize(b, n.Op, args, reached)
		tape = append(tape, step{n, backward})
		return results
	})
	return results, func(dy []*graph.Value) []*graph.Value { return unwind(b, g, tape, active, dy) }
}

func linearize(b *graph.Builder, o graph.Op, args []*graph.Value, wanted []bool) ([]*graph.Value, graph.Backward) {
	switch rule := o.(type) {
	case graph.Linearizer:
		return rule.Linearize(b, Pullback, args, wanted)
	case graph.Differentiable:
		results := b.Apply(o, args...)
		n := results[0].Node
		return results, func(dy []*graph.Value) []*graph.Value { return rule.Gradient(n, dy) }
	case graph.Composite:
		return Pullback(b, graph.Decomposition(rule, graph.Types(args), b.Origin), args, wanted)
	default:
		return b.Apply(o, args...), func([]*graph.Value) []*graph.Value {
			b.Fail("it has no gradient")
			return nil
		}
	}
}

func unwind(b *graph.Builder, g *graph.Graph, tape []step, active map[*graph.Value]bool, dy []*graph.Value) []*graph.Value {
	defer func(origin graph.Origin) { b.Origin = origin }(b.Origin)
	b.Origin.Backward = true
	sums := map[*graph.Value]*op.GradientSum{}
	accumulate := func(values, terms []*graph.Value) {
		for i, term := range terms {
			v := values[i]
			if term == nil || !active[v] {
				continue
			}
			if sums[v] == nil {
				sums[v] = op.NewGradientSum(v.Type)
			}
			if !sums[v].Accepts(term) {
				b.Fail("the gradient of argument %d is %v, but the argument is %v", i, term.Type, v.Type)
			}
			sums[v].Add(term)
		}
	}
	gradientOf := func(v *graph.Value) *graph.Value {
		if sums[v] == nil {
			return nil
		}
		return sums[v].For(v.Producer())
	}
	accumulate(g.Results, dy)
	for _, s := range slices.Backward(tape) {
		b.Origin = s.node.Origin
		b.Origin.Backward = true
		dy := list.Map(s.node.Results, gradientOf)
		if slices.ContainsFunc(dy, func(v *graph.Value) bool { return v != nil }) {
			accumulate(s.node.Args, s.backward(dy))
		}
	}
	return list.Map(g.Params, gradientOf)
}
