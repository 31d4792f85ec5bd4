// Package rewrite replaces the nodes of a graph by rules. It visits each node once, in order, so a pattern sees
// arguments that have been rewritten already, and one rule can build on what another has made.
//
// This rule turns a matmul and the sum that is its only use into one op:
//
//	rewrite.Rule{
//		Pattern: rewrite.Pattern{Op: rewrite.Named("add"), Commutes: true, Args: []rewrite.Pattern{
//			{Name: "product", Op: rewrite.Is[op.Dot], SoleUse: true},
//			{Name: "bias"},
//		}},
//		Replace: func(m *rewrite.Match) []*graph.Value {
//			dot := m.Value("product").Node
//			return m.Apply(dotPlusBias{dot.Op}, dot.Args[0], dot.Args[1], m.Value("bias"))
//		},
//	}
package rewrite

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// Rule replaces the nodes that match a pattern.
type Rule struct {
	Pattern Pattern
	// Replace returns the values that take the place of the node's results, or nil to leave it to the next rule.
	Replace func(m *Match) []*graph.Value
}

// Match is a node that fits a pattern, and the builder of the new graph. It is valid until Replace returns.
type Match struct {
	*graph.Builder
	// Node is in the old graph. Args are its arguments in the new one.
	Node *graph.Node
	Args []*graph.Value

	named []namedValue
	// uses counts the uses that each new value has inherited. It is nil if no pattern asks.
	uses map[*graph.Value]int
}

type namedValue struct {
	name  string
	value *graph.Value
}

// Value returns what the part of the pattern with a name has matched, in the new graph. It is nil if no part has.
func (m *Match) Value(name string) *graph.Value {
	for _, named := range m.named {
		if named.name == name {
			return named.value
		}
	}
	return nil
}

// Graph returns a copy of g in which each node is replaced by the first rule that takes it, and unused nodes are
// dropped. It does not enter regions. It fails as [graph.Builder.Fail] does.
func Graph(ctx context.Context, g *graph.Graph, rules ...Rule) *graph.Graph {
	m := &Match{}
	var oldUses map[*graph.Value]int
	if slices.ContainsFunc(rules, func(r Rule) bool { return r.Pattern.countsUses() }) {
		oldUses, m.uses = g.Uses(ctx), map[*graph.Value]int{}
	}
	return graph.Rebuild(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		m.Builder, m.Node, m.Args = b, n, args
		results := m.replace(rules)
		if m.uses != nil {
			for i, v := range results {
				m.uses[v] += oldUses[n.Results[i]]
			}
		}
		return results
	})
}

func (m *Match) replace(rules []Rule) []*graph.Value {
	for i := range rules {
		m.named = m.named[:0]
		if !m.matchesNode(&rules[i].Pattern, m.Node.Op, m.Args) {
			continue
		}
		if results := rules[i].Replace(m); results != nil {
			return results
		}
	}
	return m.Apply(m.Node.Op, m.Args...)
}

// Simplifiers is the rule by which an op that is a [graph.Simplifier] rewrites itself.
func Simplifiers() Rule {
	return Rule{
		Pattern: Pattern{Op: Is[graph.Simplifier]},
		Replace: func(m *Match) []*graph.Value { return m.Node.Op.(graph.Simplifier).Simplify(m.Builder, m.Args) },
	}
}
