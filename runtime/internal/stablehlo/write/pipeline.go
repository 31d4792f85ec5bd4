package write

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/autodiff"
	"github.com/tlua/tlua/runtime/internal/pass/batch"
	"github.com/tlua/tlua/runtime/mesh"
)

// XLA runs one program on every device. So a pipeline is written with its stages in lockstep, and what one stage
// holds, all do.

// withoutPipelines returns g with ordinary ops for its pipelines, and with the layouts on their stages moved to the
// whole mesh. It returns g itself if that has none.
func withoutPipelines(ctx context.Context, g *graph.Graph) *graph.Graph {
	var whole *mesh.Mesh
	g.EachNode(func(n *graph.Node) {
		if staged, ok := n.Op.(graph.Staged); ok {
			whole = staged.StageMesh()
		}
	})
	if whole == nil {
		return g
	}
	lift := func(attr *mesh.Attr) *mesh.Attr { return lifted(attr, whole) }
	g = replaceNodes(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		if o, ok := n.Op.(op.Pipeline); ok {
			return inLockstep(b, o, n, args)
		}
		return nil
	})
	g = replaceNodes(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		if o, ok := n.Op.(graph.Annotated); ok {
			return b.Apply(o.WithLayout(lift(o.Layout())), args...)
		}
		return nil
	})
	for _, p := range g.Params {
		p.Attr = lift(p.Attr)
	}
	return g
}

// replaceNodes rebuilds g and the graphs inside it. Replace returns nil to keep a node.
func replaceNodes(
	ctx context.Context, g *graph.Graph, replace func(*graph.Builder, *graph.Node, []*graph.Value) []*graph.Value,
) *graph.Graph {
	return graph.Rebuild(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		if results := replace(b, n, args); results != nil {
			return results
		}
		nested, ok := n.Op.(graph.Nested)
		if !ok {
			return b.Apply(n.Op, args...)
		}
		replaceInside := func(region *graph.Graph) *graph.Graph { return replaceNodes(ctx, region, replace) }
		return b.Apply(nested.WithRegions(list.Map(nested.Regions(), replaceInside)), args...)
	})
}

// inLockstep returns the results of a pipeline: its loss, and any gradients.
func inLockstep(b *graph.Builder, o op.Pipeline, n *graph.Node, args []*graph.Value) []*graph.Value {
	forward := b.Region(args, func(params []*graph.Value) []*graph.Value {
		return []*graph.Value{o.InLockstep(b, batch.Inline, params)}
	})
	if o.Wanted == nil {
		return b.Inline(forward.Graph, args)
	}
	results, backward := autodiff.Pullback(b, forward.Graph, args, o.Wanted)
	for i, gradient := range backward([]*graph.Value{o.LossSeed(results[0])}) {
		if !o.Wanted[i] {
			continue
		}
		total := n.Results[len(results)]
		if gradient == nil {
			gradient = op.Zeros(b, total.Type)
		}
		results = append(slices.Clip(results), op.Cast(gradient, total.DType))
	}
	return results
}

// lifted returns a layout on some stages of a mesh as one on the whole. Any other it returns as it is.
// On pp=2,tp=2, the layout [tp,-] of stage 1 is [tp,-], with a replica on stage 0.
func lifted(attr *mesh.Attr, whole *mesh.Mesh) *mesh.Attr {
	if attr == nil {
		return nil
	}
	own := attr.Mesh()
	isPart := len(list.Without(own.IDs(), whole.IDs())) == 0 && len(list.Without(own.Names(), whole.Names())) == 0
	if !isPart {
		return attr
	}
	byName := func(meshAxes []int) []int {
		return list.Map(meshAxes, func(axis int) int { return slices.Index(whole.Names(), own.AxisName(axis)) })
	}
	return mustAttr(whole, list.Map(attr.Splits(), byName), byName(attr.Partial()), attr.Combiner())
}
