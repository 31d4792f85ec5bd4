package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// factorSharding gives the mesh axes that split each factor of a rule, the major one first. For the matmul
// "m k, k n -> m n", {{x}, {y}, {}} splits the rows over mesh axis x and the contraction over y.
type factorSharding [][]int

// meshRule is the sharding rule of an op, on one mesh.
type meshRule struct {
	graph.Rule
	mesh *mesh.Mesh
	// noExchanges forbids the splits for which the op itself would have to communicate.
	noExchanges bool
}

// RuleOf returns the sharding rule of a node. One whose op has none splits nothing.
func RuleOf(n *graph.Node) graph.Rule {
	if shardable, ok := n.Op.(graph.Shardable); ok {
		return shardable.Rule(graph.Types(n.Args))
	}
	return graph.WholeRule(graph.Types(n.Args), graph.Types(n.Results))
}

// unsplit returns the sharding that splits no factor.
func (r meshRule) unsplit() factorSharding { return make(factorSharding, len(r.Factors)) }

// project reads the layout of an argument or a result as a sharding of the factors, given the factor of each of its
// axes. It also returns the mesh axes that it has to leave out, because they split an axis that must be whole, or
// one whose blocks would not line up.
//
// For "m k, k n -> m n", a second argument laid out as [y,x] gives {{}, {y}, {x}}.
func (r meshRule) project(attr *mesh.Attr, factors []int) (s factorSharding, displaced []int) {
	return r.projectSplits(attr.Splits(), factors)
}

func (r meshRule) projectSplits(splits [][]int, factors []int) (s factorSharding, displaced []int) {
	s = r.unsplit()
	factor := graph.Whole
	for axis, meshAxes := range splits {
		// An inner axis goes on with the factor of the axis before it, if that is cut into single indices.
		if !r.isInner(factors, axis) {
			factor = factors[axis]
		} else if r.mesh.Parts(splits[axis-1]) != r.Factors[factors[axis]].Outer {
			factor = graph.Whole
		}
		for len(meshAxes) > 0 && factor != graph.Whole {
			finer := append(slices.Clip(s[factor]), meshAxes[0])
			if !r.allows(factor, finer) {
				factor = graph.Whole
				break
			}
			s[factor] = finer
			meshAxes = meshAxes[1:]
		}
		displaced = append(displaced, meshAxes...)
	}
	return s, displaced
}

// splits is the inverse of project: it returns the mesh axes that split each axis of an argument or a result.
func (r meshRule) splits(s factorSharding, factors []int) [][]int {
	splits := make([][]int, len(factors))
	for axis, factor := range factors {
		if r.isInner(factors, axis) {
			splits[axis-1], splits[axis] = r.dividingPrefix(splits[axis-1], r.Factors[factor].Outer)
		} else if factor != graph.Whole {
			splits[axis] = s[factor]
		}
	}
	return splits
}

// argSplitsFor returns the splits that an argument needs for the first result to come out in a layout.
func (r meshRule) argSplitsFor(result *mesh.Attr, arg int) [][]int {
	s, _ := r.project(result, r.Results[0])
	return r.splits(s, r.Args[arg])
}

// allows reports whether some mesh axes may split a factor.
func (r meshRule) allows(factor int, meshAxes []int) bool {
	f := r.Factors[factor]
	if f.Kind == graph.Inner || r.noExchanges && communicates(f) {
		return len(meshAxes) == 0
	}
	if f.Divides%r.mesh.Parts(meshAxes) == 0 {
		return true
	}
	// There are too many blocks for this axis alone, but inner axes may take the rest, as in a reshape.
	hasInnerAxes := false
	for _, factors := range slices.Concat(r.Args, r.Results) {
		axis := slices.Index(factors, factor)
		if axis < 0 || !r.isInner(factors, axis+1) {
			continue
		}
		if !r.cutsEvenly(factors, axis, meshAxes) {
			return false
		}
		hasInnerAxes = true
	}
	return hasInnerAxes
}

// allowsAll reports whether a sharding is allowed, and so is each on the way to it.
func (r meshRule) allowsAll(s factorSharding) bool {
	for factor, meshAxes := range s {
		for n := range meshAxes {
			if !r.allows(factor, meshAxes[:n+1]) {
				return false
			}
		}
	}
	return true
}

// communicates reports whether the op itself must exchange data once a factor is split.
func communicates(f graph.Factor) bool { return f.Kind == graph.Exchanged || f.Halo }

func (r meshRule) isInner(factors []int, axis int) bool {
	return axis < len(factors) && factors[axis] != graph.Whole && r.Factors[factors[axis]].Kind == graph.Inner
}

// cutsEvenly reports whether mesh axes cut an axis, and the inner ones after it, into equal runs of elements.
// Where a reshape merges axes of sizes 2 and 6, mesh axes of sizes 2 and 3 do; in the other order they do not.
func (r meshRule) cutsEvenly(factors []int, axis int, meshAxes []int) bool {
	for ; r.isInner(factors, axis+1); axis++ {
		size := r.Factors[factors[axis+1]].Outer
		dividing, rest := r.dividingPrefix(meshAxes, size)
		if len(rest) > 0 && r.mesh.Parts(dividing) < size {
			return false
		}
		meshAxes = rest
	}
	return r.Factors[factors[axis]].Divides%r.mesh.Parts(meshAxes) == 0
}

// dividingPrefix returns the leading mesh axes that cut a size evenly, and the rest.
func (r meshRule) dividingPrefix(meshAxes []int, size int) (dividing, rest []int) {
	n := 0
	for n < len(meshAxes) && size%r.mesh.Parts(meshAxes[:n+1]) == 0 {
		n++
	}
	return meshAxes[:n], meshAxes[n:]
}

// exchangedFactor returns a factor whose split makes the op exchange data, or -1.
func (r meshRule) exchangedFactor(s factorSharding) int {
	for factor, meshAxes := range s {
		if r.Factors[factor].Kind == graph.Exchanged && r.mesh.Parts(meshAxes) > 1 {
			return factor
		}
	}
	return -1
}

// merge adds to s the splits of other that move none of its own. It reports whether those were all.
//
//	{{x}, {}} with {{x,y}, {}} is {{x,y}, {}}, and true.
//	{{x}, {}} with {{}, {x}} is {{x}, {}}, and false, since x is taken.
func (s factorSharding) merge(other factorSharding) (merged factorSharding, compatible bool) {
	merged, compatible = slices.Clone(s), true
	taken := mesh.SetOf(s...)
	for factor, meshAxes := range other {
		if list.IsPrefix(meshAxes, s[factor]) {
			continue
		}
		if list.IsPrefix(s[factor], meshAxes) {
			for n := len(s[factor]); n < len(meshAxes) && !hasAxis(taken, meshAxes[n]); n++ {
				merged[factor] = meshAxes[:n+1]
			}
		}
		compatible = compatible && slices.Equal(merged[factor], meshAxes)
	}
	return merged, compatible
}

// refines reports whether s keeps every split of other.
func (s factorSharding) refines(other factorSharding) bool {
	return slices.EqualFunc(other, s, list.IsPrefix)
}

func (s factorSharding) equal(other factorSharding) bool {
	return slices.EqualFunc(s, other, slices.Equal)
}

func hasAxis(set mesh.AxisSet, meshAxis int) bool { return set&(1<<meshAxis) != 0 }
