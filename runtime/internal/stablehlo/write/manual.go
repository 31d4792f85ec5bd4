package write

import (
	"cmp"
	"fmt"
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
	// varying is nil for a whole tensor. For a device's own value, its pending axes are those along
	// which devices differ.
	varying *mesh.Attr
	// outside is the whole tensor, or the one whose blocks are the own values.
	outside value
	// inside is each device's block, in the body of owner.
	inside value
	owner  *manual
	// layout says how outside is cut into blocks. For an own value, nil says that it is their stack.
	layout *mesh.Attr
}

func operands(values []value) []*operand {
	return list.Map(values, func(v value) *operand { return &operand{outside: v} })
}

// apart returns the [operand.varying] of a value that varies along some axes.
func apart(m *mesh.Mesh, axes mesh.AxisSet) *mesh.Attr {
	if axes == 0 {
		return nil
	}
	attr, _ := m.Attr(nil, axes.List(), mesh.Apart) // The axes are distinct.
	return attr
}

// stackType gives a type a first axis with an index for each different value.
func stackType(t tensor.Type, varying *mesh.Attr) tensor.Type {
	if varying == nil {
		return t
	}
	return shaped(t, append(tensor.Shape{varying.Mesh().Parts(varying.Partial())}, t.Shape...))
}

func stackLayout(rank int, varying *mesh.Attr) *mesh.Attr {
	attr, _ := varying.Mesh().Attr(list.With(make([][]int, rank), 0, varying.Partial()), nil, mesh.Sum) // The axes are distinct.
	return attr
}

// stacked is the inverse of [block.stack].
func stacked(stack value, varying *mesh.Attr) *operand {
	return &operand{outside: stack, varying: varying}
}

// manual is an sdy.manual_computation over all the axes of a mesh.
type manual struct {
	parent, body *block
	mesh         *mesh.Mesh
	name, where  string

	args, params, blocks, results []value
	inShardings, outShardings     []string
	// entered holds the parameter for each argument and sharding.
	entered map[string]value
}

// manualOn returns the open manual computation, after beginning one if there is none on the mesh.
func (b *block) manualOn(m *mesh.Mesh) *manual {
	if b.local {
		b.fail("shard_map inside an op that shard_map calls cannot be written as StableHLO")
	}
	if b.open == nil || !b.open.mesh.Equal(m) {
		b.open.close()
		b.open = &manual{parent: b, body: b.inner(), mesh: m, name: b.fresh(tensor.Type{}).name, where: b.location(), entered: map[string]value{}}
		b.open.body.local = true
	}
	return b.open
}

// close gives the computation its place in its block. From then on it takes no more arguments.
func (c *manual) close() {
	if c != nil && c.parent.open == c {
		c.parent.lines, c.parent.open = append(c.parent.lines, c), nil
	}
}

func (c *manual) enter(whole value, layout *mesh.Attr) value {
	sharding := c.body.sharding(whole.Type, layout)
	key := whole.name + sharding
	if c.entered[key].name == "" {
		c.entered[key] = c.body.fresh(shaped(whole.Type, layout.Block(whole.Shape, 0).Shape))
		c.args, c.params, c.inShardings = append(c.args, whole), append(c.params, c.entered[key]), append(c.inShardings, sharding)
	}
	return c.entered[key]
}

func (c *manual) leave(own value, layout *mesh.Attr) value {
	c.close()
	whole := value{fmt.Sprint(c.name, "#", len(c.results)), shaped(own.Type, slices.Clone(own.Shape))}
	for axis, axes := range layout.Splits() {
		whole.Shape[axis] *= c.mesh.Parts(axes)
	}
	c.blocks, c.results, c.outShardings = append(c.blocks, own), append(c.results, whole), append(c.outShardings, c.body.sharding(whole.Type, layout))
	return whole
}

// String is called once, when the parent block ends.
func (c *manual) String() string {
	if len(c.results) == 0 {
		return ""
	}
	c.body.end("sdy.return", c.blocks)
	same := func(text string) string { return text }
	return fmt.Sprintf("%s%s:%d = sdy.manual_computation(%s) in_shardings=[%s] out_shardings=[%s] manual_axes=%s (%s) {\n%v%[1]s} : %[10]s%s",
		c.parent.indent, c.name, len(c.results), names(c.args), joined(c.inShardings, same), joined(c.outShardings, same),
		axisSet(c.mesh, allAxes(c.mesh)), declared(c.params), c.body, signature(c.args, typesOf(c.results)...), c.where)
}

// bringOut makes sure that x has a value outside.
func (x *operand) bringOut() {
	switch c := x.owner; {
	case x.outside.name != "":
	case x.varying == nil:
		x.outside = c.leave(c.allReduce(x.inside, x.layout.Partial(), x.layout.Combiner()), x.layout)
	default:
		x.outside = c.leaveStacked(x.inside, x.varying)
	}
}

func (c *manual) leaveStacked(own value, varying *mesh.Attr) value {
	return c.leave(c.body.reshape(own, append(tensor.Shape{1}, own.Shape...)), stackLayout(own.Rank()+1, varying))
}

// whole returns a whole tensor.
func (b *block) whole(x *operand) value {
	if x.varying != nil {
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
	if x.varying != nil && x.layout == nil && slices.Equal(x.varying.Partial(), varying.Partial()) {
		x.bringOut()
		return x.outside
	}
	c, own := b.own(varying.Mesh(), x)
	return c.leaveStacked(own[0], varying)
}

// own returns the open manual computation, and what each device has of some operands there.
func (b *block) own(m *mesh.Mesh, args ...*operand) (*manual, []value) {
	isInside := func(x *operand) bool {
		return x.owner == b.manualOn(m) && (x.varying != nil || x.layout.Varying() == 0)
	}
	// Bringing one out can close the computation that the others are in.
	for slices.ContainsFunc(args, func(x *operand) bool { return x.outside.name == "" && !isInside(x) }) {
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
		case x.varying == nil:
			return c.enter(x.outside, m.Replicated(x.outside.Rank()))
		case x.layout != nil:
			return c.enter(x.outside, x.layout)
		default:
			return c.body.reshape(c.enter(x.outside, stackLayout(x.outside.Rank(), x.varying)), x.outside.Shape[1:])
		}
	})
}

// holding returns the operand for a value inside, which varies along some axes or none.
func (c *manual) holding(own value, axes mesh.AxisSet) *operand {
	x := &operand{varying: apart(c.mesh, axes), inside: own, owner: c}
	if axes == 0 {
		x.layout = c.mesh.Replicated(own.Rank())
	}
	return x
}

// onEachDevice writes a node of which some arguments are the devices' own.
func (b *block) onEachDevice(n *graph.Node, args []*operand) []*operand {
	c, values := b.own(cmp.Or(list.Map(args, func(x *operand) *mesh.Mesh { return x.varying.Mesh() })...), args...)
	axes := mesh.SetOf(list.Map(args, func(x *operand) []int { return x.varying.Partial() })...)
	return list.Map(c.body.op(n, values), func(v value) *operand { return c.holding(v, axes) })
}

func (b *block) fromBlocks(x *operand, layout *mesh.Attr) *operand {
	if layout.Varying() == 0 && x.varying == nil {
		return &operand{outside: b.whole(x)}
	}
	c, own := b.own(layout.Mesh(), x)
	return &operand{inside: own[0], owner: c, layout: layout}
}

func (b *block) toBlocks(x *operand, layout *mesh.Attr) *operand {
	if c := x.owner; c != nil && c == b.open && c.mesh.Equal(layout.Mesh()) {
		if own, ok := c.relayout(x.inside, x.layout, layout); ok {
			return c.holding(own, layout.Varying())
		}
	}
	if layout.Varying() == 0 {
		return &operand{outside: b.constrain(b.whole(x), layout)}
	}
	return &operand{varying: apart(layout.Mesh(), layout.Varying()), outside: b.whole(x), layout: layout}
}
