package write

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Control flow is written outside manual computations, so that its regions can hold anything. The
// devices' own values pass through it as stacks.

// crossing holds, for each value that enters or leaves a region, how it varies, or nil if it is whole.
type crossing []*mesh.Attr

func (b *block) crossingOf(values []*graph.Value) crossing {
	return list.Map(values, func(v *graph.Value) *mesh.Attr {
		if layout := b.layouts[v]; layout.Combiner() == mesh.Apart {
			return layout
		}
		return nil
	})
}

func (c crossing) pack(b *block, args []*operand) []value {
	return list.Map(list.Range(0, len(c)), func(i int) value { return b.stack(args[i], c[i]) })
}

func (c crossing) unpack(values []value) []*operand {
	return list.Map(list.Range(0, len(c)), func(i int) *operand { return stacked(values[i], c[i]) })
}

func (b *block) barrier(n *graph.Node, args []*operand) []*operand {
	c := b.crossingOf(n.Results)
	values := c.pack(b, args)
	return c.unpack(b.defineAll(typesOf(values), "stablehlo.optimization_barrier %s : %s", names(values), joined(typesOf(values), typeText)))
}

func (b *block) cond(n *graph.Node, o op.Cond, args []*operand) []*operand {
	c, predicate := b.crossingOf(n.Results), b.whole(args[0])
	var types []tensor.Type
	branch := func(g *graph.Graph, args []*operand) string {
		return b.braced("", func(b *block) []value {
			results := c.pack(b, b.graph(g, args))
			types = typesOf(results)
			return results
		})
	}
	then, otherwise := branch(o.Then, args[1:]), branch(o.Else, args[1+len(o.Then.Params):])
	return c.unpack(b.generic("if", types, []value{predicate}, "", then, otherwise))
}

func (b *block) loop(start []value, test func(b *block, state []value) value, body func(b *block, state []value) []value) []value {
	types := typesOf(start)
	state := list.Map(types, b.fresh)
	bindings := joined(list.Range(0, len(start)), func(i int) string { return state[i].name + " = " + start[i].name })
	return b.defineAll(types, "stablehlo.while(%s) : %s\n%scond %s do %s", bindings, joined(types, typeText), b.indent,
		b.braced("", func(b *block) []value { return []value{test(b, state)} }),
		b.braced("", func(b *block) []value { return body(b, state) }))
}

func (b *block) while(n *graph.Node, o op.While, args []*operand) []*operand {
	c, own := b.crossingOf(n.Results), len(o.Body.Params)
	return c.unpack(b.loop(c.pack(b, args), func(b *block, state []value) value {
		return b.whole(b.graph(o.Test, slices.Concat(c.unpack(state), args[own:]))[0])
	}, func(b *block, state []value) []value {
		return c.pack(b, b.graph(o.Body, slices.Concat(c.unpack(state), args[o.Carried:own])))
	}))
}

// scan is a loop whose state is the carry, the stacks of ys so far, and the count of turns.
func (b *block) scan(n *graph.Node, o op.Scan, args []*operand) []*operand {
	fixed := o.Carried + o.Sliced
	c, sliced := b.crossingOf(n.Results), b.crossingOf(o.Body.Params[o.Carried:fixed])
	start := c[:o.Carried].pack(b, args)
	for i := o.Carried; i < len(c); i++ {
		start = append(start, b.fill(stackType(n.Results[i].Type, c[i]), 0))
	}
	if o.Length == 0 {
		return c.unpack(start)
	}
	xs, counter := sliced.pack(b, args[o.Carried:]), tensor.Type{DType: tensor.I32}
	if o.Length != int(int32(o.Length)) {
		counter.DType = tensor.I64
	}
	return c.unpack(b.loop(append(start, b.fill(counter, 0)), func(b *block, state []value) value {
		return b.compare("LT", state[len(c)], b.fill(counter, float64(o.Length)))
	}, func(b *block, state []value) []value {
		turn, zero := state[len(c)], b.fill(counter, 0)
		if o.Reverse {
			turn = b.same("subtract", b.fill(counter, float64(o.Length-1)), turn)
		}
		// window returns the starts and the shape of this turn's part of a stack, and the axis of the turns.
		window := func(stack value, varying *mesh.Attr) (starts []value, shape tensor.Shape, axis int) {
			axis = stackType(tensor.Type{}, varying).Rank()
			return list.With(slices.Repeat([]value{zero}, stack.Rank()), axis, turn), list.With(stack.Shape, axis, 1), axis
		}
		parts := make([]value, len(xs))
		for i, x := range xs {
			starts, shape, axis := window(x, sliced[i])
			part := b.apply("dynamic_slice", shaped(x.Type, shape), ", sizes = "+numbers(shape), append([]value{x}, starts...)...)
			parts[i] = b.reshape(part, slices.Concat(shape[:axis], shape[axis+1:]))
		}
		next := c.pack(b, b.graph(o.Body, slices.Concat(c[:o.Carried].unpack(state), sliced.unpack(parts), args[fixed:])))
		b.origin = n.Origin
		for i := o.Carried; i < len(c); i++ {
			starts, shape, _ := window(state[i], c[i])
			next[i] = b.apply("dynamic_update_slice", state[i].Type, "", append([]value{state[i], b.reshape(next[i], shape)}, starts...)...)
		}
		return append(next, b.same("add", state[len(c)], b.fill(counter, 1)))
	}))
}
