package plan

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// strategy is one sharding strategy for the decisions of a signature. It is interned, and can be compared with ==.
type strategy struct {
	spmd.Strategy
	signature *signature
	id        int

	// These save working anything out twice: see [strategyTable.neighbors] and [strategyTable.isImplied].
	neighbors  [][]*strategy
	propagated *spmd.Strategy
}

// strategyTable holds the strategies on one mesh that have been looked at so far.
type strategyTable struct {
	*spmd.Space
	known map[strategyKey][]*strategy
	count int
}

// strategyKey narrows a look-up down to a few strategies, by the layouts of their first argument and result.
type strategyKey struct {
	signature   *signature
	arg, result *mesh.Attr
}

func newStrategyTable(ctx context.Context, m *mesh.Mesh) *strategyTable {
	return &strategyTable{Space: spmd.NewSpace(ctx, m), known: map[strategyKey][]*strategy{}}
}

// intern returns the one pointer for a strategy, whose layouts must be interned.
func (t *strategyTable) intern(sig *signature, s spmd.Strategy) *strategy {
	key := strategyKey{signature: sig, result: s.Results[0]}
	if len(s.Args) > 0 {
		key.arg = s.Args[0]
	}
	for _, known := range t.known[key] {
		if known.Equal(s) {
			return known
		}
	}
	t.count++
	added := &strategy{Strategy: s, signature: sig, id: t.count, neighbors: make([][]*strategy, t.Mesh.Rank())}
	t.known[key] = append(t.known[key], added)
	return added
}

// uniform returns the strategy in which every argument and result has one layout. Nil is replicated.
func (t *strategyTable) uniform(sig *signature, attr *mesh.Attr) *strategy {
	layout := func(v *graph.Value) *mesh.Attr { return t.Intern(v, attr) }
	return t.intern(sig, spmd.Strategy{Args: list.Map(sig.Args, layout), Results: list.Map(sig.Results, layout)})
}

// propagate returns the strategy that follows from the layouts of the arguments. Nil is a replicated argument.
func (t *strategyTable) propagate(sig *signature, args []*mesh.Attr) *strategy {
	if constraint, ok := sig.Op.(graph.OpenConstraint); ok {
		if args[0] != nil && constraint.Admits(args[0].Reduced()) {
			return t.uniform(sig, args[0].Reduced())
		}
		return t.uniform(sig, constraint.Layout())
	}
	if sig.fixed {
		return t.uniform(sig, sig.fixedTo)
	}
	args = t.InternStrategy(sig.Node, spmd.Strategy{Args: args}).Args
	return t.intern(sig, t.Propagate(sig.Operation, args))
}

// byDefault returns the strategy that a decision takes unless a plan lists it, given those of the decisions before.
func (t *strategyTable) byDefault(d *decision, strategies []*strategy) *strategy {
	args := list.Map(d.inputs, func(u *use) *mesh.Attr {
		if u == nil || u.from.decision == nil || u.via != nil {
			return nil
		}
		attr := t.sourceLayout(u.from, strategies)
		if u.to.stacked {
			return t.Layout(attr.Splits()[1:], nil, mesh.Sum)
		}
		return attr
	})
	return t.propagate(d.signature, args)
}

// neighbors lists s, and then the strategies that differ from it only in what one mesh axis does.
func (t *strategyTable) neighbors(s *strategy, meshAxis int) []*strategy {
	if known := s.neighbors[meshAxis]; known != nil {
		return known
	}
	sig, all := s.signature, []*strategy{s}
	if !sig.fixed {
		operation := sig.Operation
		constraint, isConstraint := sig.Op.(graph.OpenConstraint)
		if isConstraint { // It has no rule of its own, and any boundary's will do.
			operation.Node = inputBoundary.node(sig.Args[0].Type, graph.Origin{})
		}
		for _, other := range t.Neighbors(operation, s.Strategy, meshAxis) {
			neighbor := t.intern(sig, other)
			allowed := !isConstraint || constraint.Admits(other.Args[0])
			if allowed && !slices.Contains(all, neighbor) {
				all = append(all, neighbor)
			}
		}
	}
	s.neighbors[meshAxis] = all
	return all
}

// isImplied reports whether the partitioner would take a strategy with no constraint on its results or on its cheap
// arguments, from the layouts of the other arguments alone.
func (t *strategyTable) isImplied(s *strategy) bool {
	if s.propagated == nil {
		args := slices.Clone(s.Args)
		for i, arg := range s.signature.Args {
			if arg.IsCheap() {
				args[i] = t.Intern(arg, nil)
			}
		}
		propagated := t.Propagate(s.signature.Operation, args)
		s.propagated = &propagated
	}
	defersSum := slices.ContainsFunc(s.Args, isPending)
	return s.Equal(*s.propagated) && !defersSum
}

// sourceLayout returns the layout in which a value is computed, given the strategy of each decision.
func (t *strategyTable) sourceLayout(from port, strategies []*strategy) *mesh.Attr {
	return t.stackIf(from.stacked, strategies[from.decision.index].Results[from.index])
}

// stackIf returns a layout or, if asked, that of a stack of such values: [-,x] for [x].
func (t *strategyTable) stackIf(stacked bool, attr *mesh.Attr) *mesh.Attr {
	if !stacked {
		return attr
	}
	return t.Layout(append([][]int{nil}, attr.Splits()...), nil, mesh.Sum)
}

// layoutBefore returns the layout that a value needs, for a chain of cheap nodes on it to end in a given one.
func (t *strategyTable) layoutBefore(via []*graph.Node, attr *mesh.Attr) *mesh.Attr {
	for _, n := range via {
		attr = t.ArgLayoutFor(n, attr)
	}
	return attr
}
