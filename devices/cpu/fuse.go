package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/loop"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// maxGroup bounds the ops in a loop, and so its registers and the streams of memory that it reads.
const maxGroup = 64

// A group is connected elementwise ops of one shape, in running order. It reads only its own
// members and views, so it can become a step at any time. It stays open, and takes in the ops that
// read it, until something else needs one of its members.
type group struct{ members []*value }

func lowerElementwise(c *compiler, n *graph.Node, args []*value) []*value {
	if sum := c.sumOfProducts(n); sum != nil {
		return []*value{sum}
	}
	v := c.elementwise(n.Op, n.Results[0].Type, args...)
	v.streamed = c.streams(n.Results[0])
	return []*value{v}
}

// elementwise returns an op on some values. It takes one use of each.
func (c *compiler) elementwise(o graph.Op, t tensor.Type, args ...*value) *value {
	var joined *group
	for _, arg := range args {
		switch g := arg.group; {
		case g == nil || g == joined:
		case arg.Rank() != t.Rank() || len(g.members) >= maxGroup || joined != nil && len(joined.members)+len(g.members) >= maxGroup:
			c.closeGroup(g)
		case joined == nil:
			joined = g
		default:
			for _, member := range g.members {
				member.group = joined
			}
			joined.members, g.members = append(joined.members, g.members...), nil
		}
	}
	if joined == nil {
		joined = &group{}
		c.open = append(c.open, joined)
	}
	for _, arg := range args {
		arg.uses--
	}
	v := &value{Type: t, group: joined, op: o, args: args, uses: 1}
	joined.members = append(joined.members, v)
	return v
}

// cast returns x in another dtype, in the storage order of x.
func (c *compiler) cast(x *value, d tensor.DType) *value {
	if x.DType == d {
		return x
	}
	y := c.elementwise(op.Convert{To: d}, tensor.Type{DType: d, Shape: x.Shape}, x)
	if x.group == nil && !slices.Contains(x.Strides, 0) {
		y.order = loop.StorageOrder(x.View)
	}
	return y
}

func (c *compiler) closeAll() {
	for _, g := range c.open {
		c.closeGroup(g)
	}
	c.open = c.open[:0]
}

func (c *compiler) closeGroup(g *group) {
	if len(g.members) == 0 {
		return
	}
	if b := c.newBody(g.members[0].Shape, g); len(b.writes) > 0 {
		c.addLoop(b)
	}
}

// A body is a loop under construction.
type body struct {
	*loop.Builder
	rank          int
	known         map[*value]*loop.Value
	reads, writes []int
}

// newBody starts a loop that computes a group, and stores the members that have readers outside it.
func (c *compiler) newBody(shape tensor.Shape, g *group) *body {
	b := &body{Builder: loop.NewBuilder(shape), rank: len(shape), known: map[*value]*loop.Value{}}
	for _, v := range g.members {
		b.known[v] = b.Apply(v.op, v.DType, list.Map(v.args, b.read)...)
		if v.uses > 0 {
			v.Operand = c.newBuffer(v.Type, buffer{}, v.order)
			if v.streamed {
				b.Stream(b.known[v], v.Operand)
			} else {
				b.Store(b.known[v], v.Operand)
			}
			b.writes = append(b.writes, v.Slot)
		}
		v.group, v.op, v.args = nil, nil, nil
	}
	g.members = nil
	return b
}

func (b *body) read(v *value) *loop.Value {
	if b.known[v] == nil {
		from := v.Operand
		if v.Rank() < b.rank {
			from.View = from.Spread(nil, b.rank)
		}
		b.known[v], b.reads = b.Load(v.DType, from), append(b.reads, v.Slot)
	}
	return b.known[v]
}

// addLoop finishes a body and makes it a step, which also writes the given totals.
func (c *compiler) addLoop(b *body, totals ...int) *loop.Loop {
	l := b.Build()
	c.steps = append(c.steps, step{reads: b.reads, writes: append(b.writes, totals...), overwrites: list.Map(b.writes, l.Overwritable), run: runLoop(l)})
	return l
}

func runLoop(l *loop.Loop) func(device.Env, frame) error {
	return func(env device.Env, f frame) error {
		l.Run(env, f)
		return nil
	}
}

func lowerReduce(c *compiler, n *graph.Node, args []*value) []*value {
	o, t := n.Op.(op.Reduce), n.Results[0].Type
	d := t.DType
	switch {
	case d.IsFloat() && o.Combiner == mesh.Prod:
		d = tensor.F64 // A part of a product can overflow where the whole does not.
	case d.IsFloat():
		d = d.Accumulator()
	case d == tensor.Bool:
		d, o.Combiner = tensor.F32, [...]mesh.Combiner{mesh.Sum: mesh.Max, mesh.Max: mesh.Max, mesh.Min: mesh.Min, mesh.Prod: mesh.Min}[o.Combiner]
	}
	return []*value{c.cast(c.reduce(o, c.cast(args[0], d), t.Shape), t.DType)}
}

// reduce ends the group of x with a reduction. A long one leaves parts, which are reduced in turn.
func (c *compiler) reduce(o op.Reduce, x *value, shape tensor.Shape) *value {
	g := x.group
	if g == nil {
		g = &group{}
	}
	x.uses--
	b, total := c.newBody(x.Shape, g), c.result(x.DType, shape, nil)
	b.Reduce(b.read(x), o, total.Slot)
	parts := c.addLoop(b, total.Slot).Parts()
	if parts == 1 {
		return total
	}
	table := tensor.Shape{parts, shape.Size()}
	c.buffers[total.Slot].Shape = table
	return c.reduce(op.Reduce{Combiner: o.Combiner, Axes: []int{0}}, total.viewed(table, layout(table, nil)), shape)
}
