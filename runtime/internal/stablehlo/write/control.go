package write

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Control flow is written outside manual computations, so that its regions can hold anything. The
// devices' own values pass through it as stacks.

// boundary holds, for each value that enters or leaves a region, its [operand.varying].
type boundary []*mesh.Attr

func (b *block) boundaryOf(values []*graph.Value) boundary {
	return list.Map(values, func(v *graph.Value) *mesh.Attr {
		if b.layouts[v].Combiner() != mesh.Apart {
			return nil
		}
		return b.layouts[v]
	})
}

// pack returns what stands for the first operands at the boundary, and unpack is its inverse.
func (c boundary) pack(b *block, args []*operand) []value {
	return list.Map(list.Range(0, len(c)), func(i int) value { return b.stack(args[i], c[i]) })
}

func (c boundary) unpack(values []value) []*operand {
	return list.Map(list.Range(0, len(c)), func(i int) *operand { return &operand{outside: values[i], varying: c[i]} })
}

func (b *block) barrier(n *graph.Node, args []*operand) []*operand {
	c := b.boundaryOf(n.Results)
	values := c.pack(b, args)
	const format = "stablehlo.optimization_barrier %s : %s"
	return c.unpack(b.defineAll(typesOf(values), format, names(values), typesText(values)))
}

func (b *block) conditional(n *graph.Node, o graph.Conditional, args []*operand) []*operand {
	c, predicate := b.boundaryOf(n.Results), b.whole(args[0])
	branches, results := []*block{b.inner(), b.inner()}, make([][]value, 2)
	for i, g := range o.Regions() {
		results[i] = c.pack(branches[i], branches[i].graph(g, list.Pick(args, o.Operands(i))))
	}
	canFail := slices.ContainsFunc(branches, (*block).canFail)
	var regions []string
	for i, branch := range branches {
		if canFail {
			results[i] = append(results[i], branch.failure())
		}
		regions = append(regions, b.enclose(branch, results[i]))
	}
	outputs := b.generic("stablehlo.if", typesOf(results[0]), []value{predicate}, "", regions...)
	if canFail {
		b.addFailure(outputs[len(c)])
	}
	return c.unpack(outputs)
}

// while writes a loop. If it holds checks, it carries their failure code too.
func (b *block) while(start []value, test func(*block, []value) value, body func(*block, []value) []value) []value {
	count, state := len(start), list.Map(typesOf(start), b.fresh)
	testBlock, bodyBlock := b.inner(), b.inner()
	goesOn := test(testBlock, state)
	if testBlock.canFail() { // Nothing leaves the test, so its checks are made again in the body and after the loop.
		test(bodyBlock, state)
	}
	next := body(bodyBlock, state)
	if bodyBlock.canFail() {
		start = append(start, b.full(failureType, 0))
		state = append(state, b.fresh(failureType))
		bodyBlock.addFailure(state[count])
		next = append(next, bodyBlock.failure())
	}
	bindings := joined(list.Range(0, len(start)), func(i int) string { return state[i].name + " = " + start[i].name })
	final := b.defineAll(typesOf(start), "stablehlo.while(%s) : %s\n%scond %s do %s",
		bindings, typesText(start), b.indent, b.enclose(testBlock, []value{goesOn}), b.enclose(bodyBlock, next))
	if bodyBlock.canFail() {
		b.addFailure(final[count])
	}
	if testBlock.canFail() {
		test(b, final)
	}
	return final[:count]
}

func (b *block) loop(n *graph.Node, l graph.Loop, args []*operand) []*operand {
	if l.Counted() {
		return b.scan(n, l, args)
	}
	c := b.boundaryOf(n.Results)
	withState := func(state []value) []*operand { return slices.Concat(c.unpack(state), args[l.Carried:]) }
	test := func(b *block, state []value) value {
		return b.whole(b.graph(l.Test, list.Pick(withState(state), l.TestOperands()))[0])
	}
	body := func(b *block, state []value) []value {
		return c.pack(b, b.graph(l.Body, list.Pick(withState(state), l.BodyOperands())))
	}
	return c.unpack(b.while(c.pack(b, args), test, body))
}

// scan is a while loop whose state is the carry, the stacks of ys so far, and a counter.
func (b *block) scan(n *graph.Node, l graph.Loop, args []*operand) []*operand {
	results, sliced := b.boundaryOf(n.Results), b.boundaryOf(l.Body.Params[l.Carried:l.Invariant()])
	carried := results[:l.Carried]
	start := carried.pack(b, args)
	for i := l.Carried; i < len(results); i++ {
		start = append(start, b.full(stackType(n.Results[i].Type, results[i]), 0))
	}
	if l.Length == 0 {
		return results.unpack(start)
	}
	xs := sliced.pack(b, args[l.Carried:])
	counter, counterType := len(results), tensor.Type{DType: tensor.I32}
	if l.Length > math.MaxInt32 {
		counterType.DType = tensor.I64
	}
	number := func(b *block, n int) value { return b.full(counterType, float64(n)) }

	test := func(b *block, state []value) value { return b.pointwise("lt", state[counter], number(b, l.Length)) }
	body := func(b *block, state []value) []value {
		at := row{index: state[counter], zero: number(b, 0)}
		if l.Reverse {
			at.index = b.pointwise("sub", number(b, l.Length-1), at.index)
		}
		rows := list.Map(list.Range(0, len(xs)), func(i int) value { return b.readRow(xs[i], sliced[i], at) })
		inputs := slices.Concat(carried.unpack(state), sliced.unpack(rows), args[l.Invariant():])
		next := results.pack(b, b.graph(l.Body, inputs))
		for i := l.Carried; i < len(results); i++ {
			next[i] = b.writeRow(state[i], results[i], at, next[i])
		}
		return append(next, b.pointwise("add", state[counter], number(b, 1)))
	}
	return results.unpack(b.while(append(start, number(b, 0)), test, body))
}

// row is the place of one iteration in the xs and the ys of a scan.
type row struct{ index, zero value }

// in returns the starts and the shape of the row in xs or ys, and the axis of the iterations. That comes after the
// axis of the devices, if there is one.
func (r row) in(all value, varying *mesh.Attr) (starts []value, shape tensor.Shape, axis int) {
	if varying != nil {
		axis = 1
	}
	starts = list.With(slices.Repeat([]value{r.zero}, all.Rank()), axis, r.index)
	return starts, list.With(all.Shape, axis, 1), axis
}

func (b *block) readRow(xs value, varying *mesh.Attr, at row) value {
	starts, shape, axis := at.in(xs, varying)
	args := append([]value{xs}, starts...)
	x := b.pretty("stablehlo.dynamic_slice", withShape(xs.Type, shape), ", sizes = "+intList(shape), args...)
	return b.reshape(x, slices.Concat(shape[:axis], shape[axis+1:]))
}

func (b *block) writeRow(ys value, varying *mesh.Attr, at row, y value) value {
	starts, shape, _ := at.in(ys, varying)
	args := append([]value{ys, b.reshape(y, shape)}, starts...)
	return b.pretty("stablehlo.dynamic_update_slice", ys.Type, "", args...)
}
