// Package simplify shrinks a graph whose gradients have all been taken: it drops unused nodes, folds small constants,
// lets ops rewrite themselves, and eliminates common subexpressions.
package simplify

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/rewrite"
	"github.com/tlua/tlua/runtime/tensor"
)

// Graph returns a simpler graph with the same parameters and results. It fails as [graph.Builder.Fail] does.
func Graph(ctx context.Context, g *graph.Graph) *graph.Graph {
	needed := *g
	needed.Nodes = g.Needed(ctx)
	s := &simplifier{
		dependencies: Dependencies(ctx, &needed),
		constants:    map[*graph.Value]*tensor.Tensor{},
		earlier:      subexpressions{},
		hasCopies:    slices.ContainsFunc(needed.Nodes, isCopy),
	}
	return rewrite.Graph(ctx, &needed,
		rewrite.Rule{Pattern: rewrite.Pattern{Op: rewrite.Is[graph.Primitive]}, Replace: s.fold},
		rewrite.Rule{Pattern: rewrite.Pattern{Op: rewrite.Is[graph.Nested]}, Replace: simplifyRegions},
		rewrite.Simplifiers(),
		rewrite.Rule{Replace: s.merge},
	)
}

func isCopy(n *graph.Node) bool { return graph.Is[graph.DeviceCopy](n.Op) }

// simplifier holds what is known of one graph, whose nodes it is shown in order.
type simplifier struct {
	// These two are about values of the old graph.
	dependencies map[*graph.Value]*graph.Value
	constants    map[*graph.Value]*tensor.Tensor

	earlier subexpressions
	// hasCopies says that the graph copies between devices, so that its values may be on several.
	hasCopies bool
}

// fold replaces a node whose results can be computed now by constants.
func (s *simplifier) fold(m *rewrite.Match) []*graph.Value {
	results := s.evaluate(m.Context, m.Node)
	if results == nil || m.Node.Results[0].IsCheap() { // An iota is better made again than stored.
		return nil
	}
	return list.Map(results, func(x *tensor.Tensor) *graph.Value {
		return s.earlier.apply(m.Builder, op.Constant{Value: x}, nil)[0]
	})
}

func simplifyRegions(m *rewrite.Match) []*graph.Value {
	nested := m.Node.Op.(graph.Nested)
	simplified := map[*graph.Graph]*graph.Graph{} // Regions that are one graph stay so.
	for _, g := range nested.Regions() {
		if simplified[g] == nil {
			simplified[g] = Graph(m.Context, g)
		}
	}
	o := nested.WithRegions(list.Map(nested.Regions(), func(g *graph.Graph) *graph.Graph { return simplified[g] }))
	if rule, ok := o.(graph.Simplifier); ok {
		if simpler := rule.Simplify(m.Builder, m.Args); simpler != nil {
			return simpler
		}
	}
	return m.Apply(o, m.Args...)
}

// merge replaces a node by an earlier one that computes the same.
func (s *simplifier) merge(m *rewrite.Match) []*graph.Value {
	o, result := m.Node.Op, m.Node.Results[0]
	storedConstant := s.dependencies[result] == nil && !result.IsCheap()
	// To merge these would tie their users to one device.
	placedApart := isCopy(m.Node) || s.hasCopies && storedConstant
	if placedApart || graph.Is[graph.UserDefined](o) || graph.Is[graph.Effect](o) {
		return nil
	}
	return s.earlier.apply(m.Builder, o, m.Args)
}
