package read

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func sortOps() lowerings {
	return lowerings{
		"chlo.top_k": {1, 0, topK},
		"stablehlo.sort": {variadic, 1, func(s step) []*value {
			rank, axis := s.first().Rank(), -1
			if s.has("dimension") {
				axis = s.int("dimension", -rank, rank-1)
			}
			s.require(rank > 0, "a 0-d tensor has no axis to sort")
			return s.sort(s.args, (axis+rank)%rank, s.op.Regions[0])
		}},
	}
}

// topK takes k from the type of its results, since each spelling of it keeps k somewhere else.
func topK(s step) []*value {
	s.require(len(s.declared) == 2 && s.declared[0].Rank() > 0, "it gives values and indices, each with a last axis of k")
	results := s.call("topk", s.args[0], s.declared[0].Shape[s.declared[0].Rank()-1])
	return []*value{results[0], s.cast(results[1], s.declared[1].DType)}
}

// comparator is a kernel that takes a pair of elements from each of count tensors, and gives a bool.
func (r *reader) comparator(region *mlir.Region, count int) kernel {
	k := r.kernel(region, 2*count, 1)
	if k.Results[0].DType != tensor.Bool {
		r.Fail("its comparator must return i1, got %v", k.Results[0].Type)
	}
	return k
}

func (s step) sort(xs []*value, axis int, region *mlir.Region) []*value {
	s.sameShapes(xs)
	k := s.comparator(region, len(xs))
	var order *value
	if keys, ok := k.keys(k.Results[0]); ok {
		pairs := slices.Concat(list.Map(xs, func(x *value) []*value { return []*value{x, x} })...)
		for _, key := range slices.Backward(keys) { // Each sort is stable, so the first key decides last.
			only, g := k, *k.Graph
			g.Results = []*value{key.value}
			g.Nodes, only.Graph = g.Needed(s.Context), &g
			if by := only.on(pairs)[0]; order == nil {
				order = s.argsort(by, axis, key.descending)
			} else {
				order = s.takeAlong(order, s.argsort(s.takeAlong(by, order, axis), axis, key.descending), axis)
			}
		}
	} else {
		order = s.argsort(k.ranks(xs, axis), axis, false)
	}
	return list.Map(xs, func(x *value) *value {
		if indices, ok := x.Producer().(op.Iota); ok && indices.Axis == axis {
			return s.cast(order, x.DType)
		}
		return s.takeAlong(x, order, axis)
	})
}

func (r *reader) argsort(x *value, axis int, descending bool) *value {
	return r.apply(op.ArgSort{Axis: axis, Count: x.Shape[axis], Descending: descending}, x)
}

func (r *reader) takeAlong(x, indices *value, axis int) *value {
	return r.apply(op.Gather{Indexing: op.Indexing{Axis: axis, TableAxes: list.With(axesOf(x), axis, -1), IndexAxes: axesOf(x)}}, x, indices)
}

// sortKey is a value of a comparator that depends on the first element of each pair.
type sortKey struct {
	value      *graph.Value
	descending bool
}

// keys recognises a comparison by keys, most significant first: "a < b", or "a < b or a = b and ...".
func (k kernel) keys(less *value) (keys []sortKey, ok bool) {
	for less.Producer() == op.Pointwise("bitwise_or") {
		first, rest := less.Node.Args[0], less.Node.Args[1]
		key, ok := k.key(first)
		if !ok || rest.Producer() != op.Pointwise("bitwise_and") || rest.Node.Args[0].Producer() != op.Pointwise("eq") {
			return nil, false
		}
		for side, tied := range rest.Node.Args[0].Node.Args {
			if k.sided(tied, 0) != k.sided(first.Node.Args[side], 0) {
				return nil, false
			}
		}
		keys, less = append(keys, key), rest.Node.Args[1]
	}
	last, ok := k.key(less)
	return append(keys, last), ok
}

// key recognises a comparison of one function of the first elements with the same of the second ones.
func (k kernel) key(less *value) (key sortKey, ok bool) {
	name, _ := less.Producer().(op.Pointwise)
	if name != "lt" && name != "gt" {
		return key, false
	}
	for side, own := range less.Node.Args {
		// Moving every parameter on by one turns the first elements into the second ones.
		if moved := k.sided(own, 1); moved != "" && k.isOfFirst(own) && moved == k.sided(less.Node.Args[1-side], 0) {
			return sortKey{own, (name == "gt") != (side == 1)}, true
		}
	}
	return key, false
}

func (k kernel) sided(v *value, shift int) string {
	return k.formula(v, func(param int) string { return fmt.Sprint(param + shift) })
}

// isOfFirst reports whether v depends on nothing but the first element of some pairs.
func (k kernel) isOfFirst(v *value) bool {
	only := true
	k.formula(v, func(param int) string {
		only = only && param%2 == 0 && param < len(k.Params)-len(k.Captured)
		return ""
	})
	return only
}

// ranks counts the elements that come before each, for any comparator, by comparing every pair.
func (k kernel) ranks(xs []*value, axis int) *value {
	r, shape := k.reader, xs[0].Shape
	pairs, last := append(slices.Clip(shape), shape[axis]), len(shape)
	var ownFirst, otherFirst []*value
	for _, x := range xs {
		own := r.broadcast(x, pairs, axesOf(x))
		other := r.transpose(own, list.With(list.Range(0, last), axis, last), []int{axis})
		ownFirst, otherFirst = append(ownFirst, own, other), append(otherFirst, other, own)
	}
	d := indexType(shape[axis])
	after, before := k.on(ownFirst)[0], k.on(otherFirst)[0]
	before = r.where(r.each("eq", after, before), r.each("lt", r.iota(d, pairs, last), r.iota(d, pairs, axis)), before)
	return r.reduce(mesh.Sum, r.cast(before, d), []int{last})
}
