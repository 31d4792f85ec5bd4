package plan

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/mesh"
)

// Program is a traced function whose parameters carry the layouts that its author gave them.
type Program struct {
	Graph *graph.Graph
	// Args counts the parameters that are arguments. The random stream is before them, and captured tensors after.
	Args int
	// Donated marks the parameters whose memory may be reused.
	Donated []bool
}

// prepare returns g as it is planned: without layout hints, since the plan decides those layouts, and simplified.
func prepare(ctx context.Context, g *graph.Graph) *graph.Graph {
	g = simplify.Graph(ctx, withoutHints(ctx, g))
	// The planned program is simplified again when it is compiled, and that must change nothing.
	for {
		before := countNodes(ctx, g)
		g = simplify.Graph(ctx, g)
		if countNodes(ctx, g) >= before {
			return g
		}
	}
}

func withoutHints(ctx context.Context, g *graph.Graph) *graph.Graph {
	return graph.Rebuild(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		switch o := n.Op.(type) {
		case graph.LayoutHint:
			return args[:1]
		case graph.Nested:
			strip := func(region *graph.Graph) *graph.Graph { return withoutHints(ctx, region) }
			return b.Apply(o.WithRegions(list.Map(o.Regions(), strip)), args...)
		}
		return b.Apply(n.Op, args...)
	})
}

func countNodes(ctx context.Context, g *graph.Graph) (nodes int) {
	visitNodes(ctx, g, func(*graph.Node) { nodes++ })
	return nodes
}

// visitNodes calls visit on each node of g and of the graphs inside it.
func visitNodes(ctx context.Context, g *graph.Graph, visit func(n *graph.Node)) {
	for _, n := range graph.Each(ctx, g.Nodes) {
		for _, region := range n.Regions() {
			visitNodes(ctx, region, visit)
		}
		visit(n)
	}
}

// placementOf returns the meshes that a graph names. It also reports whether the author has placed parts of it on
// devices of their own, as in a pipeline. Such a program is not planned.
func placementOf(ctx context.Context, g *graph.Graph) (meshes []*mesh.Mesh, placed bool) {
	add := func(m *mesh.Mesh) {
		if m != nil && !slices.ContainsFunc(meshes, m.Equal) {
			meshes = append(meshes, m)
		}
	}
	for _, param := range g.Params {
		add(param.Attr.Mesh())
	}
	visitNodes(ctx, g, func(n *graph.Node) {
		switch o := n.Op.(type) {
		case graph.Staged:
			add(o.StageMesh())
			placed = true
		case graph.DeviceCopy:
			from, _ := o.Devices()
			placed = placed || from != ""
		case graph.Annotated:
			add(o.Layout().Mesh())
		}
	})
	return meshes, placed || len(meshes) > 1
}

// fixedLayout returns the layout that the author has fixed for a node, if any. Nil is a plain tensor.
func fixedLayout(n *graph.Node) (attr *mesh.Attr, fixed bool) {
	switch o := n.Op.(type) {
	case graph.Constraint:
		return o.Layout(), true
	case graph.ManualBoundary:
		return o.Layout(), true
	case graph.DeviceCopy:
		return nil, true
	}
	return nil, false
}

// manualValues marks the values inside shard_map, which are each device's own and have no layout to choose.
type manualValues map[*graph.Value]bool

// mark records whether the results of a node are manual, given the nodes before it, and reports that.
func (m manualValues) mark(ctx context.Context, n *graph.Node) bool {
	isManual := m.hasManualResults(ctx, n)
	if isManual {
		for _, v := range n.Results {
			m[v] = true
		}
	}
	return isManual
}

func (m manualValues) hasManualResults(ctx context.Context, n *graph.Node) bool {
	isManual := func(v *graph.Value) bool { return m[v] }
	switch o := n.Op.(type) {
	case graph.ManualBoundary:
		return o.Enters()
	case graph.Nested:
		for _, region := range o.Regions() {
			for _, inner := range graph.Each(ctx, region.Nodes) {
				m.mark(ctx, inner)
			}
			if slices.ContainsFunc(region.Results, isManual) {
				return true
			}
		}
	}
	return slices.ContainsFunc(n.Args, isManual)
}
