package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/loop"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// maxGroup bounds the ops in a loop, and so its registers and the streams of memory that it reads.
const maxGroup = 64

// A group is connected elementwise ops of one shape, in running order. It reads only its own
// members and views, so it can become a step at any time. It stays open, and takes in the ops that
// read it, until something else needs one of its members.
type group struct{ members []*value }

func (g *group) size() int {
	if g == nil {
		return 0
	}
	return len(g.members)
}

func lowerElementwise(c *compiler, n *graph.Node, args []*value) []*value {
	v := c.elementwise(n.Op, n.Results[0].Type, args...)
	v.streamed = c.streams(n.Results[0])
	return []*value{v}
}

// elementwise returns an op on some values, in one group with those of them that are still open. It takes one use
// of each. In exp(x) + tanh(y), the sum merges the groups of the two functions, and one loop computes all three.
func (c *compiler) elementwise(o graph.Op, t tensor.Type, args ...*value) *value {
	var joined *group
	for _, arg := range args {
		g := arg.group
		if g == nil || g == joined {
			continue
		}
		isBroadcastScalar := arg.Rank() != t.Rank()
		switch {
		case isBroadcastScalar || joined.size()+g.size() >= maxGroup:
			c.closeGroup(g)
		case joined == nil:
			joined = g
		default:
			for _, member := range g.members {
				member.group = joined
			}
			joined.members = append(joined.members, g.members...)
			g.members = nil
		}
	}
	if joined == nil {
		joined = &group{}
		c.open = append(c.open, joined)
	}
	for _, arg := range args {
		arg.uses--
	}
	v := &value{Type: t, group: joined, op: o, args: args, source: c.lowering, uses: 1}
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

// closeGroup makes a group a step, after which its members are views.
func (c *compiler) closeGroup(g *group) {
	if len(g.members) == 0 {
		return
	}
	b := c.newBody(g.members[0].Shape, g)
	if len(b.writes) > 0 {
		c.addLoop(b)
	}
}

// A body is a loop under construction.
type body struct {
	*loop.Builder
	rank          int
	known         map[*value]*loop.Value
	reads, writes []int
	source        []*graph.Node
}

// newBody starts a loop that computes a group, and stores the members that have readers outside it.
func (c *compiler) newBody(shape tensor.Shape, g *group) *body {
	b := &body{Builder: loop.NewBuilder(shape), rank: len(shape), known: map[*value]*loop.Value{}}
	for _, v := range g.members {
		b.known[v] = b.Apply(v.op, v.DType, list.Map(v.args, b.read)...)
		b.source = append(b.source, v.source...)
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
		b.known[v] = b.Load(v.DType, from)
		b.reads = append(b.reads, v.Slot)
	}
	return b.known[v]
}

// addLoop finishes a body and makes it a step, which also writes the given totals.
func (c *compiler) addLoop(b *body, totals ...int) *loop.Loop {
	l := b.Build()
	if len(totals) > 0 {
		b.source = append(b.source, c.lowering...)
	}
	for _, slot := range slices.Concat(b.writes, totals) {
		c.buffers[slot].source = b.source
	}
	c.steps = append(c.steps, &loopStep{l, bufferUse{
		reads:      b.reads,
		writes:     append(b.writes, totals...),
		overwrites: list.Map(b.writes, l.Overwritable),
	}})
	return l
}

// loopStep runs a fused loop: elementwise ops, a reduction or a copy.
type loopStep struct {
	loop *loop.Loop
	use  bufferUse
}

func (s *loopStep) buffers() bufferUse { return s.use }

func (s *loopStep) run(_ context.Context, env device.Env, f frame) error {
	s.loop.Run(env, f)
	return nil
}
