// Package crosscheck compares a sharded run of a program with a whole one.
package crosscheck

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Compare returns an error unless a sharded result is the whole one, but for rounding. The message lacks its subject,
// as in "has 6 at element 0, where the whole op has 4".
func Compare(sharded, whole *tensor.Tensor) error {
	if !sharded.Type().Equal(whole.Type()) {
		return fmt.Errorf("is %v, not %v", sharded.Type(), whole.Type())
	}
	got, wanted := sharded.Floats(), whole.Floats()
	largest := 1.0
	for _, want := range wanted {
		if isFinite := math.Abs(want) <= math.MaxFloat64; isFinite {
			largest = max(largest, math.Abs(want))
		}
	}
	allowed := largest * tolerance(whole.DType())
	for i, want := range wanted {
		isClose := got[i] == want || math.Abs(got[i]-want) <= allowed
		bothNaN := math.IsNaN(got[i]) && math.IsNaN(want)
		if !isClose && !bothNaN {
			return fmt.Errorf("has %.7g at element %d, where the whole op has %.7g", got[i], i, want)
		}
	}
	return nil
}

// tolerance allows for rounding in sums, relative to the largest finite element.
func tolerance(d tensor.DType) float64 {
	if d.IsNarrowFloat() {
		// Twenty roundings, but not over 5%, unless one step of the dtype is more than that.
		rounding := math.Ldexp(1, -d.Precision())
		return max(min(20*rounding, 0.05), 2*rounding)
	}
	return map[tensor.DType]float64{tensor.F32: 1e-4, tensor.F64: 1e-9}[d]
}

// Observable returns the values that both runs have: all but constants, and a device's own inside a shard_map.
func Observable(g *graph.Graph) (values []*graph.Value) {
	isLocal := map[*graph.Value]bool{}
	for _, n := range g.Nodes {
		usesLocal := slices.ContainsFunc(n.Args, func(arg *graph.Value) bool { return isLocal[arg] })
		inShardMap := graph.EntersManual(n.Op) || usesLocal && !graph.LeavesManual(n.Op)
		for _, v := range n.Results {
			isLocal[v] = inShardMap
			if !inShardMap && !v.IsCheap() {
				values = append(values, v)
			}
		}
	}
	return values
}

// Unsharded returns g with plain parameters and no constraints.
func Unsharded(ctx context.Context, g *graph.Graph) *graph.Graph {
	g = without(ctx, g, graph.Is[graph.Constraint], Unsharded)
	for _, p := range g.Params {
		if p.Attr != nil {
			p.Attr, p.Device = nil, ""
		}
	}
	return g
}

// Unplaced returns g with nothing that says where its values are computed, which does not change them.
func Unplaced(ctx context.Context, g *graph.Graph) *graph.Graph {
	places := func(o graph.Op) bool { return graph.Is[graph.Constraint](o) || graph.Is[graph.DeviceCopy](o) }
	return without(ctx, g, places, Unplaced)
}

// without drops some ops that only pass their arguments on, and has inner do the like to each region.
func without(
	ctx context.Context, g *graph.Graph, drops func(graph.Op) bool,
	inner func(context.Context, *graph.Graph) *graph.Graph,
) *graph.Graph {
	return graph.Rebuild(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		if drops(n.Op) {
			return args
		}
		if nested, ok := n.Op.(graph.Nested); ok {
			regions := list.Map(nested.Regions(), func(region *graph.Graph) *graph.Graph { return inner(ctx, region) })
			return b.Apply(nested.WithRegions(regions), args...)
		}
		return b.Apply(n.Op, args...)
	})
}
