package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Pipeline passes micro-batches through a chain of parts, and adds up the losses that the last one
// gives. Each index of a mesh axis is a stage. The chain is cut into chunks, which are dealt to the
// stages in rounds.
//
// Its arguments are the Inputs, with an index of their first axis for each micro-batch, and then those of
// each part. Its results are the total loss, and then its gradient by each of the Wanted arguments.
type Pipeline struct {
	Mesh *mesh.Mesh
	Axis int
	// Flush runs all forward passes before any backward one, as GPipe does. Otherwise they alternate.
	Flush                bool
	MicroBatches, Inputs int
	Parts                []Part
	// Wanted is nil if there is no backward pass.
	Wanted []bool
	// Accumulator is the narrowest dtype that gradients add up in.
	Accumulator tensor.DType
	// Weighted says that each micro-batch has a weight. Then the loss is a pair, as [weightedPair] makes it,
	// and each gradient is multiplied by the weight as it is added up.
	Weighted bool
}

// Part is a link of a [Pipeline], or a stack of like ones.
type Part struct {
	// Body takes what the part before it gives, the inputs of a micro-batch, and its own arguments. If there
	// is a backward pass, it also takes the gradients of the floats that it gives, other than the loss, and
	// also returns those of the floats that it takes and of its wanted arguments, and last any weight.
	Body         *graph.Graph
	Takes, Gives int
	// Chunk is where it runs. A stack starts at that chunk, and fills whole rounds.
	Chunk int
	// Stacked counts its first arguments that are [rounds, layers, ...], of which Body gets one layer. The
	// stages split the layers of a round. Shared counts the rest.
	Stacked, Shared int
}

func (Pipeline) Name() string { return "pipeline" }

func (o Pipeline) String() string { return o.Mesh.AxisName(o.Axis) }

func (o Pipeline) StageMesh() *mesh.Mesh { return o.Mesh }

func (o Pipeline) Regions() []*graph.Graph {
	return list.Map(o.Parts, func(p Part) *graph.Graph { return p.Body })
}

func (o Pipeline) WithRegions(regions []*graph.Graph) graph.Op {
	o.Parts = slices.Clone(o.Parts)
	for i, body := range regions {
		o.Parts[i].Body = body
	}
	return o
}

// Own returns the numbers of the arguments of a part, without the inputs.
func (o Pipeline) Own(part int) []int {
	start := o.Inputs
	for _, p := range o.Parts[:part] {
		start += p.Stacked + p.Shared
	}
	return list.Range(start, start+o.Parts[part].Stacked+o.Parts[part].Shared)
}

func (o Pipeline) Infer(args []tensor.Type) ([]tensor.Type, error) {
	results := []tensor.Type{o.Parts[len(o.Parts)-1].Body.Results[0].Type}
	for i, wanted := range o.Wanted {
		if wanted {
			results = append(results, tensor.Type{DType: o.accumulates(args[i].DType), Shape: args[i].Shape})
		}
	}
	return results, nil
}

func (o Pipeline) accumulates(d tensor.DType) tensor.DType {
	if d.Size() < o.Accumulator.Size() {
		return o.Accumulator
	}
	return d
}

// Linearize takes the gradient at once, since the schedule mixes the two passes. The loss is one
// number, so all that is left for the backward pass is to scale it.
func (o Pipeline) Linearize(b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool) ([]*value, graph.Backward) {
	if o.Wanted != nil {
		b.Fail("it has no second gradient")
	}
	if slices.Contains(wanted[:o.Inputs], true) {
		b.Fail("it has no gradient by its batch; compute what depends on the parameters in the first part")
	}
	o.Wanted = wanted
	o = o.WithRegions(list.Map(list.Range(0, len(o.Parts)), func(part int) *graph.Graph { return o.bothPasses(b, pull, part) })).(Pipeline)
	results := b.Apply(o, args...)
	return results[:1], func(dy []*value) []*value {
		scale := dy[0]
		if o.Weighted {
			scale, _ = halves(scale) // The weights are constants.
		}
		gradients := scattered(results[1:], wanted)
		for i, total := range gradients {
			if total != nil { // The total may fit the argument's dtype only once it is scaled.
				gradients[i] = cast(mul(total, cast(scale, total.DType)), args[i].DType)
			}
		}
		return gradients
	}
}

func (o Pipeline) bothPasses(b *graph.Builder, pull graph.Pullback, part int) *graph.Graph {
	p, isFloat := o.Parts[part], func(v *value) bool { return v.DType.IsFloat() }
	wanted := slices.Concat(list.Map(p.Body.Params[:p.Takes], isFloat), make([]bool, o.Inputs), list.Pick(o.Wanted, o.Own(part)))
	last, arriving := part == len(o.Parts)-1, list.Filter(p.Body.Results, isFloat)
	if last {
		arriving = nil
	}
	return b.Region(slices.Concat(p.Body.Params, arriving), func(params []*value) []*value {
		params, dy := params[:len(wanted)], params[len(wanted):]
		results, backward := pull(b, p.Body, params, wanted)
		b.Origin.Backward = true // So are the zeros for what the part does not use, or they would be kept.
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
		gradients := selected(b, backward(scattered(dy, list.Map(results, isFloat))), params, wanted)
		if !o.Weighted {
			return slices.Concat(results, gradients)
		}
		if part > 0 {
			gradients[0] = weight // See withWeightSlot.
		}
		return slices.Concat(results, gradients, []*value{weight})
	}).Graph
}

// Link is a part of a pipeline as it is traced.
type Link struct {
	Chunk int
	// Stack is empty, or holds the Stacked arguments of a [Part].
	Stack []*graph.Value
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
		r := b.Region(slices.Concat(taken, rows(inputs, 1), rows(link.Stack, 2)), func(params []*value) []*value {
			given := link.Body(params[:len(taken)], params[len(taken):][:len(inputs)], params[len(taken)+len(inputs):])
			if i < len(links)-1 {
				return given
			}
			checkLoss(b, given)
			o.Weighted = len(given) == 2
			if o.Weighted {
				return []*value{weightedPair(widened(given[0]), given[1])}
			}
			return []*value{div(widened(given[0]), o.MicroBatches)}
		})
		given := graph.Visible(r.Graph, r.Results)
		if len(link.Stack) > 0 && !slices.EqualFunc(graph.Types(taken), graph.Types(given), tensor.Type.Equal) {
			b.Fail("a layer must return what it takes, but turns %v into %v", graph.Types(taken), graph.Types(given))
		}
		o.Parts = append(o.Parts, Part{Body: r.Graph, Takes: len(taken), Gives: len(given), Chunk: link.Chunk, Stacked: len(link.Stack), Shared: len(r.Captured)})
		regions, taken = append(regions, r), given
	}
	if o.Inputs = len(inputs); slices.ContainsFunc(regions, func(r graph.Region) bool { return r.Draws }) {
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

// checkLoss fails unless the last part has given a loss, and perhaps a weight.
func checkLoss(b *graph.Builder, given []*value) {
	allScalars := !slices.ContainsFunc(given, func(v *value) bool { return v.Rank() != 0 })
	if len(given) < 1 || len(given) > 2 || !allScalars || !given[0].DType.IsFloat() {
		b.Fail("the last part must return the loss, a 0-d float, and may follow it with a 0-d weight, but returns %v",
			graph.Types(given))
	}
}

// microBatches deals the rows of x round to some micro-batches. Each then has a share of every
// device's rows, so that nothing moves.
func microBatches(x *value, count int) *value {
	if x.Rank() == 0 || x.Shape[0]%count != 0 {
		x.Builder().Fail("each tensor of the batch needs a first axis that %d micro-batches divide, got %v", count, x.Type)
	}
	dealt := reshape(x, slices.Concat(tensor.Shape{x.Shape[0] / count, count}, x.Shape[1:]))
	return transpose(dealt, slices.Concat([]int{1, 0}, list.Range(2, dealt.Rank())))
}

// rows returns values like some stacks without their first axes.
func rows(stacks []*value, axes int) []*value {
	return list.Map(stacks, func(x *value) *value { return &value{Type: shaped(x.Type, x.Shape[axes:])} })
}

// withStreams gives each micro-batch a random stream of its own, which starts as a new first input and
// travels with it. So what is drawn depends on neither the schedule nor the stages.
func (o Pipeline) withStreams(b *graph.Builder) Pipeline {
	stream := []*value{{Type: tensor.Type{DType: tensor.U64}}}
	o.Inputs++
	for i, p := range o.Parts {
		own, carried := graph.Visible(p.Body, p.Body.Params), min(i, 1)
		o.Parts[i].Body = b.Region(slices.Concat(stream[:carried], own[:p.Takes], stream, own[p.Takes:]), func(params []*value) []*value {
			args := slices.Concat(params[:1], params[carried:][:p.Takes], params[carried+p.Takes+1:])
			var results []*value
			if p.Body.Draws {
				results = b.Inline(p.Body, args)
			} else {
				results = append(args[:1:1], b.Inline(p.Body, args[1:])...)
			}
			if i == len(o.Parts)-1 {
				return results[1:]
			}
			return results
		}).Graph
		o.Parts[i].Takes, o.Parts[i].Gives = p.Takes+carried, len(o.Parts[i].Body.Results)
	}
	return o
}
