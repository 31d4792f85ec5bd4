package read

import (
	"context"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Only debug information says which ops a checkpoint repeats, and it also names those whose first run was dropped as
// dead code. So recomputation is found by value numbering: a node is repeated if an earlier one has its number.
//
// The numbers see through barriers, and through the stacks and the whole tensors in which a forward scan or shard_map
// hands its values to the backward one. Stacking adds a constant to a number, and taking a row subtracts it.

type number = uint64

const stacking number = 0x9E3779B97F4A7C15

// maxComparedLoops bounds the nesting at which two loops can be found to be the same, which takes two walks of each.
const maxComparedLoops = 4

type numbering struct {
	ctx context.Context
	// seen is nil in a walk that marks nothing.
	seen      map[number]bool
	loopDepth int
}

// markRecomputed sets [graph.Origin.Repeated] on each node that computes what an earlier one has.
func markRecomputed(ctx context.Context, g *graph.Graph) {
	separatesWork := func(o graph.Op) bool { return graph.Is[graph.Barrier](o) || graph.Is[graph.Looping](o) }
	if g.Holds(separatesWork) { // Any other repeat is merged with the first.
		params := list.Map(list.Range(0, len(g.Params)), func(i int) number { return numberOf("parameter", i) })
		numbering{ctx: ctx, seen: map[number]bool{}}.walk(g, params)
	}
}

func numberOf(parts ...any) number {
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, parts...) // A hash cannot fail.
	return hash.Sum64()
}

func (u numbering) walk(g *graph.Graph, params []number) []number {
	return graph.Walk(g, params, u.node)
}

func (u numbering) node(n *graph.Node, args []number) []number {
	graph.CheckContext(u.ctx)
	switch o := n.Op.(type) {
	case op.Barrier, op.Steer, op.Shard, op.Constrain, op.Vary, op.InMemory, op.Reshape:
		return args
	case op.FromBlocks:
		return []number{args[0] + numberOf(o.Attr)}
	case op.ToBlocks:
		return []number{args[0] - numberOf(o.Attr)}
	case op.Constant:
		return []number{numberOf(n.Results[0].Type, crc32.ChecksumIEEE(tensor.Data[byte](o.Value)))}
	case graph.Looping:
		return u.loop(n, o.Loop(), args)
	case graph.Conditional:
		return u.conditional(n, o, args)
	}
	own := numberOf(n.Op.Name(), n.Op, args, graph.Types(n.Args))
	if u.seen != nil && !n.Results[0].IsCheap() {
		n.Origin.Repeated = n.Origin.Repeated || u.seen[own]
		u.seen[own] = true
	}
	return list.Map(n.Results, func(v *graph.Value) number { return own + number(v.Index) })
}

// loop numbers each carried value by how it starts and by how an iteration changes it.
func (u numbering) loop(n *graph.Node, l graph.Loop, args []number) []number {
	params := slices.Clone(args[:len(l.Body.Params)])
	for i := range l.Carried {
		params[i] = numberOf("carried", args[i], l.Length, l.Reverse)
	}
	for i := l.Carried; i < l.Invariant(); i++ {
		params[i] -= stacking
	}
	u.loopDepth++
	changes := list.Map(l.Body.Results, func(v *graph.Value) number { return numberOf(fmt.Sprintf("%p", v)) })
	if l.Counted() && u.loopDepth <= maxComparedLoops {
		changes = numbering{ctx: u.ctx, loopDepth: u.loopDepth}.walk(l.Body, params)
	}
	for i := range l.Carried {
		params[i] = numberOf(params[i], changes[i])
	}
	results := u.walk(l.Body, params)
	for i := range n.Results {
		if i < l.Carried {
			results[i] = numberOf("last", results[i])
		} else {
			results[i] += stacking
		}
	}
	return results
}

// conditional keeps its branches apart, since only one of them runs.
func (u numbering) conditional(n *graph.Node, o graph.Conditional, args []number) []number {
	var ofBranches [][]number
	for i, branch := range o.Regions() {
		inner := u
		if u.seen != nil {
			inner.seen = map[number]bool{}
		}
		ofBranches = append(ofBranches, inner.walk(branch, list.Pick(args, o.Operands(i))))
	}
	return list.Map(n.Results, func(v *graph.Value) number {
		return numberOf(args[0], ofBranches[0][v.Index], ofBranches[1][v.Index])
	})
}
