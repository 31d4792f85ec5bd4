package op

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
)

// Linearize splits the body in two. The forward scan also stacks the residuals, which are what the gradient needs
// from each iteration. The backward scan runs the other way over those stacks.
func (o Scan) Linearize(
	b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool,
) ([]*value, graph.Backward) {
	if weights := o.carriedWeights(); len(weights) > 0 {
		return pull(b, o.capturing(b, weights, args), args, wanted)
	}
	g := scanGradient{scan: o, args: args, outputs: list.Map(o.Body.Results, isFloat)}
	g.inputs = slices.Concat(g.outputs[:o.Carried], wanted[o.Carried:]) // Any float of the carry may come to matter.
	g.forward(b, pull)
	return g.results[:len(g.outputs)], func(dy []*value) []*value { return g.backward(b, dy) }
}

func isFloat(v *value) bool { return v.DType.IsFloat() }

// carriedWeights returns the numbers of the narrow floats that the body hands on unchanged.
func (o Scan) carriedWeights() []int {
	return list.Filter(list.Range(0, o.Carried), func(i int) bool {
		return o.Body.Results[i] == o.Body.Params[i] && o.Body.Params[i].DType.IsNarrowFloat()
	})
}

// capturing returns the scan as a graph in which some unchanging values are not carried. Their gradients then add up
// in f32, as those of captured weights do.
func (o Scan) capturing(b *graph.Builder, unchanging []int, args []*value) *graph.Graph {
	argOrder := append(list.Without(list.Range(0, len(args)), unchanging), unchanging...)
	computed := list.Without(list.Range(0, len(o.Body.Results)), unchanging)
	body := *o.Body
	body.Params, body.Results = list.Pick(body.Params, argOrder), list.Pick(body.Results, computed)
	o.Body, o.Carried = &body, o.Carried-len(unchanging)
	return b.Region(args, func(params []*value) []*value {
		results := append(b.Apply(o, list.Pick(params, argOrder)...), list.Pick(params, unchanging)...)
		return list.Pick(results, list.Invert(slices.Concat(computed, unchanging)))
	}).Graph
}

// scanGradient is what the backward pass of a scan needs to know of the forward pass.
type scanGradient struct {
	scan Scan
	// args and results are those of the forward scan, whose last results are stacks of residuals.
	args, results []*value
	// inputs and outputs mark the parameters and the results of the body that have a gradient.
	inputs, outputs []bool
	// step is the backward pass of one iteration. It captures the residuals.
	step graph.Region
	// sources has the place of each residual among args and then results.
	sources []int
}

func (g *scanGradient) forward(b *graph.Builder, pull graph.Pullback) {
	o := g.scan
	body := b.Region(o.Body.Params, func(params []*value) []*value {
		results, backward := pull(b, o.Body, params, g.inputs)
		step := b.Region(list.Filter(results, isFloat), func(dy []*value) []*value {
			return packGradients(b, backward(unpack(dy, g.outputs)), params, g.inputs)
		})
		g.step = rematerialising(b, pruned(b.Context, step), params[o.Carried:])
		for _, residual := range g.step.Captured {
			source := slices.Index(params, residual)
			if outlastsLoop := source >= o.Carried; !outlastsLoop {
				source = len(g.args) + len(results)
				results = append(results, residual)
			}
			g.sources = append(g.sources, source)
		}
		return results
	})
	body.Draws = o.Body.Draws
	g.results = b.Apply(o.WithRegions([]*graph.Graph{body.Graph}), g.args...)
}

// backward carries the gradients of the carry, and the totals of those of the invariant arguments. Both add up in
// f32 at least.
func (g *scanGradient) backward(b *graph.Builder, dy []*value) []*value {
	o, invariant := g.scan, g.scan.Loop().Invariant()
	residuals := list.Pick(slices.Concat(g.args, g.results), g.sources)
	isStacked := list.Map(g.sources, func(i int) bool { return i < invariant || i >= len(g.args) })

	dCarry := packGradients(b, dy, g.results[:o.Carried], g.outputs)
	for i, gradient := range dCarry {
		if o.Length > maxNarrowTerms {
			dCarry[i] = cast(gradient, gradient.DType.Accumulator())
		}
	}
	dYs := packGradients(b, dy[o.Carried:], g.results[o.Carried:len(g.outputs)], g.outputs[o.Carried:])
	weights := marked(g.args[invariant:], g.inputs[invariant:])
	totals := list.Map(weights, func(w *value) *value { return full(b, w.Shape, 0, w.DType.Accumulator()) })

	carried, summed := len(dCarry), len(totals)
	iteration := func(carry, x []*value) []*value {
		own := unpack(x[len(dYs):], isStacked)
		for i, residual := range residuals {
			if !isStacked[i] {
				own[i] = residual
			}
		}
		dx := inlineUnrounded(b, g.step.Graph, slices.Concat(carry[:carried], x[:len(dYs)], own))
		dSliced, dWeights := dx[carried:len(dx)-summed], dx[len(dx)-summed:]
		for i, before := range carry[:carried] {
			dx[i] = cast(dx[i], before.DType)
		}
		for i := range dSliced {
			dSliced[i] = cast(dSliced[i], g.step.Results[carried+i].DType)
		}
		for i, total := range carry[carried:] {
			dWeights[i] = addedTo(total, dWeights[i])
		}
		return slices.Concat(dx[:carried], dWeights, dSliced)
	}
	xs := slices.Concat(dYs, marked(residuals, isStacked))
	all := AddScan(b, slices.Concat(dCarry, totals), xs, o.Length, !o.Reverse, iteration)

	for i, x := range slices.Concat(marked(g.args[:o.Carried], g.inputs), weights) {
		if all[i].DType != x.DType {
			all[i] = cast(all[i], rangeSafeDType(x.DType))
		}
	}
	return unpack(slices.Concat(all[:carried], all[carried+summed:], all[carried:][:summed]), g.inputs)
}

// pruned drops the nodes that a region does not need, and what it captured only for them.
func pruned(ctx context.Context, r graph.Region) graph.Region {
	g := *r.Graph
	g.Nodes = g.Needed(ctx)
	own, uses := len(g.Params)-len(r.Captured), g.Uses(ctx)
	used := list.Filter(list.Range(0, len(r.Captured)), func(i int) bool { return uses[g.Params[own+i]] > 0 })
	g.Params = slices.Concat(g.Params[:own], list.Pick(g.Params[own:], used))
	return graph.Region{Graph: &g, Captured: list.Pick(r.Captured, used)}
}
