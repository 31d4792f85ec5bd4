package spmd

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Strategy is a sharding strategy of one op: the layouts in which it takes its arguments, and those in which its
// results come out. That of a row-parallel matmul is [-,x] [x,-] -> [-,-] pending sum over x.
type Strategy struct{ Args, Results []*mesh.Attr }

// Equal compares two strategies of one [Space].
func (s Strategy) Equal(other Strategy) bool {
	return slices.Equal(s.Args, other.Args) && slices.Equal(s.Results, other.Results)
}

// Operation is a node whose strategy a planner chooses.
type Operation struct {
	*graph.Node
	// Deferrable lists each set of arguments whose pending sum may stay pending through the node.
	// For a + b that is {true, true}; for a * b it is {true, false} and {false, true}.
	Deferrable [][]bool
}

// Space is the search space of a planner: the strategies that ops can have on one mesh.
// Its layouts are interned, so that they can be compared with ==.
type Space struct {
	cache *cache
	Mesh  *mesh.Mesh
	// Exhaustive also splits an axis that is down to single indices. The block is then on one device of a group, and
	// reducing to one device is quicker than to all.
	Exhaustive bool
}

// NewSpace returns the strategies on a mesh. Its methods fail as [Partition] does.
func NewSpace(ctx context.Context, m *mesh.Mesh) *Space {
	c := newCache(ctx)
	return &Space{cache: c, Mesh: c.internMesh(m)}
}

// Layout returns an interned layout. No mesh axis may be used twice.
func (sp *Space) Layout(splits [][]int, pending []int, combiner mesh.Combiner) *mesh.Attr {
	return sp.cache.attr(sp.Mesh, splits, pending, combiner)
}

// Intern returns the interned form of a layout of v. A plain tensor counts as replicated.
func (sp *Space) Intern(v *graph.Value, attr *mesh.Attr) *mesh.Attr {
	if attr == nil {
		return sp.Layout(make([][]int, v.Rank()), nil, mesh.Sum)
	}
	return sp.Layout(attr.Splits(), attr.Partial(), attr.Combiner())
}

// InternStrategy returns a strategy of a node with its layouts interned.
func (sp *Space) InternStrategy(n *graph.Node, s Strategy) (interned Strategy) {
	for i, attr := range s.Args {
		interned.Args = append(interned.Args, sp.Intern(n.Args[i], attr))
	}
	for i, attr := range s.Results {
		interned.Results = append(interned.Results, sp.Intern(n.Results[i], attr))
	}
	return interned
}

// Partition is [Partition] for a graph whose constraints leave no node a choice. It takes one sweep.
func (sp *Space) Partition(g *graph.Graph) *graph.Graph {
	// A planner tries many graphs, each once. The cache must not keep their nodes alive.
	kept := sp.cache.rules
	defer func() { sp.cache.rules = kept }()
	sp.cache.rules = make(map[*graph.Node]graph.Rule, len(g.Nodes))
	return sp.cache.partition(g, graph.Attrs(g.Params), Options{fullyConstrained: true})
}

func (sp *Space) rule(n *graph.Node) meshRule { return meshRule{Rule: sp.cache.rule(n), mesh: sp.Mesh} }

// ArgLayoutFor returns the layout in which a cheap node needs its one argument, for its result to have a given one.
func (sp *Space) ArgLayoutFor(n *graph.Node, result *mesh.Attr) *mesh.Attr {
	return sp.Layout(sp.rule(n).argSplitsFor(result, 0), nil, mesh.Sum)
}

// Project reads the splits of a tensor, whose axes have some factors of a rule, as the mesh axes on each factor.
// It leaves out those that the rule cannot have.
func (sp *Space) Project(rule graph.Rule, splits [][]int, factors []int) [][]int {
	s, _ := meshRule{Rule: rule, mesh: sp.Mesh}.projectSplits(splits, factors)
	return s
}

// Unproject is the inverse of [Space.Project]. It splits nothing if the rule forbids that sharding.
func (sp *Space) Unproject(rule graph.Rule, sharding [][]int, factors []int) [][]int {
	r := meshRule{Rule: rule, mesh: sp.Mesh}
	if !r.allowsAll(sharding) {
		return nil
	}
	return r.splits(sharding, factors)
}

// Strategy returns the one with some mesh axes on each factor of a rule. It is empty if the rule forbids that.
func (sp *Space) Strategy(rule graph.Rule, sharding [][]int) Strategy {
	s, ok := sp.strategy(meshRule{Rule: rule, mesh: sp.Mesh}, sharding, deferral{})
	if !ok {
		return Strategy{}
	}
	return s
}

// Propagate returns the strategy that keeps the splits of the arguments. Where they conflict, the largest argument
// wins. A pending sum stays pending if it can.
//
// For a matmul of [x,-] and [-,y] it is [x,-] [-,y] -> [x,y].
func (sp *Space) Propagate(o Operation, args []*mesh.Attr) Strategy {
	if s, ok := sp.askCustomRule(o.Node, args); ok {
		return s
	}
	largestFirst := list.Range(0, len(args))
	slices.SortStableFunc(largestFirst, func(i, j int) int { return cmp.Compare(o.Args[j].Bytes(), o.Args[i].Bytes()) })
	r := sp.rule(o.Node)
	merged := r.mergeLayouts(list.Pick(args, largestFirst), list.Pick(r.Args, largestFirst))
	if s, ok := sp.strategy(r, merged, sp.deferral(o, args)); ok {
		return s
	}
	if s, ok := sp.strategy(r, merged, deferral{}); ok {
		return s
	}
	replicated, _ := sp.strategy(r, r.unsplit(), deferral{}) // Every rule allows that.
	return replicated
}

// Communicates reports whether the op itself must exchange data under a strategy, as a softmax over a split axis does.
func (sp *Space) Communicates(n *graph.Node, s Strategy) bool {
	r := sp.rule(n)
	for factor, meshAxes := range r.shardingOf(s) {
		if communicates(r.Factors[factor]) && sp.Mesh.Parts(meshAxes) > 1 {
			return true
		}
	}
	return false
}

// mergeLayouts merges the splits of some tensors, given the factors of each. In a conflict the earlier one wins.
func (r meshRule) mergeLayouts(attrs []*mesh.Attr, factors [][]int) factorSharding {
	merged := r.unsplit()
	for i, attr := range attrs {
		s, _ := r.project(attr, factors[i])
		merged, _ = merged.merge(s)
	}
	return merged
}

// shardingOf is the inverse of [Space.strategy].
func (r meshRule) shardingOf(s Strategy) factorSharding {
	return r.mergeLayouts(slices.Concat(s.Args, s.Results), slices.Concat(r.Args, r.Results))
}

// pendingAxes returns the mesh axes over which any of some layouts has a reduction pending.
func pendingAxes(attrs []*mesh.Attr) mesh.AxisSet {
	return mesh.SetOf(list.Map(attrs, (*mesh.Attr).Partial)...)
}

// deferral returns the sum that can stay pending through an op whose arguments have some layouts, if any.
func (sp *Space) deferral(o Operation, args []*mesh.Attr) deferral {
	axes := pendingAxes(args)
	isOtherReduction := func(attr *mesh.Attr) bool { return attr.Combiner() != mesh.Sum }
	if axes == 0 || slices.ContainsFunc(args, isOtherReduction) {
		return deferral{}
	}
	isScalar := o.Results[0].Rank() == 0 // Its terms may be pending over different axes.
	fits := func(deferred bool, attr *mesh.Attr) bool {
		own := mesh.SetOf(attr.Partial())
		if deferred {
			return own == axes || isScalar
		}
		return own == 0
	}
	for _, set := range o.Deferrable {
		if slices.EqualFunc(set, args, fits) {
			return deferral{sp.Layout(nil, axes.List(), mesh.Sum), set}
		}
	}
	return deferral{}
}

// strategy gives the layouts that follow from a sharding of the factors. It reports false if the rule forbids that.
func (sp *Space) strategy(r meshRule, sharding factorSharding, deferred deferral) (s Strategy, ok bool) {
	if !r.allowsAll(sharding) || deferred.overlaps(sharding) {
		return s, false
	}
	for i, factors := range r.Args {
		s.Args = append(s.Args, sp.Layout(r.splits(sharding, factors), deferred.axesOn(i), mesh.Sum))
	}
	s.Results, ok = sp.cache.resultLayouts(r, sharding, deferred)
	return s, ok
}

// askCustomRule returns what the rule of a custom op answers to some layouts. It reports false unless the node has a
// rule that is a function.
func (sp *Space) askCustomRule(n *graph.Node, args []*mesh.Attr) (s Strategy, ok bool) {
	if custom, isCustom := n.Op.(graph.UserDefined); isCustom {
		s.Args, s.Results, ok = custom.Layouts(args)
	}
	return sp.InternStrategy(n, s), ok
}
