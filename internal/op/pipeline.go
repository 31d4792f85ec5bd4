package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Pipeline passes micro-batches through a chain of parts, and adds up the losses that the last one gives.
//
// Each index of a mesh axis is a stage. The chain is cut into chunks, which go to the stages in rounds: with 2 stages,
// chunks 0 and 2 are on the first, and 1 and 3 on the second. More than one round is an interleaved schedule, or
// the V of [DualPipe].
//
// Its arguments are the Inputs, with an index of their first axis for each micro-batch, and then those of
// each part. Its results are the total loss, and then its gradient by each of the Wanted arguments.
type Pipeline struct {
	Mesh                 *mesh.Mesh
	Axis                 int
	Schedule             Schedule
	MicroBatches, Inputs int
	Parts                []Part
	// Wanted is nil if there is no backward pass.
	Wanted []bool
	// ForwardParts are then the parts as they were without it.
	ForwardParts []Part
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
	Body *graph.Graph
	// Takes and Gives count the activations that it receives from the part before, and sends to the next.
	Takes, Gives int
	// Chunk is where it runs. A stack starts at that chunk, and fills whole rounds.
	Chunk int
	// Stacked counts its first arguments that are [rounds, layers, ...], of which Body gets one layer. The
	// stages split the layers of a round. Shared counts the rest.
	Stacked, Shared int
	// Chunks, unless nil, places the layers of a stack [1, layers, ...] instead: it has the chunk of each. They are in
	// the order of their stages, which have equally many, and then in that of their chunks. Stacks that follow each
	// other may have layers in the same chunks, where they run in the order of the parts.
	Chunks []int
}

// StagesOf returns the stages that have the weights of a part, in the order of their blocks of a stack.
func (o Pipeline) StagesOf(part Part) []int {
	stages := o.Mesh.AxisSize(o.Axis)
	chunks := part.Chunks
	if part.Stacked == 0 {
		chunks = []int{part.Chunk}
	} else if chunks == nil {
		chunks = list.Range(part.Chunk, part.Chunk+stages)
	}
	return slices.Compact(list.Map(chunks, func(chunk int) int { return o.Schedule.StageOf(chunk, stages) }))
}

// RepeatsPrevious reports whether a part does what the one before it does, with other weights. Passes then treat their
// body once.
func (o Pipeline) RepeatsPrevious(part int) bool {
	if part == 0 || o.Parts[part].Body != o.Parts[part-1].Body {
		return false
	}
	return o.Wanted == nil || slices.Equal(list.Pick(o.Wanted, o.Own(part)), list.Pick(o.Wanted, o.Own(part-1)))
}

func (Pipeline) Name() string { return "pipeline" }

func (o Pipeline) String() string { return o.Mesh.AxisName(o.Axis) }

func (o Pipeline) StageMesh() *mesh.Mesh { return o.Mesh }

// BatchNode runs the whole schedule for each example, as a part's loss must stay 0-d.
func (Pipeline) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	return oneByOne(batch, n, args)
}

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

// accumulates returns the dtype in which gradients of dtype d add up.
func (o Pipeline) accumulates(d tensor.DType) tensor.DType {
	if d.Size() < o.Accumulator.Size() {
		return o.Accumulator
	}
	return d
}
