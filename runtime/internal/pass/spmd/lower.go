package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// deferral is a reduction that stays pending through a linear op, as in all_reduce(a + b) for
// all_reduce(a) + all_reduce(b). The zero value is none.
type deferral struct {
	// attr gives its mesh axes and its combiner.
	attr *mesh.Attr
	// args marks the arguments on which it is pending.
	args []bool
}

// axesOn returns the mesh axes over which the reduction is pending on an argument.
func (d deferral) axesOn(arg int) []int {
	if d.attr == nil || !d.args[arg] {
		return nil
	}
	return d.attr.Partial()
}

// overlaps reports whether a sharding needs any of the mesh axes over which the reduction is pending.
func (d deferral) overlaps(s factorSharding) bool {
	return mesh.SetOf(s...)&mesh.SetOf(d.attr.Partial()) != 0
}

// deferrable returns the reduction that may stay pending through a node, if any.
func (p *partitioner) deferrable(n *graph.Node) deferral {
	linear, isLinear := n.Op.(graph.Linear)
	if !isLinear {
		return deferral{}
	}
	pending := list.Map(n.Args, func(v *graph.Value) bool { return isPending(p.layout(v)) })
	if !slices.Contains(pending, true) {
		return deferral{}
	}
	first := p.layout(n.Args[slices.Index(pending, true)])
	m, combiner := first.Mesh(), first.Combiner()
	var allAxes mesh.AxisSet
	sameAxes := true
	for i, arg := range n.Args {
		attr := p.layout(arg)
		if attr != nil && attr.Mesh() != m {
			return deferral{}
		}
		if !pending[i] {
			continue
		}
		hasOtherUsers := p.uses[arg] > 1 // They need it reduced, so it would be reduced twice.
		if hasOtherUsers || attr.Combiner() != combiner {
			return deferral{}
		}
		allAxes |= mesh.SetOf(attr.Partial())
		sameAxes = sameAxes && slices.Equal(attr.Partial(), first.Partial())
	}
	if sameAxes && linear.Commutes(n, pending, combiner) {
		return deferral{first, pending}
	}
	// Any value can be made a pending one for free. For a scalar, such as a term of a global norm, that always pays.
	allArgs := slices.Repeat([]bool{true}, len(n.Args))
	if n.Results[0].Rank() == 0 && !p.LeavePending && linear.Commutes(n, allArgs, combiner) {
		return deferral{p.attr(m, nil, allAxes.List(), combiner), allArgs}
	}
	return deferral{}
}

// lower returns the lowering of a node under a sharding, with the bytes that the op itself exchanges.
// It reports false if the sharding cannot go with the deferral.
func (p *partitioner) lower(n *graph.Node, r meshRule, s factorSharding, deferred deferral) (lowering, bool) {
	l, ok := p.lowerLocally(n, r, s, deferred)
	if !ok {
		return l, false
	}
	mover, isMover := n.Op.(graph.Mover)
	windowed, isWindowed := n.Op.(graph.Windowed)
	exchanged := r.exchangedFactor(s)
	switch {
	case isMover && (exchanged >= 0 || p.splitsExchangedFactor(n, r)):
		// One exchange fetches each piece from where it is, so no argument is resharded first.
		if deferred.attr == nil {
			l.args = list.Map(n.Args, p.reducedLayout)
		} else {
			l.args = list.Map(n.Args, p.layout)
		}
		types := graph.Types(n.Args)
		exchange := collective.Exchange{
			Args: types, From: l.args, Result: n.Results[0].Type, To: l.results[0], Pieces: mover.Pieces(types),
		}
		l.op, l.bytes = exchange, collective.Worst(p.ctx, exchange)
	case exchanged >= 0:
		if blockwise, ok := n.Op.(graph.Blockwise); ok {
			l.formula = blockwise.InBlocks(r.mesh.Parts(s[exchanged]))
		} else {
			l.formula = n.Op.(graph.Composite)
		}
		l.bytes = p.rowStatisticsBytes(n, r, s, exchanged)
	case isWindowed:
		p.addHalo(&l, n, windowed, r)
	}
	return l, true
}

// lowerLocally is [partitioner.lower] for an op that each device runs on its own blocks.
func (p *partitioner) lowerLocally(n *graph.Node, r meshRule, s factorSharding, deferred deferral) (lowering, bool) {
	if mesh.SetOf(s...) == 0 && !slices.ContainsFunc(n.Args, p.isSharded) {
		return plain(n), true
	}
	if deferred.overlaps(s) {
		return lowering{}, false
	}
	l := lowering{op: n.Op, args: make([]*mesh.Attr, len(n.Args)), devices: r.mesh.Parts(slices.Concat(s...))}
	for i, arg := range n.Args {
		attr := p.attr(r.mesh, r.splits(s, r.Args[i]), deferred.axesOn(i), deferred.attr.Combiner())
		// Every device can read a plain tensor, so one that is needed whole stays plain.
		staysPlain := p.layout(arg).Mesh() != r.mesh && !isSplit(attr) && !isPending(attr)
		if !staysPlain {
			l.args[i] = attr
		}
	}
	var ok bool
	l.results, ok = p.resultLayouts(r, s, deferred)
	return l, ok
}

// resultLayouts gives the layouts of the results under a sharding. A result that lacks a split factor of a reduction
// has that reduction pending. It reports false if a result would have two kinds pending, such as a sum and a max.
//
// For "m k, k n -> m n", {{x}, {y}, {}} gives [x,-] pending sum over y.
func (c *cache) resultLayouts(r meshRule, s factorSharding, deferred deferral) (results []*mesh.Attr, ok bool) {
	for _, factors := range r.Results {
		pending, combiner := deferred.attr.Partial(), deferred.attr.Combiner()
		for factor, meshAxes := range s {
			f := r.Factors[factor]
			if f.Kind != graph.Reduced || len(meshAxes) == 0 || slices.Contains(factors, factor) {
				continue
			}
			if len(pending) > 0 && f.Combiner != combiner {
				return nil, false
			}
			pending, combiner = slices.Concat(pending, meshAxes), f.Combiner
		}
		results = append(results, c.attr(r.mesh, r.splits(s, factors), pending, combiner))
	}
	return results, true
}

// splitsExchangedFactor reports whether an argument is split along an axis that the op shifts data along.
func (p *partitioner) splitsExchangedFactor(n *graph.Node, r meshRule) bool {
	for i, arg := range n.Args {
		s, _ := r.project(p.layout(arg), r.Args[i])
		if r.exchangedFactor(s) >= 0 {
			return true
		}
	}
	return false
}
