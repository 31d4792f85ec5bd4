package client

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Limits on a pipeline, far above real use.
const (
	maxChunks = 1 << 12
	maxPasses = 1 << 22 // of a micro-batch through a chunk
)

// Pipeline describes a chain of parts that micro-batches pass through. Each index of a mesh axis is a
// stage. The chain is cut into chunks, and chunk c runs on stage c mod the number of stages. Under "dualpipe" there
// are two rounds of chunks, and the second runs from the last stage to the first.
type Pipeline struct {
	Mesh *mesh.Mesh
	Axis string
	// Schedule is "1f1b", which is the default, "gpipe", "zero_bubble" or "dualpipe".
	Schedule     string
	MicroBatches int
	// Accumulator is the narrowest dtype that gradients add up in.
	Accumulator tensor.DType
	// Parts are in the order of their chunks. The first is on chunk 0, and the last ends a round.
	Parts []Part
}

// Part is one function of a [Pipeline], or a stack of layers that share one.
type Part struct {
	Chunk int
	// Stack, unless empty, holds arrays that are all [rounds, layers, ...], and has Body run for
	// each layer. It starts a round, and the stages split the layers of each round. In the second round of
	// "dualpipe" they do so from the last stage to the first.
	Stack []*Array
	// Chunks, unless nil, gives the chunk of each layer of a Stack of one round instead. The layers go by stage, and
	// then by chunk, and each stage that has any has equally many. Such stacks, one after another, may share chunks.
	Chunks []int
	// SameBody says that the part before is a stack with the same Body, so that one trace can serve both.
	SameBody bool
	// Body maps what the function before it returned, a micro-batch, and one layer of Stack, to what the next
	// takes. The last returns a 0-d loss, and may follow it with the micro-batch's 0-d weight in the
	// mean. Any dist-attr that it names is on the mesh of the first stage.
	Body func(taken, batch, layer []*Array) ([]*Array, error)
}

// Pipeline returns the mean loss of the micro-batches, to which the rows of the batch are dealt round-robin.
// Its gradient runs both directions of the schedule.
func (c *Client) Pipeline(ctx context.Context, p Pipeline, batch ...*Array) (loss *Array, err error) {
	defer c.finish("pipeline", &err)
	return c.stage(ctx, "pipeline", batch, func(t *trace) []*graph.Value {
		axis, err := p.Mesh.Axis(p.Axis)
		must(err)
		if t.Manual != nil {
			fail("it cannot run inside shard_map")
		}
		links := list.Map(p.Parts, t.link)
		p.check(p.Mesh.AxisSize(axis))
		schedule := op.Pipeline{
			Mesh: p.Mesh, Axis: axis, Schedule: p.schedule(), MicroBatches: p.MicroBatches, Accumulator: p.Accumulator,
		}
		return []*graph.Value{op.Chain(t.Builder, schedule, t.values(batch), links)}
	})[0], nil
}

func (p Pipeline) schedule() op.Schedule {
	schedule := cmp.Or(op.Schedule(p.Schedule), op.OneForwardOneBackward)
	if !slices.Contains(op.Schedules(), schedule) {
		names := list.Map(op.Schedules(), func(s op.Schedule) string { return string(s) })
		must(spell.Unknown("schedule", p.Schedule, names))
	}
	return schedule
}

func (t *trace) link(part Part) op.Link {
	body := func(taken, batch, layer []*graph.Value) []*graph.Value {
		bound := func([]*Array) ([]*Array, error) {
			return part.Body(t.arrays(taken), t.arrays(batch), t.arrays(layer))
		}
		return t.call(bound, nil)
	}
	return op.Link{
		Chunk: part.Chunk, Stack: t.values(part.Stack), Chunks: part.Chunks, SameBody: part.SameBody, Body: body,
	}
}

func (p Pipeline) check(stages int) {
	if len(p.Parts) == 0 || p.Parts[0].isStack() || p.Parts[len(p.Parts)-1].isStack() {
		fail("it needs a first and a last part that are not stacks of layers")
	}
	isV := p.schedule() == op.DualPipe
	var lastChunk, lastUnlisted int
	for i, part := range p.Parts {
		if part.SameBody && (i == 0 || !p.Parts[i-1].isStack()) {
			fail("part %d cannot have the body of the part before it, which is no stack", i+1)
		}
		if part.Chunks != nil {
			p.checkListed(i, stages, lastUnlisted)
			lastChunk = max(lastChunk, slices.Max(part.Chunks))
			continue
		}
		inOrder := part.Chunk >= lastChunk && (i > 0 || part.Chunk == 0)
		startsRound := part.Chunk%stages == 0
		if !inOrder || part.isStack() && !startsRound {
			fail("part %d cannot start at chunk %d of a pipeline with %d stages", i+1, part.Chunk, stages)
		}
		lastChunk = part.Chunk
		if isV && part.isStack() && part.rounds() != 1 {
			fail("the two rounds of dualpipe go opposite ways, so each needs a stack of its own")
		}
		if part.isStack() {
			lastChunk += min(part.rounds(), maxChunks)*stages - 1
		}
		lastUnlisted = lastChunk
	}
	switch chunks := lastChunk + 1; {
	case isV && chunks != 2*stages:
		fail("dualpipe has two chunks for each of the %d stages, but the last part is on chunk %d", stages, lastChunk)
	case chunks%stages != 0:
		fail("the last part must be on the last of the %d stages, but is on chunk %d", stages, lastChunk)
	case p.MicroBatches < 1 || chunks > maxChunks || p.MicroBatches > maxPasses/chunks:
		fail("it takes at least 1 micro-batch, at most %d chunks, and at most %d of their product; got %d and %d",
			maxChunks, maxPasses, p.MicroBatches, chunks)
	case !p.Accumulator.IsFloat():
		fail("gradients must add up in a floating dtype, got %v", p.Accumulator)
	}
}

// checkListed checks a part that lists the chunks of its layers, of which none may come before a given one.
func (p Pipeline) checkListed(i, stages, earliest int) {
	part := p.Parts[i]
	if !part.isStack() || part.rounds() != 1 || part.Stack[0].Type().Shape[1] != len(part.Chunks) {
		fail("part %d has chunks for %d layers, so it must be a stack of so many", i+1, len(part.Chunks))
	}
	if len(part.Chunks) == 0 || slices.Min(part.Chunks) < earliest {
		fail("part %d must have layers, from chunk %d on, but has the chunks %v", i+1, earliest, part.Chunks)
	}
	stageOf := func(chunk int) int { return p.schedule().StageOf(chunk, stages) }
	byStageAndChunk := func(a, b int) int { return cmp.Or(stageOf(a)-stageOf(b), a-b) }
	layersOn := map[int]int{}
	for _, chunk := range part.Chunks {
		layersOn[stageOf(chunk)]++
	}
	isEven := slices.Max(slices.Collect(maps.Values(layersOn)))*len(layersOn) == len(part.Chunks)
	if !isEven || !slices.IsSortedFunc(part.Chunks, byStageAndChunk) {
		fail("the layers of part %d must go by stage and then by chunk, with equally many on each of its stages, "+
			"but their chunks are %v", i+1, part.Chunks)
	}
}

func (part Part) isStack() bool { return len(part.Stack) > 0 }

// rounds returns how often a stack goes round the stages.
func (part Part) rounds() int {
	types := list.Map(part.Stack, (*Array).Type)
	for _, t := range types {
		if t.Rank() < 2 || t.Shape[0] < 1 || !slices.Equal(t.Shape[:2], types[0].Shape[:2]) {
			fail("the tensors of a stack must agree in [rounds, layers], got %v", types)
		}
	}
	return types[0].Shape[0]
}
