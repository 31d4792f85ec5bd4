package op

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// A collective of shard_map is a change of layout. It takes the devices' values as the blocks of one tensor, and asks
// for the blocks of that in another layout. An all-gather goes from "x" to "-", and an all-reduce from a pending sum to
// none. So it moves data as any other change of layout does, and needs no gradient rule.
func communications() []Def {
	return []Def{{
		Name:      "comm.all_reduce",
		Signature: "x, mesh_axis, {reduce}",
		Doc: `Inside shard_map: the sum of x over the devices along a mesh axis, or several like "x*y". ` +
			`reduce may be "max", "min" or "prod".`,
		build: func(c *call) *value {
			x, g := c.group()
			return g.allReduce(x, c.combiner())
		},
	}, {
		Name:      "comm.all_gather",
		Signature: "x, mesh_axis, axis?",
		Doc:       "Inside shard_map: the x of every device along a mesh axis, joined along an axis.",
		build: func(c *call) *value {
			x, g := c.group()
			return g.relayout(x, g.splitting(x, c.axis(x, 0)), g.layout(x, nil, mesh.Sum))
		},
	}, {
		Name:      "comm.reduce_scatter",
		Signature: "x, mesh_axis, axis?, {reduce}",
		Doc:       "Inside shard_map: this device's block, along an axis, of what all_reduce gives.",
		build: func(c *call) *value {
			x, g := c.group()
			return g.relayout(x, g.layout(x, g.axes, c.combiner()), g.splitting(x, c.axis(x, 0)))
		},
	}, {
		Name:      "comm.all_to_all",
		Signature: "x, mesh_axis, split_axis, concat_axis",
		build:     allToAll,
		Doc: "Inside shard_map: x is cut along split_axis into a piece for each device along a mesh axis, " +
			"which joins those it gets along concat_axis.",
	}, {
		Name:      "comm.permute",
		Signature: "x, mesh_axis, pairs",
		build:     permute,
		Doc: "Inside shard_map: for each pair {from, to} of indices along a mesh axis, device to gets the x " +
			"of device from. Others get zeros.",
	}, {
		Name:      "comm.axis_index",
		Signature: "mesh_axis",
		Doc:       "Inside shard_map: this device's index along a mesh axis, a 0-d i32.",
		build: func(c *call) *value {
			g := c.groupAlong()
			attr, _ := g.mesh.Attr([][]int{g.axes}, nil, mesh.Sum) // The axes are distinct.
			return squeeze(apply(ToBlocks{attr}, indicesAlong(c.Builder, tensor.Shape{g.size()}, 0)), []int{0})
		},
	}}
}

// group is the devices that take part in a collective: those along some axes of a mesh. Others lists
// the further axes along which the value varies. They split a new first axis of the whole tensor.
type group struct {
	mesh         *mesh.Mesh
	axes, others []int
}

// groupAlong returns the group along the mesh axes that the argument mesh_axis names.
func (c *call) groupAlong() group {
	if c.Manual == nil {
		c.Fail("it works only inside tl.shard_map")
	}
	names := []any{c.args["mesh_axis"]}
	if items, ok := asList(names[0]); ok {
		names = items
	}
	attr, err := c.Manual.Mesh.Spec(strings.Join(list.Map(names, func(name any) string {
		c.args["mesh_axis"] = name
		return c.text("mesh_axis")
	}), "*"))
	if err != nil {
		c.Fail("%w", err)
	}
	if len(attr.Splits()) != 1 || len(attr.Dim(0)) == 0 {
		c.Fail(`mesh_axis must name axes of mesh %v, like "x" or "x*y"`, c.Manual.Mesh)
	}
	return group{mesh: c.Manual.Mesh, axes: attr.Dim(0)}
}

// group returns the argument x, and the group that exchanges it.
func (c *call) group() (*value, group) {
	g, x := c.groupAlong(), c.tensor("x")
	g.others = list.Without(x.Varying.List(), g.axes)
	return x, g
}

func (c *call) combiner() mesh.Combiner {
	if !c.has("reduce") {
		return mesh.Sum
	}
	combiner, err := mesh.ParseCombiner(c.text("reduce"))
	if err != nil {
		c.Fail("%w", err)
	}
	return combiner
}

func (g group) size() int { return g.mesh.Parts(g.axes) }

// layout is one in which no axis of x is split.
func (g group) layout(x *value, pending []int, c mesh.Combiner) *mesh.Attr {
	splits := list.With(make([][]int, x.Rank()+1), 0, g.others)
	attr, _ := g.mesh.Attr(splits, pending, c) // The axes are distinct.
	return attr
}

// splitting is the layout in which the group splits one axis of x.
func (g group) splitting(x *value, axis int) *mesh.Attr {
	attr, _ := g.mesh.Attr(list.With(g.layout(x, nil, mesh.Sum).Splits(), axis+1, g.axes), nil, mesh.Sum)
	return attr
}

// whole takes each device's x as a block of one tensor, and own is its inverse.
func (g group) whole(x *value, from *mesh.Attr) *value {
	return fromBlocks(unsqueeze(x, []int{0}), from)
}

func (g group) own(whole *value, to *mesh.Attr) *value {
	return squeeze(apply(ToBlocks{to}, whole), []int{0})
}

func (g group) relayout(x *value, from, to *mesh.Attr) *value { return g.own(g.whole(x, from), to) }

func (g group) allReduce(x *value, c mesh.Combiner) *value {
	return g.relayout(x, g.layout(x, g.axes, c), g.layout(x, nil, c))
}

// onEachDevice gives every device of a shard_map its own part of a tensor that build makes for them all.
func onEachDevice(b *graph.Builder, shape tensor.Shape, build func(all tensor.Shape) *value) *value {
	m := b.Manual.Mesh
	g := group{mesh: m, others: list.Range(0, m.Rank())}
	layout := g.layout(&value{Type: tensor.Type{Shape: shape}}, nil, mesh.Sum)
	return g.own(build(append(tensor.Shape{m.Size()}, shape...)), layout)
}

// allToAll gives the pieces an axis for their sender and one for their receiver, and moves the group from the first
// to the second. On 2 devices, cutting [4, 6] along axis 0 and joining along axis 1 gives [2, 12].
func allToAll(c *call) *value {
	x, g := c.group()
	cut := c.resolveAxis(c.int("split_axis", 0), x.Rank(), x)
	joined := c.resolveAxis(c.int("concat_axis", 0), x.Rank(), x)
	if x.Shape[cut]%g.size() != 0 {
		c.Fail("axis %d of %v does not split into %d equal pieces", cut, x.Type, g.size())
	}
	const senders = 0
	receivers := cut + 1
	sent := unsqueeze(cutIntoBlocks(x, cut, g.size(), 0), []int{senders})
	arrived := squeeze(g.relayout(sent, g.splitting(sent, senders), g.splitting(sent, receivers)), []int{receivers})
	sendersBesideJoined := slices.Insert(list.Range(1, x.Rank()+1), joined, senders)
	return joinBlocks(transpose(arrived, sendersBesideJoined), joined)
}

func permute(c *call) *value {
	x, g := c.group()
	var o collectivePermute
	sends, receives := map[int]bool{}, map[int]bool{}
	for _, item := range c.list("pairs") {
		pair := c.asInts("each of pairs", item)
		if len(pair) != 2 || slices.Min(pair) < 0 || slices.Max(pair) >= g.size() {
			c.Fail("each of pairs is {from, to}, from 0 to %d; got %v", g.size()-1, tensor.Shape(pair))
		}
		if sends[pair[0]] || receives[pair[1]] {
			c.Fail("a device sends once at most, and receives once at most, but %v repeats one", tensor.Shape(pair))
		}
		sends[pair[0]], receives[pair[1]] = true, true
		o.From, o.To = append(o.From, pair[0]), append(o.To, pair[1])
	}
	row := unsqueeze(x, []int{0})
	layout := g.splitting(row, 0)
	return squeeze(g.own(apply(o, g.whole(row, layout)), layout), []int{0})
}

// collectivePermute puts index From[i] of the second axis at index To[i], and zeros at the others.
type collectivePermute struct{ From, To []int }

func (collectivePermute) Name() string                                    { return "collective_permute" }
func (collectivePermute) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }

func (o collectivePermute) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalMover(guard, o, results, args)
}

func (o collectivePermute) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{apply(collectivePermute{o.To, o.From}, dy[0])}
}

// BatchNode puts the batch axes last for the while, so that the second axis stays the devices'.
func (o collectivePermute) BatchNode(batch graph.Batch, _ *graph.Node, args []*value) []*value {
	batchLast := append(list.Range(len(batch), args[0].Rank()), list.Range(0, len(batch))...)
	return []*value{transpose(apply(o, transpose(args[0], batchLast)), list.Invert(batchLast))}
}

func (collectivePermute) Rule(args []tensor.Type) graph.Rule { return lineRule(args[0], 1, false) }

func (o collectivePermute) Pieces(args []tensor.Type) []graph.Piece {
	pieces := make([]graph.Piece, len(o.From))
	for i := range pieces {
		pieces[i] = wholePiece(0, list.With(args[0].Shape, 1, 1))
		pieces[i].Spans[1].From, pieces[i].Spans[1].To = o.From[i], o.To[i]
	}
	return pieces
}
