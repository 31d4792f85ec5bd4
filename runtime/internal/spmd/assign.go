package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

// assignment gives the mesh axes that split each factor of a rule.
type assignment [][]int

// factoring is a rule on a mesh.
type factoring struct {
	graph.Rule
	mesh        *mesh.Mesh
	noExchanges bool
}

// project reads a layout as an assignment. It also returns the mesh axes that it has to leave out,
// because they split an axis that must be whole or whose blocks would not line up.
func (f factoring) project(attr *mesh.Attr, factors []int) (a assignment, displaced []int) {
	a = make(assignment, len(f.Factors))
	for axis, axes := range attr.Dims() {
		kept := 0
		if factor := factors[axis]; factor != graph.Whole {
			for kept < len(axes) && f.allows(factor, axes[:kept+1]) {
				kept++
			}
			a[factor] = axes[:kept]
		}
		displaced = append(displaced, axes[kept:]...)
	}
	return a, displaced
}

func (f factoring) allows(factor int, axes []int) bool {
	if f.noExchanges && f.Factors[factor].Kind == graph.Exchanged {
		return len(axes) == 0
	}
	return f.Factors[factor].Divides%f.mesh.Parts(axes) == 0
}

// axisSet has a bit for each mesh axis.
type axisSet uint32

func setOf(lists ...[]int) (set axisSet) {
	for _, axes := range lists {
		for _, axis := range axes {
			set |= 1 << axis
		}
	}
	return set
}

func isPrefix(short, long []int) bool {
	return len(short) <= len(long) && slices.Equal(short, long[:len(short)])
}

// refine adds to a what it can of b, without moving any axis of a. It reports whether that was all.
func refine(a, b assignment) (refined assignment, agree bool) {
	refined, agree = slices.Clone(a), true
	used := setOf(a...)
	for factor, axes := range b {
		have := len(a[factor])
		if isPrefix(axes, a[factor]) {
			continue
		}
		if isPrefix(a[factor], axes) {
			for ; have < len(axes) && used&setOf(axes[have:have+1]) == 0; have++ {
				refined[factor] = axes[:have+1]
			}
		}
		agree = agree && slices.Equal(refined[factor], axes)
	}
	return refined, agree
}

// maxAssignments bounds the search at a conflict among many axes.
const maxAssignments = 512

// alternatives lists the assignments that split each factor as some of the sources do, or by the
// leading axes of that. They also try each displaced axis on each factor, since moving an axis is
// cheaper than gathering it. Every one of them refines base.
func (f factoring) alternatives(base assignment, sources []assignment, displaced []int) []assignment {
	all := []assignment{nil}
	for factor := range f.Factors {
		var options [][]int
		offer := func(axes []int) {
			known := slices.ContainsFunc(options, func(option []int) bool { return slices.Equal(option, axes) })
			if !known && isPrefix(base[factor], axes) && f.allows(factor, axes) {
				options = append(options, axes)
			}
		}
		for _, source := range sources {
			for n := len(source[factor]); n >= 0; n-- {
				offer(source[factor][:n])
			}
		}
		offer(base[factor])
		for _, option := range options {
			if f.Factors[factor].Kind == graph.Free {
				offer(slices.Concat(option, list.Without(displaced, option)))
			}
		}
		var longer []assignment
		for _, a := range all {
			for _, axes := range options {
				if (setOf(a...)|setOf(base[factor+1:]...))&setOf(axes) == 0 && len(longer) < maxAssignments {
					longer = append(longer, append(slices.Clip(a), axes))
				}
			}
		}
		all = longer
	}
	return all
}

// undisputed keeps the splits that no other source contradicts.
func undisputed(sources []assignment, factors int) assignment {
	base := make(assignment, factors)
	for factor := range base {
		for _, source := range sources {
			if len(source[factor]) > len(base[factor]) {
				base[factor] = source[factor]
			}
		}
		claim := make(assignment, factors)
		claim[factor] = base[factor]
		for _, source := range sources {
			if _, agree := refine(claim, source); !agree {
				base[factor] = nil
			}
		}
	}
	return base
}

// dims returns the layout of an argument or a result, given the factor of each of its axes.
func (a assignment) dims(factors []int) [][]int {
	return list.Map(factors, func(factor int) []int {
		if factor == graph.Whole {
			return nil
		}
		return a[factor]
	})
}
