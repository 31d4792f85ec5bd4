package spmd

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

// Layouts returns the layout in which [Partition] makes each value of g and of the graphs inside it,
// and those in which it returns the results.
func Layouts(_ context.Context, g *graph.Graph) (values map[*graph.Value]*mesh.Attr, results []*mesh.Attr) {
	c := newCosts()
	c.authors, values = map[*graph.Graph]*partitioner{}, map[*graph.Value]*mesh.Attr{}
	var collect func(distributed *graph.Graph)
	collect = func(distributed *graph.Graph) {
		p := c.authors[distributed]
		for v := range p.copies {
			values[v] = p.layout(v)
		}
		for _, chosen := range p.regions {
			for _, region := range chosen.choice.op.(graph.Nested).Regions() {
				collect(region)
			}
		}
	}
	distributed := c.partitionProgram(g, Options{})
	collect(distributed)
	return values, graph.Attrs(distributed.Results)
}
