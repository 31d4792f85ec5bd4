package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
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
	factor := graph.Whole
	for axis, axes := range attr.Splits() {
		if !f.isInner(factors, axis) {
			factor = factors[axis]
		} else if f.mesh.Parts(attr.Dim(axis-1)) != f.Factors[factors[axis]].Outer {
			factor = graph.Whole
		}
		for ; len(axes) > 0 && factor != graph.Whole; axes = axes[1:] {
			longer := append(slices.Clip(a[factor]), axes[0])
			if !f.allows(factor, longer) {
				factor = graph.Whole
				break
			}
			a[factor] = longer
		}
		displaced = append(displaced, axes...)
	}
	return a, displaced
}

func (f factoring) allows(factor int, axes []int) bool {
	own := f.Factors[factor]
	if own.Kind == graph.Inner || f.noExchanges && (own.Kind == graph.Exchanged || own.Halo) {
		return len(axes) == 0
	}
	if own.Divides%f.mesh.Parts(axes) == 0 {
		return true
	}
	continued := false
	for _, factors := range slices.Concat(f.Args, f.Results) {
		if axis := slices.Index(factors, factor); axis >= 0 && f.isInner(factors, axis+1) {
			if continued = true; !f.cutsEvenly(factors, axis, axes) {
				return false
			}
		}
	}
	return continued
}

func (f factoring) isInner(factors []int, axis int) bool {
	return axis < len(factors) && factors[axis] != graph.Whole && f.Factors[factors[axis]].Kind == graph.Inner
}

// cutsEvenly reports whether mesh axes cut an axis, and the inner ones after it, into equal runs of elements.
func (f factoring) cutsEvenly(factors []int, axis int, axes []int) bool {
	for ; f.isInner(factors, axis+1); axis++ {
		size := f.Factors[factors[axis+1]].Outer
		own, rest := f.fitting(axes, size)
		if len(rest) > 0 && f.mesh.Parts(own) < size {
			return false
		}
		axes = rest
	}
	return f.Factors[factors[axis]].Divides%f.mesh.Parts(axes) == 0
}

// fitting returns the leading mesh axes that cut a size evenly, and the rest.
func (f factoring) fitting(axes []int, size int) (own, rest []int) {
	n := 0
	for n < len(axes) && size%f.mesh.Parts(axes[:n+1]) == 0 {
		n++
	}
	return axes[:n], axes[n:]
}

// refine adds to a what it can of b, without moving any axis of a. It reports whether that was all.
func refine(a, b assignment) (refined assignment, agree bool) {
	refined, agree = slices.Clone(a), true
	used := mesh.SetOf(a...)
	for factor, axes := range b {
		have := len(a[factor])
		if list.IsPrefix(axes, a[factor]) {
			continue
		}
		if list.IsPrefix(a[factor], axes) {
			for ; have < len(axes) && used&mesh.SetOf(axes[have:have+1]) == 0; have++ {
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
			if !known && list.IsPrefix(base[factor], axes) && f.allows(factor, axes) {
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
				if (mesh.SetOf(a...)|mesh.SetOf(base[factor+1:]...))&mesh.SetOf(axes) == 0 && len(longer) < maxAssignments {
					longer = append(longer, append(slices.Clip(a), axes))
				}
			}
		}
		all = longer
	}
	return all
}

// refines reports whether a keeps every split of b.
func (a assignment) refines(b assignment) bool {
	return slices.EqualFunc(b, a, list.IsPrefix)
}

// undisputed returns the splits that no choice may undo, given the arguments' own and those that
// constraints demand of the results. A split is disputed if an argument contradicts it or a demand
// lacks it. Even so it stands if several arguments have just that split, as in a row-parallel product.
func (f factoring) undisputed(given, demands []assignment) assignment {
	base := make(assignment, len(f.Factors))
	for factor := range base {
		var owners [][]int
		for i, a := range given {
			if slices.Contains(f.Args[i], factor) {
				owners = append(owners, a[factor])
			}
		}
		claim := make(assignment, len(base))
		claim[factor] = slices.MaxFunc(append(owners, nil), func(a, b []int) int { return len(a) - len(b) })
		contradicted := func(a assignment) bool { _, agree := refine(claim, a); return !agree }
		lacks := func(a assignment) bool { return !a.refines(claim) }
		switch {
		case slices.ContainsFunc(given, contradicted):
		case !slices.ContainsFunc(demands, lacks):
			base[factor] = claim[factor]
		case len(owners) > 1 && !slices.ContainsFunc(owners, func(axes []int) bool { return !slices.Equal(axes, claim[factor]) }):
			base[factor] = claim[factor]
		}
	}
	return base
}

// dims returns the layout of an argument or a result, given the factor of each of its axes.
func (f factoring) dims(a assignment, factors []int) [][]int {
	dims := make([][]int, len(factors))
	for axis, factor := range factors {
		if f.isInner(factors, axis) {
			dims[axis-1], dims[axis] = f.fitting(dims[axis-1], f.Factors[factor].Outer)
		} else if factor != graph.Whole {
			dims[axis] = a[factor]
		}
	}
	return dims
}
