package spmd

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

// Layouts returns the layout in which [Partition] computes each value of g and of the graphs inside it, and those in
// which it returns the results. An export writes them as shardings.
func Layouts(ctx context.Context, g *graph.Graph) (values map[*graph.Value]*mesh.Attr, results []*mesh.Attr) {
	c := newCache(ctx)
	c.partitioners = map[*graph.Graph]*partitioner{}
	distributed := c.partitionProgram(g, Options{})
	values = map[*graph.Value]*mesh.Attr{}
	c.collectLayouts(distributed, values)
	return values, graph.Attrs(distributed.Results)
}

// collectLayouts records the layouts that led to a distributed graph. A region is partitioned several times, and only
// the attempt that was kept counts.
func (c *cache) collectLayouts(distributed *graph.Graph, values map[*graph.Value]*mesh.Attr) {
	p := c.partitioners[distributed]
	for v := range p.copies {
		graph.CheckContext(c.ctx)
		values[v] = p.layout(v)
	}
	for _, saved := range p.controlFlow {
		for _, region := range saved.op.(graph.Nested).Regions() {
			c.collectLayouts(region, values)
		}
	}
}
