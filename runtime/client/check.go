package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// Check returns f(args), after running it both sharded and whole and comparing the results of each op.
// Its error blames the first op at which they differ by more than rounding. A loop, a branch and a
// shard_map are compared only at their ends, and a shard_map is sharded on both sides.
func (c *Client) Check(ctx context.Context, f Func, args ...*Array) (results []*Array, err error) {
	defer c.finish("spmd.check", &err)
	stream, err := c.RandomState()
	must(err)
	t := c.newTrace(c.origin("spmd.check"))
	comp := t.record(args, func(params []*graph.Value) []*graph.Value { return t.call(f, params) })
	g := simplify.Graph(ctx, comp.graph)
	count, watched := len(graph.Visible(g, g.Results)), observable(g)
	g.Results = slices.Concat(g.Results, watched)

	inputs := slices.Concat(args, comp.captured)
	run := func(g *graph.Graph, inputs []*Array) []*Array {
		must(c.SetRandomState(stream))
		return (&Computation{client: c, graph: g}).compileFor(ctx, inputs, spmd.Options{}).run(ctx, inputs)
	}
	whole := run(unconstrained(ctx, g), list.Map(inputs, func(a *Array) *Array {
		plain, err := c.Call(ctx, "unshard", a)
		must(err)
		return plain[0]
	}))
	sharded := run(g, inputs)
	for i, v := range watched {
		got, err := c.Fetch(ctx, sharded[count+i])
		must(err)
		want, err := c.Fetch(ctx, whole[count+i])
		must(err)
		if err := differences(got, want); err != nil {
			return nil, &graph.Error{Origin: v.Node.Origin, Err: fmt.Errorf("sharded as %s, its %s %w", sharded[count+i].attr.Spec(), role(v), err)}
		}
	}
	return sharded[:count], nil
}

func role(v *graph.Value) string {
	if v.Node.Origin.Backward {
		return "gradient"
	}
	return "result"
}

// observable returns the values that are whole tensors, and not devices' own inside a shard_map.
func observable(g *graph.Graph) (values []*graph.Value) {
	own := map[*graph.Value]bool{}
	for _, n := range g.Nodes {
		_, enters := n.Op.(op.ToBlocks)
		_, leaves := n.Op.(op.FromBlocks)
		for _, v := range n.Results {
			if own[v] = enters || !leaves && slices.ContainsFunc(n.Args, func(arg *graph.Value) bool { return own[arg] }); !own[v] && !v.IsCheap() {
				values = append(values, v)
			}
		}
	}
	return values
}

// unconstrained returns g with plain parameters and no constraints.
func unconstrained(ctx context.Context, g *graph.Graph) *graph.Graph {
	g = graph.Rebuild(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		switch o := n.Op.(type) {
		case op.Shard:
			return args
		case graph.Nested:
			regions := list.Map(o.Regions(), func(g *graph.Graph) *graph.Graph { return unconstrained(ctx, g) })
			return b.Apply(o.WithRegions(regions), args...)
		}
		return b.Apply(n.Op, args...)
	})
	for _, p := range g.Params {
		if p.Attr != nil {
			p.Attr, p.Device = nil, ""
		}
	}
	return g
}
