package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Limits on a pipeline, far above real use.
const (
	maxChunks = 1 << 12
	maxPasses = 1 << 22
)

// Pipeline describes a chain of parts that micro-batches pass through. Each index of a mesh axis is a
// stage. The chain is cut into chunks, and chunk c runs on stage c mod the number of stages.
type Pipeline struct {
	Mesh *mesh.Mesh
	Axis string
	// Flush runs all forward passes before any backward one, as GPipe does. Otherwise they alternate.
	Flush        bool
	MicroBatches int
	// Accumulator is the narrowest dtype that gradients add up in.
	Accumulator tensor.DType
	// Parts are in the order of their chunks. The first is on chunk 0, and the last on the last stage.
	Parts []Part
}

// Part is a link of a [Pipeline].
type Part struct {
	Chunk int
	// Stack, unless empty, holds arrays that are all [rounds, layers, ...], and makes the part a link for
	// each layer. It starts on the first stage, and the stages split the layers of each round.
	Stack []*Array
	// Body maps what the link before it returned, a micro-batch, and one layer of Stack, to what the next
	// link takes. The last returns a 0-d loss, and may follow it with the micro-batch's 0-d weight in the
	// mean. Any dist-attr that it names is on the mesh of the first stage.
	Body func(taken, batch, layer []*Array) ([]*Array, error)
}

// Pipeline returns the mean loss of the micro-batches, to which the rows of the batch are dealt in turn.
// Its gradient runs both directions of the schedule.
func (c *Client) Pipeline(ctx context.Context, p Pipeline, batch ...*Array) (loss *Array, err error) {
	defer c.finish("pipeline", &err)
	return c.stage(ctx, "pipeline", batch, spmd.Options{}, func(t *trace) []*graph.Value {
		axis, err := p.Mesh.Axis(p.Axis)
		must(err)
		if t.Manual != nil {
			fail("it cannot run inside shard_map")
		}
		links := list.Map(p.Parts, func(part Part) op.Link {
			return op.Link{Chunk: part.Chunk, Stack: t.values(part.Stack), Body: func(taken, batch, layer []*graph.Value) []*graph.Value {
				return t.call(func([]*Array) ([]*Array, error) { return part.Body(t.arrays(taken), t.arrays(batch), t.arrays(layer)) }, nil)
			}}
		})
		p.check(p.Mesh.AxisSize(axis))
		o := op.Pipeline{Mesh: p.Mesh, Axis: axis, Flush: p.Flush, MicroBatches: p.MicroBatches, Accumulator: p.Accumulator}
		return []*graph.Value{op.Chain(t.Builder, o, t.values(batch), links)}
	})[0], nil
}

func (p Pipeline) check(stages int) {
	if len(p.Parts) == 0 || len(p.Parts[0].Stack)+len(p.Parts[len(p.Parts)-1].Stack) > 0 {
		fail("it needs a first and a last part that are not stacks of layers")
	}
	reached := 0
	for i, part := range p.Parts {
		if part.Chunk < reached || i == 0 && part.Chunk != 0 || len(part.Stack) > 0 && part.Chunk%stages != 0 {
			fail("part %d cannot start at chunk %d of a pipeline with %d stages", i+1, part.Chunk, stages)
		}
		if reached = part.Chunk; len(part.Stack) == 0 {
			continue
		}
		types := list.Map(part.Stack, (*Array).Type)
		if slices.ContainsFunc(types, func(t tensor.Type) bool {
			return t.Rank() < 2 || t.Shape[0] < 1 || !slices.Equal(t.Shape[:2], types[0].Shape[:2])
		}) {
			fail("the tensors of a stack must agree in [rounds, layers], got %v", types)
		}
		reached += min(types[0].Shape[0], maxChunks)*stages - 1
	}
	switch chunks := reached + 1; {
	case chunks%stages != 0:
		fail("the last part must be on the last of the %d stages, but is on chunk %d", stages, reached)
	case p.MicroBatches < 1 || chunks > maxChunks || p.MicroBatches > maxPasses/chunks:
		fail("it takes at least 1 micro-batch, at most %d chunks, and at most %d of their product; got %d and %d", maxChunks, maxPasses, p.MicroBatches, chunks)
	case !p.Accumulator.IsFloat():
		fail("gradients must add up in a floating dtype, got %v", p.Accumulator)
	}
}
