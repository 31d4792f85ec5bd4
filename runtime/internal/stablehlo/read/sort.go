package read

import (
	"slices"
	"strconv"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func sortOps() lowerings {
	return lowerings{
		"stablehlo.sort": {variadic, 1, sort},
		"chlo.top_k":     {1, 0, topK},
		"mhlo.topk":      {1, 0, topK},
	}
}

func sort(s statement) []*value {
	s.ignore("is_stable") // Every sort here is.
	rank := s.first().Rank()
	s.require(rank > 0, "a 0-d tensor has no axis to sort")
	axis := s.intOr(-1, "dimension", -rank, rank-1)
	s.requireOneShape(s.args)
	return s.comparator(s.op.Regions[0], len(s.args)).sort(s.args, (axis+rank)%rank)
}

// topK ranks floats in their total order, as XLA does: NaN, inf, ..., 0, -0, ..., -inf, -NaN. Of equal elements
// the first wins. It takes k from the type of its results, since each spelling of it keeps k somewhere else.
func topK(s statement) []*value {
	s.require(len(s.declared) == 2 && s.declared[0].Rank() > 0 && s.declared[0].Rank() == s.args[0].Rank(),
		"it gives values and indices, each with a last axis of k")
	x, last := s.args[0], s.args[0].Rank()-1
	k := s.declared[0].Shape[last]
	s.implied("k", k)
	keys := s.totalOrder(x)
	wantsSmallest := s.has("largest") && !s.flag("largest")
	if wantsSmallest {
		keys = s.not(keys)
	}
	indices := s.call("topk", keys, k)[1]
	return []*value{s.takeAlong(x, indices, last), s.cast(indices, s.declared[1].DType)}
}

// approximateTopK is exact, which meets any target of recall.
func approximateTopK(s statement) []*value {
	count, comparators := len(s.args)/2, callees(s.op)
	s.require(count > 0 && len(s.declared) == count && len(comparators) == 1,
		"it needs inputs, initial values and a comparator")
	inputs, config := s.args[:count], s.config()
	s.requireOneShape(inputs)
	// These say how many candidates to keep, as the types of the results do, and how hard to look for them.
	config.ignore("top_k", "aggregate_to_topk", "reduction_input_size_override", "recall_target", "is_fallback")
	axis := config.axis("reduction_dim", min(inputs[0].Rank(), s.declared[0].Rank()))
	k := min(s.declared[0].Shape[axis], inputs[0].Shape[axis])

	function := s.function(comparators[0])
	f := s.comparator(function.Body, count)
	s.refuseUnreadOf(function)
	// A plain a > b leaves NaN and -0 in no order, and XLA gives them that of top-k.
	isPlainGreater := f.String() == "gt(0,1)"
	if isPlainGreater {
		order := s.argsort(s.totalOrder(inputs[0]), axis, true)
		return s.sliceEach(s.reorder(inputs, order, axis), axis, 0, k, 1)
	}
	return s.sliceEach(f.sort(inputs, axis), axis, 0, k, 1)
}

// comparator is a region that takes a pair of elements from each of count tensors, and gives a bool.
func (r *reader) comparator(region *mlir.Region, count int) scalarRegion {
	f := r.scalarRegion(region, 2*count, 1)
	r.require(f.Results[0].DType == tensor.Bool, "its comparator must return i1, got %v", f.Results[0].Type)
	return f
}

// sort orders tensors of one shape together, with f as the comparator.
func (f scalarRegion) sort(xs []*value, axis int) []*value {
	r := f.reader
	keys, ok := f.sortKeys(f.Results[0])
	if !ok {
		return r.reorder(xs, r.argsort(f.ranks(xs, axis), axis, false), axis)
	}
	var order *value
	for _, key := range slices.Backward(keys) { // Each sort is stable, so the first key decides last.
		values := f.keyValues(key, xs)
		if order == nil {
			order = r.argsort(values, axis, key.descending)
			continue
		}
		within := r.argsort(r.takeAlong(values, order, axis), axis, key.descending)
		order = r.takeAlong(order, within, axis)
	}
	return r.reorder(xs, order, axis)
}

// reorder takes each tensor in an order along an axis. For one that counts along it, that is the order itself.
func (r *reader) reorder(xs []*value, order *value, axis int) []*value {
	return list.Map(xs, func(x *value) *value {
		if counting, ok := x.Producer().(op.Iota); ok && counting.Axis == axis {
			return r.cast(order, x.DType)
		}
		return r.takeAlong(x, order, axis)
	})
}

func (r *reader) argsort(x *value, axis int, descending bool) *value {
	return r.apply(op.ArgSort{Axis: axis, Count: x.Shape[axis], Descending: descending}, x)
}

func (r *reader) takeAlong(x, indices *value, axis int) *value {
	return r.apply(op.Gather{Indexing: indexingAlong(x, axis, axesOf(x)...)}, x, indices)
}

// sortKey is a value of a comparator that depends on the first element of each pair: on its even parameters.
type sortKey struct {
	value      *graph.Value
	descending bool
}

// keyValues computes a key for each element of the tensors being sorted.
func (f scalarRegion) keyValues(key sortKey, xs []*value) *value {
	keyOnly := *f.Graph
	keyOnly.Results = []*value{key.value}
	keyOnly.Nodes = keyOnly.Needed(f.reader.Context)
	f.Graph = &keyOnly
	return f.on(list.Map(xs, func(x *value) []*value { return []*value{x, x} })...)[0]
}

// sortKeys recognises a comparison by keys, most significant first: "a < b", or "a < b or a = b and ...".
func (f scalarRegion) sortKeys(less *value) (keys []sortKey, ok bool) {
	for less.Producer() == op.Pointwise("bitwise_or") {
		decided, tieBreak := less.Node.Args[0], less.Node.Args[1]
		key, ok := f.sortKey(decided)
		if !ok || tieBreak.Producer() != op.Pointwise("bitwise_and") {
			return nil, false
		}
		tied := tieBreak.Node.Args[0]
		same := func(a, b *value) bool { return f.shiftedFormula(a, 0) == f.shiftedFormula(b, 0) }
		if tied.Producer() != op.Pointwise("eq") || !slices.EqualFunc(tied.Node.Args, decided.Node.Args, same) {
			return nil, false
		}
		keys = append(keys, key)
		less = tieBreak.Node.Args[1]
	}
	last, ok := f.sortKey(less)
	return append(keys, last), ok
}

// sortKey recognises a comparison of one function of the first elements with the same of the second ones.
// With parameters written as their numbers, "gt(abs(0),abs(1))" and "lt(abs(1),abs(0))" have the descending key abs(0).
func (f scalarRegion) sortKey(less *value) (key sortKey, ok bool) {
	name, _ := less.Producer().(op.Pointwise)
	if name != "lt" && name != "gt" {
		return key, false
	}
	for side, own := range less.Node.Args {
		ofSeconds, other := f.shiftedFormula(own, 1), less.Node.Args[1-side]
		if ofSeconds != "" && f.usesOnlyFirsts(own) && ofSeconds == f.shiftedFormula(other, 0) {
			isSwapped := side == 1
			return sortKey{value: own, descending: (name == "gt") != isSwapped}, true
		}
	}
	return key, false
}

// shiftedFormula adds to the number of every parameter. A shift of 1 turns the first elements into the second ones.
func (f scalarRegion) shiftedFormula(v *value, shift int) string {
	return f.formula(v, func(param int) string { return strconv.Itoa(param + shift) })
}

// usesOnlyFirsts reports whether v depends on nothing but the first element of some pairs.
func (f scalarRegion) usesOnlyFirsts(v *value) bool {
	only := true
	f.formula(v, func(param int) string {
		isCaptured := param >= len(f.Params)-len(f.Captured)
		only = only && param%2 == 0 && !isCaptured
		return ""
	})
	return only
}

// ranks counts the elements that come before each, for any comparator, by comparing every pair.
// The other element of each pair goes along a new last axis.
func (f scalarRegion) ranks(xs []*value, axis int) *value {
	r, shape := f.reader, xs[0].Shape
	pairs := append(slices.Clip(shape), shape[axis])
	last := len(shape)
	var ownFirst, otherFirst []*value
	for _, x := range xs {
		own := r.broadcast(x, pairs, axesOf(x))
		other := r.transpose(own, list.With(list.Range(0, last), axis, last), []int{axis})
		ownFirst = append(ownFirst, own, other)
		otherFirst = append(otherFirst, other, own)
	}
	d := indexType(shape[axis])
	ownIsLess, otherIsLess := f.on(ownFirst)[0], f.on(otherFirst)[0]
	otherIsEarlier := r.lt(r.iota(d, pairs, last), r.iota(d, pairs, axis))
	comesBefore := r.where(r.eq(ownIsLess, otherIsLess), otherIsEarlier, otherIsLess)
	return r.reduce(mesh.Sum, r.cast(comesBefore, d), []int{last})
}
