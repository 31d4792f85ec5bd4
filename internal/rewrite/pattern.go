package rewrite

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// Pattern describes a value by the node that computes it. The zero Pattern matches any value.
type Pattern struct {
	// Op, unless nil, must accept the node's op.
	Op func(graph.Op) bool
	// Args, unless nil, has a pattern for each of the node's arguments.
	Args []Pattern
	// Commutes lets two arguments match in either order.
	Commutes bool

	// Name and SoleUse are for the pattern of an argument.

	// Name is how [Match.Value] finds the value. Parts with the same name must match the same value.
	Name string
	// SoleUse says that nothing else reads the value, so that fusing it into its reader repeats no work.
	SoleUse bool
}

// Is accepts the ops of a type, or those with a trait.
func Is[T any](o graph.Op) bool { return graph.Is[T](o) }

// Named accepts the ops with one of some names.
func Named(names ...string) func(graph.Op) bool {
	return func(o graph.Op) bool { return slices.Contains(names, o.Name()) }
}

func (p Pattern) countsUses() bool {
	return p.SoleUse || slices.ContainsFunc(p.Args, Pattern.countsUses)
}

func (m *Match) matchesNode(p *Pattern, o graph.Op, args []*graph.Value) bool {
	switch {
	case p.Op != nil && !p.Op(o):
		return false
	case p.Args == nil || m.matchesAll(p.Args, args):
		return true
	default:
		return p.Commutes && len(args) == 2 && m.matchesAll(p.Args, []*graph.Value{args[1], args[0]})
	}
}

// matchesAll leaves no name bound if it fails.
func (m *Match) matchesAll(patterns []Pattern, values []*graph.Value) bool {
	if len(patterns) != len(values) {
		return false
	}
	bound := len(m.named)
	for i, v := range values {
		if !m.matchesValue(&patterns[i], v) {
			m.named = m.named[:bound]
			return false
		}
	}
	return true
}

func (m *Match) matchesValue(p *Pattern, v *graph.Value) bool {
	if p.SoleUse && m.uses[v] != 1 {
		return false
	}
	if p.Name != "" {
		if earlier := m.Value(p.Name); earlier != nil && earlier != v {
			return false
		}
		m.named = append(m.named, namedValue{p.Name, v})
	}
	if v.Node == nil {
		return p.Op == nil && p.Args == nil
	}
	return m.matchesNode(p, v.Node.Op, v.Node.Args)
}
