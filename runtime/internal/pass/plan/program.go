package plan

import (
	"context"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/mesh"
)

// Program is a traced function whose parameters carry the layouts that its author gave them.
type Program struct {
	Graph *graph.Graph
	// Args counts the parameters that are arguments. They follow the random stream, and captured tensors follow them.
	Args int
	// Donated marks the parameters whose memory may be reused.
	Donated []bool
}

// withoutHints returns g simplified, and without the layouts that gradients and donations only suggest.
func withoutHints(g *graph.Graph) *graph.Graph {
	var strip func(g *graph.Graph) *graph.Graph
	strip = func(g *graph.Graph) *graph.Graph {
		return graph.Rebuild(context.TODO(), g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
			switch o := n.Op.(type) {
			case op.ShardLike:
				return args[:1]
			case graph.Nested:
				return b.Apply(o.WithRegions(list.Map(o.Regions(), strip)), args...)
			}
			return b.Apply(n.Op, args...)
		})
	}
	// The plan is simplified again when it is compiled, which must change nothing.
	g = simplify.Graph(context.TODO(), strip(g))
	for before := math.MaxInt; countNodes(g) < before; g = simplify.Graph(context.TODO(), g) {
		before = countNodes(g)
	}
	return g
}

func countNodes(g *graph.Graph) (nodes int) {
	visit(g, func(*graph.Node) { nodes++ })
	return nodes
}

// visit calls f on each node of g and of the graphs inside it.
func visit(g *graph.Graph, f func(n *graph.Node)) {
	for _, n := range g.Nodes {
		if nested, ok := n.Op.(graph.Nested); ok {
			for _, region := range nested.Regions() {
				visit(region, f)
			}
		}
		f(n)
	}
}

// survey returns the meshes that a graph names. It also says whether the author has put parts of it on
// devices of their own, as in a pipeline.
func survey(g *graph.Graph) (meshes []*mesh.Mesh, placed bool) {
	note := func(attr *mesh.Attr) {
		if m := attr.Mesh(); m != nil && !slices.ContainsFunc(meshes, m.Equal) {
			meshes = append(meshes, m)
		}
	}
	for _, p := range g.Params {
		note(p.Attr)
	}
	visit(g, func(n *graph.Node) {
		switch o := n.Op.(type) {
		case op.Pipeline:
			note(o.Mesh.Replicated(0))
			placed = true
		case op.Transfer:
			placed = placed || o.From != ""
		case op.Constrain:
			note(o.Attr)
		default:
			attr, _ := demand(n)
			note(attr)
		}
	})
	return meshes, placed || len(meshes) > 1
}

// demand returns the layout that a node's author has fixed, if any. Nil is a plain tensor.
func demand(n *graph.Node) (attr *mesh.Attr, fixed bool) {
	switch o := n.Op.(type) {
	case op.Shard:
		return o.Attr, true
	case op.ToBlocks:
		return o.Attr, true
	case op.FromBlocks:
		return o.Attr, true
	case op.Transfer:
		return nil, true
	}
	return nil, false
}

// onBlocks reports whether a node gives each device's own values, given which values are such.
func onBlocks(n *graph.Node, own map[*graph.Value]bool) bool {
	isOwn := func(v *graph.Value) bool { return own[v] }
	switch o := n.Op.(type) {
	case op.ToBlocks:
		return true
	case op.FromBlocks:
		return false
	case graph.Nested:
		for _, region := range o.Regions() {
			for _, inner := range region.Nodes {
				if onBlocks(inner, own) {
					for _, v := range inner.Results {
						own[v] = true
					}
				}
			}
			if slices.ContainsFunc(region.Results, isOwn) {
				return true
			}
		}
	}
	return slices.ContainsFunc(n.Args, isOwn)
}
