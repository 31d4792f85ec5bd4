package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

// pipeline is the helper behind tl.pipeline. It takes the fields of a [client.Pipeline], and the batch.
// A part's function is given a layer of its stack, what the part before returned, and a micro-batch.
func pipeline(c call) int {
	option := c.arg(1, "options").options("mesh", "axis", "schedule", "micro_batches", "accumulate", "parts")
	chain := &pipelineChain{call: c, batch: c.gather(c.Get(2)), activations: c.gather(lua.LNil)}
	return c.result(c.client.Pipeline(c.context(), client.Pipeline{
		Mesh:         as[*mesh.Mesh](option("mesh")),
		Axis:         option("axis").text(),
		Schedule:     option("schedule").text(),
		MicroBatches: option("micro_batches").int(),
		Accumulator:  option("accumulate").dtype(),
		Parts:        items(option("parts"), chain.part),
	}, chain.batch.arrays...))
}

// pipelineChain holds the structure of the trees that the parts are given. They are traced in order.
type pipelineChain struct {
	call
	batch forest
	// activations is what the part that was traced last has returned.
	activations forest
	// These are of the part that was read last.
	lastFunction lua.LValue
	lastStack    forest
}

func (c *pipelineChain) part(in input) client.Part {
	field := in.options("chunk", "stack", "chunks", "f")
	f, stack := field("f").callable(), c.gather(field("stack").value)
	body := func(taken, microBatch, layer []*client.Array) ([]*client.Array, error) {
		args := slices.Concat(c.with(stack, layer), c.with(c.activations, taken), c.with(c.batch, microBatch))
		next := c.gather(nth(c.invokeForAll("micro-batches and layers", f, args...), 0))
		if len(layer) > 0 {
			c.checkAlike(next, c.activations, "a layer must return a tree like the one it is given")
		}
		c.activations = next
		return next.arrays, nil
	}
	part := client.Part{Chunk: or(field("chunk"), input.int, 0), Stack: stack.arrays, Body: body}
	part.Chunks = or(field("chunks"), input.ints, nil)
	part.SameBody = f == c.lastFunction && len(c.lastStack.arrays) > 0 &&
		stack.trees[0].difference(c.lastStack.trees[0]) == "" && len(stack.otherLeaves()) == 0
	c.lastFunction, c.lastStack = f, stack
	return part
}
