package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
)

// Linearize takes the gradient at once, since the schedule mixes the two passes. The loss is one
// number, so all that is left for the backward pass is to scale it.
func (o Pipeline) Linearize(
	b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool,
) ([]*value, graph.Backward) {
	if o.Wanted != nil {
		b.Fail("it has no second gradient")
	}
	if slices.Contains(wanted[:o.Inputs], true) {
		b.Fail("it has no gradient by its batch; compute what depends on the parameters in the first part")
	}
	o.Wanted, o.ForwardParts = wanted, o.Parts
	bodies := make([]*graph.Graph, len(o.Parts))
	for part := range bodies {
		if o.RepeatsPrevious(part) {
			bodies[part] = bodies[part-1]
		} else {
			bodies[part] = o.bothPasses(b, pull, part)
		}
	}
	results := b.Apply(o.WithRegions(bodies), args...)
	return results[:1], func(dy []*value) []*value {
		scale := dy[0]
		if o.Weighted {
			scale, _ = halves(scale) // The weights are constants.
		}
		gradients := unpack(results[1:], wanted)
		for i, total := range gradients {
			if total != nil { // The total may fit the argument's dtype only once it is scaled.
				gradients[i] = cast(mul(total, cast(scale, total.DType)), args[i].DType)
			}
		}
		return gradients
	}
}

// bothPasses returns the body of a part with its backward pass, as [Part] describes it.
func (o Pipeline) bothPasses(b *graph.Builder, pull graph.Pullback, part int) *graph.Graph {
	p := o.Parts[part]
	ofActivations, ofBatch := list.Map(p.Body.Params[:p.Takes], isFloat), make([]bool, o.Inputs)
	wanted := slices.Concat(ofActivations, ofBatch, list.Pick(o.Wanted, o.Own(part)))
	last, arriving := part == len(o.Parts)-1, list.Filter(p.Body.Results, isFloat)
	if last {
		arriving = nil
	}
	return b.Region(slices.Concat(p.Body.Params, arriving), func(params []*value) []*value {
		params, dy := params[:len(wanted)], params[len(wanted):]
		results, backward := pull(b, p.Body, params, wanted)
		b.Origin.Backward = true // Else the zeros for unused arguments would be made early, and kept.
		var weight *value
		switch {
		case last && o.Weighted:
			var seed *value
			weight, seed = unweightedSeed(b, results[0])
			dy = []*value{seed}
		case last:
			dy = []*value{literal(b, 1, results[0].DType)}
		case o.Weighted:
			weight = dy[0]
		}
		gradients := packGradients(b, backward(unpack(dy, list.Map(results, isFloat))), params, wanted)
		if !o.Weighted {
			return slices.Concat(results, gradients)
		}
		if part > 0 {
			gradients[0] = weight // See withWeightSlot.
		}
		return slices.Concat(results, gradients, []*value{weight})
	}).Graph
}
