package autodiff

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// dual is a value and its tangent, which is nil for zero.
type dual struct{ value, tangent *graph.Value }

func valuesOf(duals []dual) []*graph.Value {
	return list.Map(duals, func(d dual) *graph.Value { return d.value })
}

func tangentsOf(duals []dual) []*graph.Value {
	return list.Map(duals, func(d dual) *graph.Value { return d.tangent })
}

func hasTangent(d dual) bool { return d.tangent != nil }

// paired zips values with their tangents, of which trailing nils may be left out.
func paired(values, tangents []*graph.Value) []dual {
	duals := list.Map(values, func(v *graph.Value) dual { return dual{value: v} })
	for i, tangent := range tangents {
		duals[i].tangent = tangent
	}
	return duals
}

// Pushforward is forward mode. It adds g to a builder, and returns its results with their derivatives along the
// tangents of its arguments. Among tangents nil is zero. For y = sin(x) it gives y and cos(x)·dx.
func Pushforward(b *graph.Builder, g *graph.Graph, args, tangents []*graph.Value) (results, dy []*graph.Value) {
	duals := pusher{b}.inline(g, paired(args, tangents))
	return valuesOf(duals), tangentsOf(duals)
}

// pusher adds each node beside its tangents.
type pusher struct{ *graph.Builder }

func (p pusher) inline(g *graph.Graph, args []dual) []dual {
	caller := p.Origin
	defer func() { p.Origin = caller }()
	return graph.Walk(g, args, func(n *graph.Node, args []dual) []dual {
		p.Origin = n.Origin
		p.Origin.Backward = n.Origin.Backward || caller.Backward
		results := p.node(n, args)
		graph.CopyTags(valuesOf(results), n.Results)
		return results
	})
}

func (p pusher) node(n *graph.Node, args []dual) []dual {
	if !slices.Contains(carriesTangent.Node(n, list.Map(args, hasTangent)), true) {
		return paired(p.Apply(n.Op, valuesOf(args)...), nil)
	}
	switch o := n.Op.(type) {
	case graph.Tangential:
		results := p.Apply(n.Op, valuesOf(args)...)
		return paired(results, o.Tangent(results[0].Node, tangentsOf(args)))
	case graph.Conditional:
		return p.conditional(o, n, args)
	case graph.Looping:
		return p.loop(o, n, args)
	case graph.Wrapping:
		return p.wrapped(o, n, args)
	case graph.Composite:
		if !graph.OverridesGradient(n.Op) {
			return p.inline(graph.Decomposition(o, graph.Types(n.Args), n.Origin), args)
		}
	}
	return p.transposed(n.Op, args)
}

// carriesTangent follows a derivative.
var carriesTangent = graph.Reach(func(v *graph.Value) bool { return v.DType.IsFloat() })

// transposed gets an op's tangents from its gradient rule, so that the two modes cannot disagree. That rule is the
// linear map dy -> Jᵀ·dy. Its own gradient, at any dy, is the transpose of that: dx -> J·dx.
func (p pusher) transposed(o graph.Op, args []dual) []dual {
	results, backward := linearize(p.Builder, o, valuesOf(args), list.Map(args, hasTangent))
	floats := list.Indices(results, carriesTangent)
	var reached []int
	rule := p.Region(list.Pick(results, floats), func(dy []*graph.Value) []*graph.Value {
		dx := backward(list.Scatter(dy, floats, len(results)))
		reached = list.Filter(list.Range(0, len(dx)), func(i int) bool { return dx[i] != nil && hasTangent(args[i]) })
		return list.Pick(dx, reached)
	})

	var moving []int
	transpose := p.Region(nil, func([]*graph.Value) []*graph.Value {
		anywhere := list.Map(rule.Params[:len(floats)], p.zerosLike)
		wanted := list.Scatter(slices.Repeat([]bool{true}, len(floats)), list.Range(0, len(floats)), len(rule.Params))
		dx, backward := Pullback(p.Builder, rule.Graph, slices.Concat(anywhere, rule.Captured), wanted)
		for k, arg := range reached { // The gradient of a 16-bit float may be in f32.
			dx[k] = op.Cast(args[arg].tangent, dx[k].DType)
		}
		dy := backward(dx)[:len(floats)]
		moving = list.Indices(dy, func(v *graph.Value) bool { return v != nil })
		return list.Pick(dy, moving)
	})
	return paired(results, list.Scatter(p.inlineNeeded(transpose), list.Pick(floats, moving), len(results)))
}

// inlineNeeded adds the nodes that a region's results depend on, as the work of the node in hand. The rest, which
// computed the gradient itself, is left out.
func (p pusher) inlineNeeded(r graph.Region) []*graph.Value {
	needed := *r.WithoutEffects()
	needed.Nodes = needed.Needed(p.Context)
	return graph.Walk(&needed, r.Captured, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		return p.Apply(n.Op, args...)
	})
}

// zerosLike returns zeros that, inside shard_map, may differ between devices as v does.
func (p pusher) zerosLike(v *graph.Value) *graph.Value {
	zeros := op.Zeros(p.Builder, v.Type)
	if p.Manual == nil {
		return zeros
	}
	return p.Manual.Vary(zeros, v.Varying)
}
