package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// maxAlternatives bounds the search at a conflict among many mesh axes.
const maxAlternatives = 512

// candidates lists the shardings of a node that are worth pricing, in order of preference. Going forward, they keep
// every split that nothing disputes: the layout that the user asked for is the one that runs.
func (p *partitioner) candidates(n *graph.Node, r meshRule, d direction) []factorSharding {
	var ofArgs []factorSharding
	var displaced []int
	merged, agreed := r.unsplit(), true
	for i, arg := range graph.Each(p.ctx, n.Args) {
		s, leftOut := r.project(p.layout(arg), r.Args[i])
		ofArgs = append(ofArgs, s)
		displaced = append(displaced, list.Without(leftOut, displaced)...)
		var compatible bool
		merged, compatible = merged.merge(s)
		agreed = agreed && compatible
	}
	p.sawConflict = p.sawConflict || !agreed

	requested, demanded := p.requestedShardings(n, r, merged)
	if len(demanded) > 0 && d == backward && p.constraintsFirst {
		return demanded[:1]
	}
	for _, s := range demanded {
		agreed = agreed && s.refines(merged)
	}

	var all []factorSharding
	// An op that only moves data can deliver it straight into any layout.
	if d == backward || graph.Is[graph.Mover](n.Op) {
		all = slices.Clone(requested)
	}
	all = append(all, merged)
	for _, s := range requested {
		both, _ := merged.merge(s)
		all = append(all, both)
	}
	if !agreed || len(displaced) > 0 {
		base := r.undisputed(ofArgs, demanded)
		all = append(all, r.alternatives(base, slices.Concat(ofArgs, requested), displaced)...)
	}
	return distinct(all)
}

// requestedShardings returns what the users of a node's results would like of it. Demanded lists those requests again
// that may change the splits of its arguments.
func (p *partitioner) requestedShardings(
	n *graph.Node, r meshRule, ofArgs factorSharding,
) (requested, demanded []factorSharding) {
	if isCheap(n) { // Each user gets a copy of its own.
		return nil, nil
	}
	for i, v := range n.Results {
		for _, attr := range p.requests[v] {
			if attr.Mesh() != r.mesh {
				continue
			}
			s, _ := r.project(attr, r.Results[i])
			requested = append(requested, s)
			switch p.priorities[v] {
			case mayUndoSplits:
				demanded = append(demanded, s)
			case mayMoveSplits:
				withOtherSplits, _ := s.merge(ofArgs)
				demanded = append(demanded, withOtherSplits)
			}
		}
	}
	return requested, demanded
}

// undisputed returns the splits that no candidate may undo. A split of the arguments is disputed if another argument
// contradicts it, or if a demand lacks it. It stands against a demand if several arguments have exactly that split,
// as both do in a row-parallel matmul.
func (r meshRule) undisputed(ofArgs, demanded []factorSharding) factorSharding {
	base := r.unsplit()
	for factor := range base {
		var splits [][]int // of this factor, in each argument that has it
		var finest []int
		for i, s := range ofArgs {
			if slices.Contains(r.Args[i], factor) {
				splits = append(splits, s[factor])
				if len(s[factor]) > len(finest) {
					finest = s[factor]
				}
			}
		}
		claim := r.unsplit()
		claim[factor] = finest
		contradicted := slices.ContainsFunc(ofArgs, func(s factorSharding) bool {
			_, compatible := claim.merge(s)
			return !compatible
		})
		unwanted := slices.ContainsFunc(demanded, func(s factorSharding) bool { return !s.refines(claim) })
		differs := func(meshAxes []int) bool { return !slices.Equal(meshAxes, finest) }
		unanimous := len(splits) > 1 && !slices.ContainsFunc(splits, differs)
		if !contradicted && (!unwanted || unanimous) {
			base[factor] = finest
		}
	}
	return base
}

// alternatives lists every combination of the [meshRule.options] of the factors that uses no mesh axis twice.
// Each of them refines base.
func (r meshRule) alternatives(base factorSharding, sources []factorSharding, displaced []int) []factorSharding {
	prefixes := []factorSharding{nil} // shardings of the factors so far
	for factor := range r.Factors {
		options := r.options(factor, base[factor], sources, displaced)
		reserved := mesh.SetOf(base[factor+1:]...)
		var longer []factorSharding
		for _, prefix := range prefixes {
			taken := mesh.SetOf(prefix...) | reserved
			for _, meshAxes := range options {
				if taken&mesh.SetOf(meshAxes) == 0 && len(longer) < maxAlternatives {
					longer = append(longer, append(slices.Clip(prefix), meshAxes))
				}
			}
		}
		prefixes = longer
	}
	return prefixes
}

// options lists the splits of a factor that refine base: those of the sources, their leading mesh axes, and each of
// those with the displaced axes added, since an all-to-all is cheaper than an all-gather.
//
// A source that splits a free factor over {x,y}, with z displaced, gives {x,y} {x} {} {x,y,z} {x,z} {z}.
func (r meshRule) options(factor int, base []int, sources []factorSharding, displaced []int) (options [][]int) {
	add := func(meshAxes []int) {
		known := slices.ContainsFunc(options, func(option []int) bool { return slices.Equal(option, meshAxes) })
		if !known && list.IsPrefix(base, meshAxes) && r.allows(factor, meshAxes) {
			options = append(options, meshAxes)
		}
	}
	for _, source := range sources {
		for n := len(source[factor]); n >= 0; n-- {
			add(source[factor][:n])
		}
	}
	add(base)
	if r.Factors[factor].Kind == graph.Free {
		for _, option := range options {
			add(slices.Concat(option, list.Without(displaced, option)))
		}
	}
	return options
}

// distinct drops each sharding that equals an earlier one.
func distinct(all []factorSharding) (kept []factorSharding) {
	for _, s := range all {
		if !slices.ContainsFunc(kept, s.equal) {
			kept = append(kept, s)
		}
	}
	return kept
}
