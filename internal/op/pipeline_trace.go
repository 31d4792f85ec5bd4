package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Link is a part of a pipeline as it is traced.
type Link struct {
	Chunk int
	// Stack is empty, or holds the Stacked arguments of a [Part].
	Stack  []*graph.Value
	Chunks []int
	// SameBody says that the link before has this Body too, which then need not be traced again for like layers.
	SameBody bool
	// Body maps what the link before gave, a micro-batch, and one layer of the stack to what it gives.
	Body func(taken, batch, layer []*graph.Value) []*graph.Value
}

// Chain adds a pipeline of some links, and returns the mean of its losses, by their weights if the last link
// gives one too. O has all but Inputs, Parts and Weighted.
func Chain(b *graph.Builder, o Pipeline, batch []*graph.Value, links []Link) *graph.Value {
	inputs := list.Map(batch, func(x *value) *value { return microBatches(x, o.MicroBatches) })
	var regions []graph.Region
	var taken []*value
	for i, link := range links {
		params := slices.Concat(taken, rows(inputs, 1), rows(link.Stack, 2))
		trace := func(params []*value) []*value {
			activations, rest := params[:len(taken)], params[len(taken):]
			given := link.Body(activations, rest[:len(inputs)], rest[len(inputs):])
			if i < len(links)-1 {
				return given
			}
			checkLoss(b, given)
			o.Weighted = len(given) == 2
			if o.Weighted {
				return []*value{weightedPair(widened(given[0]), given[1])}
			}
			return []*value{div(widened(given[0]), o.MicroBatches)}
		}
		var r graph.Region
		if link.SameBody && haveLikeLayers(link, links[i-1]) {
			r = regions[i-1]
		} else {
			r = b.Region(params, trace)
		}
		given := graph.Visible(r.Graph, r.Results)
		if len(link.Stack) > 0 && !slices.EqualFunc(graph.Types(taken), graph.Types(given), tensor.Type.Equal) {
			b.Fail("a layer must return what it takes, but turns %v into %v", graph.Types(taken), graph.Types(given))
		}
		o.Parts = append(o.Parts, Part{
			Body:    r.Graph,
			Takes:   len(taken),
			Gives:   len(given),
			Chunk:   link.Chunk,
			Stacked: len(link.Stack),
			Chunks:  link.Chunks,
			Shared:  len(r.Captured),
		})
		regions = append(regions, r)
		taken = given
	}
	o.Inputs = len(inputs)
	if slices.ContainsFunc(regions, func(r graph.Region) bool { return r.Draws }) {
		inputs = append([]*value{draw(b, bits, tensor.Shape{o.MicroBatches}, tensor.U64)}, inputs...)
		o = o.withStreams(b)
	}
	for i, r := range regions {
		inputs = slices.Concat(inputs, links[i].Stack, r.Captured)
	}
	if !o.Weighted {
		return b.Apply(o, inputs...)[0]
	}
	o.Accumulator = o.accumulates(tensor.F32) // A count of tokens times a gradient does not fit in 16 bits.
	return weightedMean(b.Apply(o.withWeightSlot(b), inputs...)[0])
}

func haveLikeLayers(a, b Link) bool {
	layerOfA, layerOfB := graph.Types(rows(a.Stack, 2)), graph.Types(rows(b.Stack, 2))
	return len(a.Stack) > 0 && slices.EqualFunc(layerOfA, layerOfB, tensor.Type.Equal)
}

// checkLoss fails unless the last part has given a loss, and perhaps a weight.
func checkLoss(b *graph.Builder, given []*value) {
	allScalars := !slices.ContainsFunc(given, func(v *value) bool { return v.Rank() != 0 })
	if len(given) < 1 || len(given) > 2 || !allScalars || !given[0].DType.IsFloat() {
		b.Fail("the last part must return the loss, a 0-d float, and may follow it with a 0-d weight, but returns %v",
			graph.Types(given))
	}
}

// microBatches gives the rows of x to some micro-batches in turn: the first of 2 gets rows 0, 2, 4 and so on.
// Each then has a share of every device's rows, so that nothing moves.
func microBatches(x *value, count int) *value {
	if x.Rank() == 0 || x.Shape[0]%count != 0 {
		x.Builder().Fail("each tensor of the batch needs a first axis that %d micro-batches divide, got %v",
			count, x.Type)
	}
	return swapLeading(reshape(x, slices.Concat(tensor.Shape{x.Shape[0] / count, count}, x.Shape[1:])))
}

// rows returns values like some stacks without their first axes.
func rows(stacks []*value, axes int) []*value {
	return list.Map(stacks, func(x *value) *value { return &value{Type: withShape(x.Type, x.Shape[axes:])} })
}

// withStreams gives each micro-batch a random stream of its own, which starts as a new first input and
// travels with it. So what is drawn depends on neither the schedule nor the stages.
func (o Pipeline) withStreams(b *graph.Builder) Pipeline {
	stream := []*value{{Type: tensor.Type{DType: tensor.U64}}}
	o.Inputs++
	for i, p := range o.Parts {
		// The first part finds the stream among its inputs. Each later one gets it from the part before.
		received := stream[:min(i, 1)]
		own := graph.Visible(p.Body, p.Body.Params)
		params := slices.Concat(received, own[:p.Takes], stream, own[p.Takes:])
		body := b.Region(params, func(params []*value) []*value {
			state, rest := params[0], params[len(received):]
			args := slices.Concat(rest[:p.Takes], rest[p.Takes+1:])
			var results []*value
			if p.Body.Draws {
				results = b.Inline(p.Body, slices.Insert(args, 0, state))
			} else {
				results = slices.Insert(b.Inline(p.Body, args), 0, state)
			}
			if i == len(o.Parts)-1 {
				return results[1:]
			}
			return results
		})
		o.Parts[i].Body = body.Graph
		o.Parts[i].Takes = len(received) + p.Takes
		o.Parts[i].Gives = len(body.Results)
	}
	return o
}
