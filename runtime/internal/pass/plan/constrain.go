package plan

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// constrainer writes the strategy of each decision into the graph as sharding constraints, so that a planned program
// is an ordinary one. A value is constrained on both sides of each resharding. Elsewhere propagation is enough.
type constrainer struct {
	*decisionGraph
	table      *strategyTable
	strategies []*strategy
	// pinned marks the values that must be constrained where they are computed.
	pinned map[*graph.Value]bool
	// constraints holds those added so far, so that users can share them.
	constraints map[constraintKey]*graph.Value
}

type constraintKey struct {
	value *graph.Value
	attr  *mesh.Attr
}

// constrain returns the program with a strategy for each decision.
func (g *decisionGraph) constrain(table *strategyTable, strategies []*strategy) *graph.Graph {
	c := constrainer{g, table, strategies, map[*graph.Value]bool{}, map[constraintKey]*graph.Value{}}
	for _, u := range graph.Each(g.ctx, g.uses) {
		entersBoundary := u.user != nil && u.to.decision.passesThrough()
		if c.reshards(u) || entersBoundary {
			c.pinned[u.value] = true
		}
	}
	return c.rewrite(g.graph)
}

func (c *constrainer) computedIn(from port) *mesh.Attr {
	return c.table.sourceLayout(from, c.strategies)
}

func (c *constrainer) neededIn(to port) *mesh.Attr {
	return c.table.stackIf(to.stacked, c.strategies[to.decision.index].Args[to.index])
}

func (c *constrainer) reshards(u *use) bool {
	return u.from.decision != nil && c.computedIn(u.from) != c.table.layoutBefore(u.via, c.neededIn(u.to))
}

func (c *constrainer) isImplied(d *decision) bool { return c.table.isImplied(c.strategies[d.index]) }

// rewrite returns the program, or a graph inside it, with its constraints.
func (c *constrainer) rewrite(g *graph.Graph) *graph.Graph {
	b := graph.NewBuilder()
	params := list.Map(g.Params, func(v *graph.Value) *graph.Value {
		attr := v.Attr
		if from := c.sources[v]; g == c.graph && !from.decision.staysPlain() {
			attr = c.computedIn(from)
		}
		return b.Param(v.Type, attr, v.Device)
	})
	results := graph.Walk(g, params, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		graph.CheckContext(c.ctx)
		results := c.rewriteNode(b, n, args)
		graph.CopyTags(results, n.Results)
		return results
	})
	for i, u := range c.resultUses[g] {
		b.Origin = originOf(g.Results[i])
		results[i] = c.constrainUse(b, u, results[i])
	}
	constrained := b.Build(results...)
	constrained.Draws = g.Draws
	return constrained
}

func (c *constrainer) rewriteNode(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
	b.Origin = n.Origin
	for i, u := range c.argUses[n] {
		args[i] = c.constrainUse(b, u, args[i])
	}
	o := n.Op
	if graph.Is[graph.OpenConstraint](o) { // The constraint on its argument has closed it.
		return args
	}
	if nested, ok := o.(graph.Nested); ok && !c.manual[n.Results[0]] {
		o = nested.WithRegions(list.Map(nested.Regions(), c.rewrite))
	}
	results := b.Apply(o, args...)
	for i, v := range n.Results {
		from := c.sources[v]
		isFree := from.decision != nil && !from.decision.fixed
		if isFree && (c.pinned[v] || !c.isImplied(from.decision)) {
			results[i] = c.addConstraint(b, results[i], c.computedIn(from))
		}
	}
	return results
}

// constrainUse constrains a value for one use, unless it would arrive like that anyway.
func (c *constrainer) constrainUse(b *graph.Builder, u *use, v *graph.Value) *graph.Value {
	if u == nil || !c.needsConstraint(u, v) {
		return v
	}
	// A reduction is blamed on the op that left it pending, unless that would move it to the other pass.
	if c.reshards(u) && isPending(c.computedIn(u.from)) && originOf(u.value).Backward == b.Origin.Backward {
		userOrigin := b.Origin
		defer func() { b.Origin = userOrigin }()
		b.Origin = originOf(u.value)
	}
	return c.addConstraint(b, v, c.neededIn(u.to))
}

func (c *constrainer) needsConstraint(u *use, v *graph.Value) bool {
	to, isScalar := u.to.decision, v.Rank() == 0
	isPlainScalarResult := to.staysPlain() && to.passesThrough() && u.user == nil && isScalar
	isOwnConstraint := to.fixed && !to.passesThrough() // as a shard of the author's is
	switch {
	case isPlainScalarResult || isOwnConstraint:
		return false
	case c.reshards(u):
		return true
	case isScalar:
		return false
	case to.passesThrough():
		return true
	default: // A cheap value has no layout until its user gives it one.
		return v.IsCheap() && !c.isImplied(to)
	}
}

func (c *constrainer) addConstraint(b *graph.Builder, v *graph.Value, attr *mesh.Attr) *graph.Value {
	if existing, ok := v.Producer().(graph.Constraint); ok && existing.Layout() == attr {
		return v
	}
	key := constraintKey{v, attr}
	if c.constraints[key] == nil {
		c.constraints[key] = b.Apply(op.Shard{Attr: attr}, v)[0]
	}
	return c.constraints[key]
}
