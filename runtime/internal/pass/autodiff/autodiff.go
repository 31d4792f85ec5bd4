// Package autodiff takes derivatives, in reverse mode and in forward mode. A derivative is ordinary graph code, so it
// can be sharded, compiled and differentiated again.
package autodiff

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// tape is what the forward pass of a graph leaves for its backward pass.
type tape struct {
	builder *graph.Builder
	graph   *graph.Graph
	// active holds the floating values that depend on a wanted argument. Only those get a gradient.
	active map[*graph.Value]bool
	steps  []step
}

// step is a node with an active result, and what takes gradients back through it.
type step struct {
	node     *graph.Node
	backward graph.Backward
}

// Pullback is a [graph.Pullback]. For y = sin(x) it adds that node to the builder and returns y, with a function that
// adds the nodes of dy·cos(x) when it is given dy.
func Pullback(b *graph.Builder, g *graph.Graph, args []*graph.Value, wanted []bool) ([]*graph.Value, graph.Backward) {
	t := &tape{builder: b, graph: g, active: map[*graph.Value]bool{}}
	for i, p := range g.Params {
		t.active[p] = wanted[i] && p.DType.IsFloat()
	}
	caller := b.Origin
	defer func() { b.Origin = caller }()
	results := graph.Walk(g, args, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		// A forward pass may itself be part of a backward one, as when a checkpoint is computed again.
		b.Origin = n.Origin
		b.Origin.Backward = n.Origin.Backward || caller.Backward
		b.Origin.Repeated = n.Origin.Repeated || caller.Repeated
		return t.forward(n, args)
	})
	return results, t.backward
}

// forward adds a node to the builder, and records it if a gradient may pass through it.
func (t *tape) forward(n *graph.Node, args []*graph.Value) []*graph.Value {
	activeArgs := list.Map(n.Args, func(v *graph.Value) bool { return t.active[v] })
	floats := list.Filter(n.Results, func(v *graph.Value) bool { return v.DType.IsFloat() })
	if !slices.Contains(activeArgs, true) || len(floats) == 0 {
		return t.builder.Apply(n.Op, args...)
	}
	for _, v := range floats {
		t.active[v] = true
	}
	results, backward := linearize(t.builder, n.Op, args, activeArgs)
	t.steps = append(t.steps, step{n, backward})
	return results
}

// linearize is [Pullback] for one op.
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

// backward goes through the steps in reverse. The gradient of a value is the sum of a term from each of its users.
func (t *tape) backward(dy []*graph.Value) []*graph.Value {
	b, g := t.builder, t.graph
	defer func(origin graph.Origin) { b.Origin = origin }(b.Origin)
	b.Origin.Backward = true
	sums := map[*graph.Value]*op.GradientSum{}
	accumulate := func(values, terms []*graph.Value) {
		for i, term := range terms {
			v := values[i]
			if term == nil || !t.active[v] {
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
		return sums[v].For(v.Node, t.active)
	}
	accumulate(g.Results, dy)
	for _, s := range graph.EachBackward(b.Context, t.steps) {
		b.Origin = s.node.Origin
		b.Origin.Backward = true
		dy := list.Map(s.node.Results, gradientOf)
		if slices.ContainsFunc(dy, func(v *graph.Value) bool { return v != nil }) {
			accumulate(s.node.Args, s.backward(dy))
		}
	}
	return list.Map(g.Params, gradientOf)
}
