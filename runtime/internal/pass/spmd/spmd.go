// Package spmd is the SPMD partitioner. It propagates layouts (shardings) to every value of a graph, and inserts the
// collectives that let each device compute every other node from its own blocks.
//
// It sweeps the graph three times:
//
//  1. Forward: each node takes the layout that its arguments suggest.
//  2. Backward: each node requests layouts of its arguments, given what its users have requested of it.
//  3. Forward again: each node chooses with both in view, and is emitted with the collectives that it needs.
//
// Bytes moved settle a choice only where the layouts of the arguments and the constraints disagree. Such a choice
// sees only its neighbours. So after any conflict the sweeps run a second time, with the constraints taking
// precedence on the way back, and the program that moves fewer bytes is kept.
//
// The files in testdata show small programs before and after.
package spmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Options say what the partitioner may assume, and what it may leave undone.
type Options struct {
	// LeavePending lets results keep a pending reduction, as those of an eager op do.
	LeavePending bool
	// NoExchanges keeps whole each axis that an op could split only by communicating itself.
	NoExchanges bool
	// Results, unless nil, fixes the layouts of the results.
	Results []*mesh.Attr
	// AsXLA says that package shardy has constrained every value. As under XLA, a gathered copy then serves all later
	// users, those of the backward pass too.
	AsXLA bool

	// accumulated numbers the results that the caller adds to a running total. Their sums may stay pending.
	accumulated []int
	// fullyConstrained says that constraints leave no node a choice, so that the last sweep is enough.
	fullyConstrained bool
}

// Partition returns the distributed form of a simplified graph, whose parameters carry their layouts.
// It fails as [graph.Builder.Fail] does, on a bad program or once ctx is done.
func Partition(ctx context.Context, g *graph.Graph, o Options) *graph.Graph {
	return newCache(ctx).partitionProgram(g, o)
}

// Plain returns the formula of a composite, ready to run on one device.
func Plain(ctx context.Context, o graph.Composite, args []tensor.Type, origin graph.Origin) *graph.Graph {
	formula := simplify.Graph(ctx, graph.Decomposition(o, args, origin))
	return Partition(ctx, formula, Options{})
}

// partitionProgram partitions an outermost graph. Some choices depend on how many meshes the whole program has, so
// the cache learns of them all first.
func (c *cache) partitionProgram(g *graph.Graph, o Options) *graph.Graph {
	c.keepsGathered, o.fullyConstrained = o.AsXLA, o.AsXLA
	params := graph.Attrs(g.Params)
	for _, attr := range graph.Each(c.ctx, slices.Concat(params, o.Results, c.annotations(g))) {
		c.intern(attr)
	}
	return c.partition(g, params, o)
}

// partition returns the distributed form of a graph whose parameters have the given layouts.
func (c *cache) partition(g *graph.Graph, params []*mesh.Attr, o Options) *graph.Graph {
	params = list.Map(params, c.intern)
	if o.Results != nil {
		o.Results = list.Map(o.Results, c.intern)
	}
	first := &partitioner{cache: c, Options: o, graph: g, uses: g.Uses(c.ctx)}
	distributed := first.run(params)
	worthRetrying := first.sawConflict && !o.fullyConstrained && c.annotations(g) != nil
	if !worthRetrying {
		return distributed
	}
	second := &partitioner{cache: c, Options: o, graph: g, uses: first.uses, constraintsFirst: true}
	retried := second.run(params)
	if c.traffic(retried) < c.traffic(distributed) {
		return retried
	}
	return distributed
}

// annotations returns the layouts that the author has written on the nodes of g, or of a graph inside it.
func (c *cache) annotations(g *graph.Graph) (attrs []*mesh.Attr) {
	for _, n := range graph.Each(c.ctx, g.Nodes) {
		switch o := n.Op.(type) {
		case graph.Annotated:
			attrs = append(attrs, o.Layout())
		case graph.Nested:
			for _, region := range o.Regions() {
				attrs = append(attrs, c.annotations(region)...)
			}
		}
	}
	return attrs
}

// fail abandons the partitioning, and blames the script line of a node.
func fail(n *graph.Node, format string, args ...any) {
	panic(&graph.Error{Origin: n.Origin, Err: fmt.Errorf(format, args...)})
}
