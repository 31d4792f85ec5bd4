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
	option := c.arg(1, "options").options("mesh", "axis", "flush", "micro_batches", "accumulate", "parts")
	batch := c.gather(c.Get(2))
	carried := c.gather(lua.LNil) // The tree that the last part to be traced has returned.
	readPart := func(in input) client.Part {
		field := in.options("chunk", "stack", "f")
		f, stack := field("f").callable(), c.gather(field("stack").value)
		body := func(taken, microBatch, layer []*client.Array) ([]*client.Array, error) {
			args := slices.Concat(c.with(stack, layer), c.with(carried, taken), c.with(batch, microBatch))
			returned, _ := firstTwo(c.invokeForAll("micro-batches and layers", f, args...))
			next := c.gather(returned)
			if len(layer) > 0 {
				c.checkAlike(next, carried, "a layer must return a tree like the one it is given")
			}
			carried = next
			return next.arrays, nil
		}
		return client.Part{Chunk: field("chunk").int(), Stack: stack.arrays, Body: body}
	}
	description := client.Pipeline{
		Mesh:         as[*mesh.Mesh](option("mesh")),
		Axis:         option("axis").text(),
		Flush:        option("flush").flag(),
		MicroBatches: option("micro_batches").int(),
		Accumulator:  option("accumulate").dtype(),
		Parts:        items(option("parts"), readPart),
	}
	return c.result(c.client.Pipeline(c.context(), description, batch.arrays...))
}
