package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// maxCustomQueries bounds the layouts that the rule of a custom op is asked about, for one mesh axis.
const maxCustomQueries = 128

// Neighbors lists the strategies that differ from s at most in what one mesh axis does: nothing, split any one factor,
// or carry a pending sum through the op.
//
// For a matmul that splits nothing, those along x are itself, and x on its rows, its contraction or its columns.
func (sp *Space) Neighbors(o Operation, s Strategy, meshAxis int) (neighbors []Strategy) {
	if _, ok := sp.askCustomRule(o.Node, s.Args); ok {
		return sp.customNeighbors(o.Node, s, meshAxis)
	}
	r := sp.rule(o.Node)
	add := func(sharding factorSharding, pending []int, deferredArgs []bool) {
		var deferred deferral
		if len(pending) > 0 {
			deferred = deferral{sp.Layout(nil, pending, mesh.Sum), deferredArgs}
		}
		if neighbor, ok := sp.strategy(r, sharding, deferred); ok {
			neighbors = append(neighbors, neighbor)
		}
	}
	base := withoutMeshAxis(r.shardingOf(s), meshAxis)
	pending := list.Without(pendingAxes(s.Args).List(), []int{meshAxis})
	deferredArgs := list.Map(s.Args, isPending)

	add(base, pending, deferredArgs)
	for _, sharding := range sp.withMeshAxis(base, r.factorSizes(o.Node), meshAxis) {
		add(sharding, pending, deferredArgs)
	}
	for _, set := range o.Deferrable {
		if len(pending) == 0 || slices.Equal(set, deferredArgs) {
			add(base, append(slices.Clip(pending), meshAxis), set)
		}
	}
	return neighbors
}

// customNeighbors asks a rule that is a function about each use of a mesh axis by each argument.
func (sp *Space) customNeighbors(n *graph.Node, s Strategy, meshAxis int) (neighbors []Strategy) {
	base := list.Map(s.Args, func(attr *mesh.Attr) *mesh.Attr {
		return sp.Layout(withoutMeshAxis(attr.Splits(), meshAxis), nil, mesh.Sum)
	})
	queries := [][]*mesh.Attr{base}
	for i, arg := range n.Args {
		earlier := queries[:min(len(queries), maxCustomQueries/len(n.Args))]
		for _, splits := range sp.withMeshAxis(base[i].Splits(), arg.Shape, meshAxis) {
			for _, query := range earlier {
				queries = append(queries, list.With(query, i, sp.Layout(splits, nil, mesh.Sum)))
			}
		}
	}
	for _, query := range graph.Each(sp.cache.ctx, queries) {
		answer, _ := sp.askCustomRule(n, query)
		if !slices.ContainsFunc(neighbors, answer.Equal) {
			neighbors = append(neighbors, answer)
		}
	}
	return neighbors
}

func withoutMeshAxis(splits [][]int, meshAxis int) [][]int {
	return list.Map(splits, func(meshAxes []int) []int { return list.Without(meshAxes, []int{meshAxis}) })
}

// withMeshAxis lists the ways to add a mesh axis to the splits of some sizes, wherever something is left to split.
// Adding y to [x,-] gives [x*y,-], [y*x,-] and [x,y].
func (sp *Space) withMeshAxis(splits [][]int, sizes []int, meshAxis int) (all [][][]int) {
	for i, meshAxes := range splits {
		if !sp.Exhaustive && sp.Mesh.Parts(meshAxes) >= sizes[i] {
			continue
		}
		for place := len(meshAxes); place >= 0; place-- {
			finer := slices.Insert(slices.Clone(meshAxes), place, meshAxis)
			all = append(all, list.With(splits, i, finer))
		}
	}
	return all
}

// factorSizes returns the size of the longest axis of each factor.
func (r meshRule) factorSizes(n *graph.Node) []int {
	sizes := make([]int, len(r.Factors))
	values := slices.Concat(n.Args, n.Results)
	for i, factors := range slices.Concat(r.Args, r.Results) {
		for axis, factor := range factors {
			if factor != graph.Whole {
				sizes[factor] = max(sizes[factor], values[i].Shape[axis])
			}
		}
	}
	return sizes
}
