package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file is the weighted mean of a [Pipeline]. Each micro-batch gives the pair [weight * loss, weight], the
// pipeline adds the pairs up, and the mean is the one sum over the other.
//
// Losses 1 and 5 with weights 3 and 1 give [3, 3] + [5, 1] = [8, 4], and so the mean 2.
//
// The backward pass of a micro-batch is that of its own loss, so that no weight can make a 16-bit gradient
// overflow. The weight goes back through the stages with it, and scales each gradient as that joins its total.

// weightedPair returns a micro-batch's pair. A weight of 0 hides its loss, which is usually 0/0.
func weightedPair(loss, weight *value) *value {
	weight = stopGradientOf(cast(weight, loss.DType))
	product := where(pointwise("eq", weight, 0), 0, mul(weight, loss))
	return pairOf(product, weight)
}

func pairOf(first, second *value) *value {
	return concat([]*value{reshape(first, tensor.Shape{1}), reshape(second, tensor.Shape{1})}, 0)
}

func halves(pair *value) (first, second *value) {
	return reshape(slice(pair, 0, 0, 1, 1), nil), reshape(slice(pair, 0, 1, 1, 1), nil)
}

// weightedMean divides the sums in a pair. With no weight at all the mean is 0.
func weightedMean(sums *value) *value {
	products, weights := halves(sums)
	return div(products, where(pointwise("eq", weights, 0), 1, weights))
}

// unweightedSeed returns the weight in a pair, and the gradient of the pair that gives its loss a gradient of 1.
func unweightedSeed(b *graph.Builder, pair *value) (weight, seed *value) {
	_, weight = halves(pair)
	return weight, pairOf(div(1, weight), literal(b, 0, pair.DType))
}

// withWeightSlot makes each part hand a zero to the next, before all else. Every float that goes forward has
// a gradient that comes back, and the weight travels in the place of this one's.
func (o Pipeline) withWeightSlot(b *graph.Builder) Pipeline {
	last := len(o.Parts) - 1
	dtype := o.Parts[last].Body.Results[0].DType
	for i, part := range o.Parts {
		var incoming []*value
		if i > 0 {
			incoming = []*value{{Type: tensor.Type{DType: dtype}}}
		}
		body := b.Region(slices.Concat(incoming, part.Body.Params), func(params []*value) []*value {
			results := b.Inline(part.Body, params[len(incoming):])
			if i == last {
				return results
			}
			return slices.Insert(results, 0, literal(b, 0, dtype))
		})
		o.Parts[i].Body = body.Graph
		o.Parts[i].Takes = len(incoming) + part.Takes
		o.Parts[i].Gives = len(body.Results)
	}
	return o
}
