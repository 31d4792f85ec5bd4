package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file writes a [Pipeline] as ordinary ops, for XLA, which runs one program on every device. The stages of a stack
// work in lockstep, as the GSPMD paper has it: their activations lie along a first axis that the stages split, and at
// each tick move up one index. That is the schedule of GPipe.

// Vmap adds a graph for each index of the first axis of those arguments that have an axis more than its parameters.
type Vmap func(b *graph.Builder, g *graph.Graph, args []*graph.Value, batch graph.Batch) []*graph.Value

// InLockstep adds the forward pass, and returns the total loss.
func (o Pipeline) InLockstep(b *graph.Builder, vmap Vmap, args []*graph.Value) *graph.Value {
	if o.Wanted != nil {
		o.Parts = o.ForwardParts
	}
	l := lockstep{Pipeline: o, Builder: b, vmap: vmap, inputs: args[:o.Inputs], stages: o.Mesh.AxisSize(o.Axis)}
	var activations []*value // Each has an axis for the micro-batches.
	lastChunk := 0
	for i, part := range o.Parts {
		own := list.Pick(args, o.Own(i))
		if !slices.IsSorted(slices.Insert(slices.Clone(part.Chunks), 0, lastChunk)) {
			b.Fail("a stack whose chunks are not in rising order, or alternate with another's, cannot be exported")
		}
		lastChunk = slices.Max(append([]int{lastChunk}, part.Chunks...))
		switch {
		case part.Stacked > 0:
			for round := range own[0].Shape[0] {
				layers := list.Map(own[:part.Stacked], func(stack *value) *value { return rowOf(stack, round) })
				activations = l.round(part.Body, activations, layers, own[part.Stacked:])
			}
		case o.Weighted && i == len(o.Parts)-1:
			activations = l.onEveryStage(l.unlessWeightless(part.Body), activations, own)
		default:
			activations = l.onEveryStage(part.Body, activations, own)
		}
	}
	return reduce(mesh.Sum, activations[0], []int{0})
}

// LossSeed is the gradient of that total from which the pipeline's own gradients follow.
func (o Pipeline) LossSeed(total *graph.Value) *graph.Value {
	one := literal(total.Builder(), 1, total.DType)
	if o.Weighted {
		return pairOf(one, literal(total.Builder(), 0, total.DType))
	}
	return one
}

type lockstep struct {
	Pipeline
	*graph.Builder
	vmap   Vmap
	inputs []*value
	stages int
}

func rowOf(x *value, index int) *value { return reshape(slice(x, 0, index, 1, 1), x.Shape[1:]) }

// onEveryStage runs a part that is no stack on one micro-batch after another. All stages repeat that work.
func (l lockstep) onEveryStage(body *graph.Graph, activations, shared []*value) []*value {
	loop := Scan{Body: body, Sliced: len(activations) + len(l.inputs), Length: l.MicroBatches}
	return l.Apply(loop, slices.Concat(activations, l.inputs, shared)...)
}

// unlessWeightless skips the last part for a micro-batch of weight 0, whose gradient is usually NaN.
func (l lockstep) unlessWeightless(body *graph.Graph) *graph.Graph {
	return l.Region(body.Params, func(params []*value) []*value {
		_, weight := halves(stopGradientOf(l.Inline(body, params)[0]))
		run := func() []*value { return l.Inline(body, params) }
		skip := func() []*value { return []*value{Zeros(l.Builder, body.Results[0].Type)} }
		return Branch(l.Builder, pointwise("ne", weight, 0), run, skip)
	}).Graph
}

// round passes all micro-batches through some layers, which the stages share out. At tick t, stage s has micro-batch
// t - s. Where there is no such, it works on a copy of the first or the last, and the result is dropped.
func (l lockstep) round(layer *graph.Graph, activations, layers, shared []*value) []*value {
	ticks, carried := l.MicroBatches+l.stages-1, len(activations)
	grid := tensor.Shape{ticks, l.stages}
	due := sub(indicesAlong(l.Builder, grid, 0), indicesAlong(l.Builder, grid, 1))
	due = pointwise("minimum", pointwise("maximum", due, 0), l.MicroBatches-1)
	dueAtFirstStage := reshape(slice(due, 1, 0, 1, 1), grid[:1])

	start := list.Map(activations, func(x *value) *value {
		return WithBatchAxes(rowOf(x, 0), graph.Batch{l.stages}, x.Shape[1:])
	})
	sliced := slices.Concat(
		list.Map(activations, func(x *value) *value { return take(x, dueAtFirstStage, 0) }),
		list.Map(l.inputs, func(x *value) *value { return take(x, due, 0) }),
	)
	layers = l.byStage(layers)
	stage := l.stage(layer, carried, rows(layers, 1), shared)

	tick := l.Region(slices.Concat(start, rows(sliced, 1)), func(params []*value) []*value {
		before, entering, inputs := params[:carried], params[carried:2*carried], params[2*carried:]
		arriving := list.Map(list.Range(0, carried), func(i int) *value {
			return l.splitByStage(shiftedUp(before[i], entering[i]))
		})
		after := l.vmap(l.Builder, stage, slices.Concat(arriving, layers, inputs, shared), graph.Batch{l.stages})
		after = list.Map(after, l.splitByStage)
		return slices.Concat(after, after)
	})
	loop := Scan{Body: tick.Graph, Carried: carried, Sliced: len(sliced), Length: ticks}
	atEachTick := l.Apply(loop, slices.Concat(start, sliced, tick.Captured)...)[carried:]
	return list.Map(atEachTick, func(x *value) *value {
		ofLastStage := squeeze(slice(x, 1, l.stages-1, 1, 1), []int{1})
		return slice(ofLastStage, 0, l.stages-1, l.MicroBatches, 1)
	})
}

// shiftedUp gives each stage what the one before it had, and the first a new micro-batch.
func shiftedUp(before, entering *value) *value {
	stages := before.Shape[0]
	if stages == 1 {
		return reshape(entering, before.Shape)
	}
	rolled := concat([]*value{slice(before, 0, stages-1, 1, 1), slice(before, 0, 0, stages-1, 1)}, 0)
	isFirst := pointwise("eq", indicesAlong(before.Builder(), before.Shape, 0), 0)
	return where(isFirst, WithBatchAxes(entering, graph.Batch{stages}, entering.Shape), rolled)
}

// byStage reshapes [layers, ...] to [stages, layers of a stage, ...]. If the stages do not divide the layers, the last
// layer is repeated, and a further stack of bools marks those that are real.
func (l lockstep) byStage(layers []*value) []*value {
	count := layers[0].Shape[0]
	each := (count + l.stages - 1) / l.stages
	if each*l.stages > count {
		numbers := indicesAlong(l.Builder, tensor.Shape{each * l.stages}, 0)
		layers = list.Map(layers, func(x *value) *value { return take(x, pointwise("minimum", numbers, count-1), 0) })
		layers = append(layers, pointwise("lt", numbers, count))
	}
	return list.Map(layers, func(x *value) *value {
		return l.splitByStage(reshape(x, slices.Concat(tensor.Shape{l.stages, each}, x.Shape[1:])))
	})
}

// stage returns the graph that runs one stage's layers. It takes the activations, those layers, the inputs of a
// micro-batch, and what the layers share.
func (l lockstep) stage(layer *graph.Graph, carried int, layers, shared []*value) *graph.Graph {
	activations, inputs := layer.Params[:carried], rows(l.inputs, 1)
	weights := len(layer.Params) - carried - len(inputs) - len(shared)
	step := l.Region(slices.Concat(activations, rows(layers, 1), inputs, shared), func(params []*value) []*value {
		before, own, rest := params[:carried], params[carried:carried+len(layers)], params[carried+len(layers):]
		after := l.Inline(layer, slices.Concat(before, rest[:len(inputs)], own[:weights], rest[len(inputs):]))
		for _, isReal := range own[weights:] {
			for i := range after {
				after[i] = where(isReal, after[i], before[i])
			}
		}
		return after
	})
	loop := Scan{Body: step.Graph, Carried: carried, Sliced: len(layers), Length: layers[0].Shape[0]}
	return l.Region(slices.Concat(activations, layers, inputs, shared), func(params []*value) []*value {
		return l.Apply(loop, params...)
	}).Graph
}

// splitByStage has the stages split the first axis of x, and leaves the others open.
func (l lockstep) splitByStage(x *value) *value {
	attr, _ := l.Mesh.Attr(list.With(make([][]int, x.Rank()), 0, []int{l.Axis}), nil, mesh.Sum) // It has one mesh axis.
	return apply(Constrain{Attr: attr, Open: list.With(slices.Repeat([]bool{true}, x.Rank()), 0, false)}, x)
}
