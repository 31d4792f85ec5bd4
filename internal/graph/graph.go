// Package graph is the form that every tlua program takes: a list of nodes in running order, each
// applying an [Op] to earlier values. It names no concrete op; passes ask an op what it can do
// through the small interfaces in op.go and traits.go.
//
// Building a graph panics with an [*Error] on bad input, so that formulas nest. [Catch] turns the
// panic into an error, and package client does so around all that it calls.
package graph

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Graph is a closed function: its nodes use only its parameters and each other's results.
type Graph struct {
	Params  []*Value
	Nodes   []*Node
	Results []*Value
	// Draws says that the graph draws random numbers. Its first parameter and result are then the random stream.
	Draws bool
}

// Node is one use of an op.
type Node struct {
	Op      Op
	Args    []*Value
	Results []*Value
	Origin  Origin
}

// Value is a parameter or a result of a node.
type Value struct {
	tensor.Type
	// Attr is the layout of a sharded parameter and, after partitioning, of every sharded value.
	Attr *mesh.Attr
	// Device names where a value that is on no mesh lives, once that is known.
	Device string
	// Node computes the value, as its result number Index. It is nil for a parameter.
	Node  *Node
	Index int
	// Varying holds, while a [Manual] region is traced, the mesh axes along which devices may differ.
	Varying mesh.AxisSet
	// Gradient is the tag by which autodiff marks a finished gradient. See [CopyTags].
	Gradient bool

	frame *frame
}

// Builder returns the builder that made v.
func (v *Value) Builder() *Builder { return v.frame.builder }

// Block returns the type of the part of v that the device at a position of its mesh holds.
func (v *Value) Block(position int) tensor.Type {
	if v.Attr == nil {
		return v.Type
	}
	return tensor.Type{DType: v.DType, Shape: v.Attr.Block(v.Shape, position).Shape}
}

// On returns the device that computes v and the model of its cost: the backend's own, or those of its host.
func (v *Value) On(b *hardware.Backend) (device.Device, hardware.Model) {
	if v.Attr == nil && v.Device == hardware.HostName {
		return b.Host, b.HostModel
	}
	return b.Device, b.Model
}

// Types returns the type of each value.
func Types(values []*Value) []tensor.Type {
	return list.Map(values, func(v *Value) tensor.Type { return v.Type })
}

// Visible leaves the random stream out of a list that matches the parameters or the results of g.
func Visible[T any](g *Graph, items []T) []T {
	if g.Draws {
		return items[1:]
	}
	return items
}

// Attrs returns the layout of each value.
func Attrs(values []*Value) []*mesh.Attr {
	return list.Map(values, func(v *Value) *mesh.Attr { return v.Attr })
}

// Local returns the op that the device at a position runs for a node of a partitioned graph, and
// the types of its blocks of the arguments.
func (n *Node) Local(position int) (Op, []tensor.Type) {
	o := n.Op
	if positional, ok := o.(Positional); ok && n.Results[0].Attr != nil {
		box := func(v *Value) mesh.Box { return v.Attr.Block(v.Shape, position) }
		o = positional.Local(list.Map(n.Args, box), list.Map(n.Results, box))
	}
	return o, list.Map(n.Args, func(v *Value) tensor.Type { return v.Block(position) })
}

// Alone returns a graph of just this node, with a parameter for each argument.
func (n *Node) Alone() *Graph {
	b := NewBuilder()
	b.Origin = n.Origin
	return b.Build(b.Apply(n.Op, list.Map(Types(n.Args), b.root.param)...)...)
}

// Regions returns the graphs that the node's op holds, if any.
func (n *Node) Regions() []*Graph {
	if nested, ok := n.Op.(Nested); ok {
		return nested.Regions()
	}
	return nil
}

// Cost is the cost of the whole node.
func (n *Node) Cost() hardware.Cost {
	if costed, ok := n.Op.(Costed); ok {
		return costed.Cost(Types(n.Args), Types(n.Results))
	}
	return hardware.Cost{}
}

// LocalCost is the cost of a node of a partitioned graph on the device at a position.
func (n *Node) LocalCost(position int) hardware.Cost {
	o, args := n.Local(position)
	if costed, ok := o.(Costed); ok {
		return costed.Cost(args, list.Map(n.Results, func(v *Value) tensor.Type { return v.Block(position) }))
	}
	return hardware.Cost{}
}

// IsCheap reports whether v is the result of a [Cheap] op.
func (v *Value) IsCheap() bool {
	_, cheap := v.Producer().(Cheap)
	return cheap
}

// Producer returns the op that computes v, or nil for a parameter.
func (v *Value) Producer() Op {
	if v.Node == nil {
		return nil
	}
	return v.Node.Op
}

// Needed returns, in order, the nodes that the results and the effects depend on.
func (g *Graph) Needed(ctx context.Context) []*Node { return g.reached(ctx, (*Node).HasEffects) }

// Feeding is [Graph.Needed] for the results alone.
func (g *Graph) Feeding(ctx context.Context) []*Node {
	return g.reached(ctx, func(*Node) bool { return false })
}

func (g *Graph) reached(ctx context.Context, isKept func(*Node) bool) []*Node {
	needed := make(map[*Node]bool, len(g.Nodes))
	for _, v := range g.Results {
		needed[v.Node] = true
	}
	var nodes []*Node
	for _, n := range EachBackward(ctx, g.Nodes) {
		if needed[n] || isKept(n) {
			nodes = append(nodes, n)
			for _, arg := range n.Args {
				needed[arg.Node] = true
			}
		}
	}
	slices.Reverse(nodes)
	return nodes
}

// Uses counts how often each value is an argument or a result.
func (g *Graph) Uses(ctx context.Context) map[*Value]int {
	uses := make(map[*Value]int, len(g.Nodes))
	for _, n := range Each(ctx, g.Nodes) {
		for _, arg := range n.Args {
			uses[arg]++
		}
	}
	for _, v := range g.Results {
		uses[v]++
	}
	return uses
}

// EachNode visits the nodes of g in order, each before those of the graphs inside it.
func (g *Graph) EachNode(visit func(n *Node)) {
	for _, n := range g.Nodes {
		visit(n)
		for _, region := range n.Regions() {
			region.EachNode(visit)
		}
	}
}

// Walk interprets g over values of any kind: visit maps a node's arguments to its results.
func Walk[T any](g *Graph, params []T, visit func(n *Node, args []T) []T) []T {
	known := make(map[*Value]T, len(g.Params)+len(g.Nodes))
	lookup := func(v *Value) T { return known[v] }
	for i, p := range g.Params {
		known[p] = params[i]
	}
	for _, n := range g.Nodes {
		for i, result := range visit(n, list.Map(n.Args, lookup)) {
			known[n.Results[i]] = result
		}
	}
	return list.Map(g.Results, lookup)
}
