package verify

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// trialMeshes includes one with more devices than the shortest axis has elements, up to nine.
func trialMeshes(inputs []*tensor.Tensor) []*mesh.Mesh {
	shortest := 8
	for _, x := range inputs {
		for _, size := range x.Shape() {
			shortest = min(shortest, size)
		}
	}
	texts := slices.Compact([]string{"x=2", "x=3", fmt.Sprint("x=", max(shortest+1, 3)), "x=2,y=2", "x=2,y=3"})
	return list.Map(texts, func(text string) *mesh.Mesh {
		m, _ := mesh.Parse(text) // The texts are valid.
		return m
	})
}

// trialLayouts lists at most so many ways to lay out all the inputs, those that use fewest mesh axes first.
func trialLayouts(m *mesh.Mesh, inputs []*tensor.Tensor, most int, random *rand.Rand) [][]*mesh.Attr {
	combinations := [][]*mesh.Attr{nil}
	for _, x := range inputs {
		var longer [][]*mesh.Attr
		for _, attr := range allLayouts(m, x.Type()) {
			for _, attrs := range combinations {
				longer = append(longer, append(slices.Clone(attrs), attr))
			}
		}
		random.Shuffle(len(longer), func(i, j int) { longer[i], longer[j] = longer[j], longer[i] })
		combinations = longer[:min(len(longer), most)]
	}
	slices.SortStableFunc(combinations, func(a, b []*mesh.Attr) int { return complexity(a) - complexity(b) })
	return combinations
}

// complexity counts the mesh axes in use. A pending sum counts for more than a split.
func complexity(attrs []*mesh.Attr) (score int) {
	for _, attr := range attrs {
		score += 2*len(slices.Concat(attr.Splits()...)) + 3*len(attr.Partial())
	}
	return score
}

// allLayouts lists the layouts of a tensor on a mesh. For a vector on x=2 they are [-], [x], and [-] with a sum
// pending over x.
func allLayouts(m *mesh.Mesh, t tensor.Type) (attrs []*mesh.Attr) {
	canSumExactly := t.DType != tensor.Bool && !t.DType.IsNarrowFloat()
	// extend gives each role in turn to a mesh axis, and goes on with the next.
	var extend func(splits [][]int, pending []int, meshAxis int)
	extend = func(splits [][]int, pending []int, meshAxis int) {
		if meshAxis == m.Rank() {
			attr, _ := m.Attr(splits, pending, mesh.Sum) // No mesh axis has two roles.
			attrs = append(attrs, attr)
			return
		}
		this := []int{meshAxis}
		extend(splits, pending, meshAxis+1)
		for axis, others := range splits {
			extend(list.With(splits, axis, slices.Concat(others, this)), pending, meshAxis+1)
			if len(others) > 0 {
				extend(list.With(splits, axis, slices.Concat(this, others)), pending, meshAxis+1)
			}
		}
		if canSumExactly {
			extend(splits, slices.Concat(pending, this), meshAxis+1)
		}
	}
	extend(make([][]int, t.Rank()), nil, 0)
	return attrs
}
