package write

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// In a graph, shard_map is no region: the devices' own values mix with whole tensors. Ops on own
// values go to a manual computation, which stays open until something outside needs one of its
// results. A value is brought in or out only when it is asked for there.

// operand is a value of the graph, in the places where the text has it so far.
type operand struct {
	// varying is nil for a whole tensor. For a device's own value, it has the mesh, and its pending axes are those
	// along which devices differ.
	varying *mesh.Attr
	// outside is the whole tensor, or the one whose blocks are the own values.
	outside value
	// inside is each device's block, in the body of owner.
	inside value
	owner  *manual
	// layout says how outside is cut into blocks. For an own value, nil says that it is their stack.
	layout *mesh.Attr
}

func (x *operand) isPerDevice() bool { return x.varying != nil }
func (x *operand) isOutside() bool   { return x.outside.name != "" }

func operands(values []value) []*operand {
	return list.Map(values, func(v value) *operand { return &operand{outside: v} })
}

// varyingAlong returns the [operand.varying] of a value that differs along some axes.
func varyingAlong(m *mesh.Mesh, axes mesh.AxisSet) *mesh.Attr {
	if axes == 0 {
		return nil
	}
	return mustAttr(m, nil, axes.List(), mesh.Apart)
}

// stackType gives a type a first axis with an index for each different value.
func stackType(t tensor.Type, varying *mesh.Attr) tensor.Type {
	if varying == nil {
		return t
	}
	return withShape(t, append(tensor.Shape{varying.Mesh().Parts(varying.Partial())}, t.Shape...))
}

// stackLayout gives each device its own index of a stack.
func stackLayout(rank int, varying *mesh.Attr) *mesh.Attr {
	return mustAttr(varying.Mesh(), list.With(make([][]int, rank), 0, varying.Partial()), nil, mesh.Sum)
}

// bringOut makes sure that x has a value outside.
func (x *operand) bringOut() {
	switch c := x.owner; {
	case x.isOutside():
	case x.isPerDevice():
		x.outside = c.leaveStacked(x.inside, x.varying)
	default:
		x.outside = c.leave(c.allReduce(x.inside, x.layout.Partial(), x.layout.Combiner()), x.layout)
	}
}

// whole returns a whole tensor.
func (b *block) whole(x *operand) value {
	if x.isPerDevice() {
		b.fail("a value that differs between devices cannot be written as StableHLO here")
	}
	x.bringOut()
	return x.outside
}

func (b *block) wholes(args []*operand) []value { return list.Map(args, b.whole) }

// stack returns the devices' values of x along a new first axis, or x itself if it is not to vary.
func (b *block) stack(x *operand, varying *mesh.Attr) value {
	if varying == nil {
		return b.whole(x)
	}
	leavesAsThatStack := x.isPerDevice() && x.layout == nil && slices.Equal(x.varying.Partial(), varying.Partial())
	if leavesAsThatStack {
		x.bringOut()
		return x.outside
	}
	c, own := b.bringIn(varying.Mesh(), x)
	return c.leaveStacked(own[0], varying)
}

// bringIn returns the open manual computation, and what each device has of some operands there.
func (b *block) bringIn(m *mesh.Mesh, args ...*operand) (*manual, []value) {
	// A whole tensor that is inside only as blocks must go out and come in again, for each device to have all of it.
	isInside := func(x *operand) bool {
		return x.owner == b.manualOn(m) && (x.isPerDevice() || x.layout.Varying() == 0)
	}
	isStranded := func(x *operand) bool { return !x.isOutside() && !isInside(x) }
	for slices.ContainsFunc(args, isStranded) { // Bringing one out can close the computation that the others are in.
		for _, x := range args {
			if !isInside(x) {
				x.bringOut()
			}
		}
	}
	c := b.manualOn(m)
	return c, list.Map(args, func(x *operand) value {
		switch {
		case isInside(x):
			return x.inside
		case !x.isPerDevice():
			return c.enter(x.outside, m.Replicated(x.outside.Rank()))
		case x.layout != nil:
			return c.enter(x.outside, x.layout)
		default:
			return c.body.reshape(c.enter(x.outside, stackLayout(x.outside.Rank(), x.varying)), x.outside.Shape[1:])
		}
	})
}

// operand returns the operand for a value inside, which varies along some axes or none.
func (c *manual) operand(own value, axes mesh.AxisSet) *operand {
	x := &operand{varying: varyingAlong(c.mesh, axes), inside: own, owner: c}
	if axes == 0 {
		x.layout = c.mesh.Replicated(own.Rank())
	}
	return x
}

// onEachDevice writes a node of which some arguments are the devices' own.
func (b *block) onEachDevice(n *graph.Node, args []*operand) []*operand {
	m := args[slices.IndexFunc(args, (*operand).isPerDevice)].varying.Mesh()
	axes := mesh.SetOf(list.Map(args, func(x *operand) []int { return x.varying.Partial() })...)
	c, values := b.bringIn(m, args...)
	results := c.body.compute(n, values)
	b.takeFailures(c, axes)
	return list.Map(results, func(v value) *operand { return c.operand(v, axes) })
}

func (b *block) fromBlocks(x *operand, layout *mesh.Attr) *operand {
	if layout.Varying() == 0 && !x.isPerDevice() {
		return &operand{outside: b.whole(x)}
	}
	c, own := b.bringIn(layout.Mesh(), x)
	return &operand{inside: own[0], owner: c, layout: layout}
}

func (b *block) toBlocks(x *operand, layout *mesh.Attr) *operand {
	c := x.owner
	isInOpenComputation := c != nil && c == b.open && c.mesh.Equal(layout.Mesh())
	if isInOpenComputation {
		if own, ok := c.relayout(x.inside, x.layout, layout); ok {
			return c.operand(own, layout.Varying())
		}
	}
	if layout.Varying() == 0 {
		return &operand{outside: b.constrain(b.whole(x), layout)}
	}
	return &operand{varying: varyingAlong(layout.Mesh(), layout.Varying()), outside: b.whole(x), layout: layout}
}
