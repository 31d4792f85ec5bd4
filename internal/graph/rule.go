package graph

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Rule says how an op may be sharded, in the manner of an einsum. Each axis of each argument and
// result belongs to a factor, and axes of one factor are split alike.
//
// A matrix product is "m k, k n -> m n", where m and n are [Free] and k is [Reduced].
type Rule struct {
	Factors []Factor
	// Args and Results give the factor of each axis, or [Whole].
	Args, Results [][]int
}

// Whole stands in a rule for an axis that every device needs all of.
const Whole = -1

// Factor is one loop of an op.
type Factor struct {
	Kind     FactorKind
	Combiner mesh.Combiner
	// Divides, unless 0, is a number that the count of blocks must divide. It keeps blocks aligned
	// where axes of different sizes share the factor, as in a reshape.
	Divides int
	// Halo says that the axis of the first argument is read through the windows of a [Windowed] op.
	Halo bool
	// Outer is, for an [Inner] factor, the size of the axis before its own.
	Outer int
}

// FactorKind says what splitting a factor takes.
type FactorKind uint8

// The kinds of factor.
const (
	// Free needs nothing: each device computes its own block.
	Free FactorKind = iota
	// Reduced leaves a reduction pending on each result that lacks the factor.
	Reduced
	// Exchanged makes devices talk: a [Mover] fetches its pieces, and a [Composite] or a [Blockwise]
	// op is replaced by its formula.
	Exchanged
	// Inner marks an axis that continues the one before it, as where a reshape merges them. It has no
	// split of its own, but takes the mesh axes that are left once that one is cut into single indices.
	Inner
)

// Add appends n copies of a factor, and returns their numbers.
func (r *Rule) Add(n int, f Factor) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = len(r.Factors)
		r.Factors = append(r.Factors, f)
	}
	return numbers
}

// WholeRule is the rule of an op that can split nothing.
func WholeRule(args, results []tensor.Type) Rule {
	whole := func(t tensor.Type) []int { return slices.Repeat([]int{Whole}, t.Rank()) }
	return Rule{Args: list.Map(args, whole), Results: list.Map(results, whole)}
}
