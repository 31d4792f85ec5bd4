package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/rewrite"
)

// pruneTopK has each top-k of long lines sort only the blocks with the largest maxima. A reduction finds those, so
// most elements pass through SIMD alone, and even one line is shared among the threads.
func pruneTopK(ctx context.Context, g *graph.Graph) *graph.Graph {
	if !slices.ContainsFunc(g.Nodes, isSmallTopK) {
		return g
	}
	return rewrite.Graph(ctx, g, rewrite.Rule{
		Pattern: rewrite.Pattern{Op: rewrite.Is[op.ArgSort]},
		Replace: func(m *rewrite.Match) []*graph.Value {
			if !isSmallTopK(m.Node) {
				return nil
			}
			return []*graph.Value{m.Node.Op.(op.ArgSort).ByBlockMaxima(m.Args[0])}
		},
	})
}

// isSmallTopK reports whether a node keeps so little of its lines that two short sorts are quicker than a long one.
func isSmallTopK(n *graph.Node) bool {
	const elementsPerKept, shortestLine = 128, 512
	o, ok := n.Op.(op.ArgSort)
	if !ok || !o.Descending || o.Axis != n.Args[0].Rank()-1 || isEmpty(n.Results[0]) {
		return false
	}
	return n.Args[0].Shape[o.Axis] >= max(elementsPerKept*o.Count, shortestLine)
}
