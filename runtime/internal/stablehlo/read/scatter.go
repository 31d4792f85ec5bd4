package read

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// scatter leaves out each window that does not fit as a whole, as XLA does.
func scatter(s statement) []*value {
	s.ignore("indices_are_sorted", "unique_indices") // We rely on neither promise.
	count := len(s.args) / 2
	s.require(count > 0 && len(s.args)%2 == 1,
		"it needs inputs, indices, and an update for each input; got %d operands", len(s.args))
	inputs, starts, updates := s.args[:count], s.args[count], s.args[count+1:]
	s.requireOneShape(inputs)
	s.requireOneShape(updates)
	f := s.reducer(s.op.Regions[0], count)
	inputs, updates = f.promote(inputs), f.promote(updates)
	numbers := s.within("scatter_dimension_numbers")
	flat := s.flatten(numbers.windows(mlir.ScatterNames, inputs[0], starts, updates[0].Shape))
	if inputs[0].Shape.Size() == 0 || updates[0].Shape.Size() == 0 {
		return inputs
	}
	if c, ok := f.combiner(); ok {
		return []*value{s.scatterReduce(c, flat, inputs[0], updates[0])}
	}
	if f.String() == "sub(0,1)" {
		return []*value{s.scatterReduce(mesh.Sum, flat, inputs[0], s.neg(updates[0]))}
	}
	tables := list.Map(inputs, func(x *value) *value { return s.tableOf(x, flat) })
	tables = f.scatterInOrder(flat, tables, updates)
	return list.Map(tables, func(table *value) *value { return s.operandOf(table, flat, inputs[0].Shape) })
}

// operandOf is the inverse of [reader.tableOf].
func (r *reader) operandOf(table *value, flat flatIndexing, shape tensor.Shape) *value {
	return r.transpose(r.reshape(table, list.Pick(shape, flat.order)), list.Invert(flat.order))
}

func (r *reader) scatterReduce(c mesh.Combiner, flat flatIndexing, input, updates *value) *value {
	identity := op.Identity(c, updates.DType)
	terms := r.where(r.broadcast(flat.fits, updates.Shape, flat.batch), updates, r.constant(identity))
	var o graph.Op = op.ScatterReduce{Indexing: flat.Indexing, Shape: flat.table, Combiner: c}
	if c == mesh.Sum {
		o = op.ScatterAdd{Indexing: flat.Indexing, Shape: flat.table}
	}
	totals := r.operandOf(r.apply(o, terms, flat.indices), flat, input.Shape)
	if isSplatOf(input, identity) {
		return totals
	}
	return r.pointwise(op.Combining(c), input, totals)
}

// scatterInOrder is for a region in which the order of the updates matters. It lines them up along the indexed axis.
// A region that does more than store them then takes one iteration of a loop for each.
func (f scalarRegion) scatterInOrder(flat flatIndexing, tables, updates []*value) []*value {
	r, axis := f.reader, flat.Axis
	// The axes of the updates that the table lacks become one: first those that tell windows apart, then their own.
	merged := slices.Concat(list.Without(flat.batch, flat.TableAxes), list.Without(flat.IndexAxes, flat.batch))
	count := list.Pick(updates[0].Shape, merged).Size()
	order := slices.Concat(flat.TableAxes[:axis], merged, flat.TableAxes[axis+1:])
	shape := list.With(flat.table, axis, count)
	updates = list.Map(updates, func(x *value) *value { return r.reshape(r.transpose(x, order), shape) })

	isInIndices := func(other int) bool {
		return other == axis || slices.Contains(flat.IndexAxes, flat.TableAxes[other])
	}
	indexing := indexingAlong(tables[0], axis, list.Filter(axesOf(tables[0]), isInIndices)...)
	fits := r.broadcast(flat.fits, flat.indices.Shape, flat.inIndices(flat.batch))
	indices := r.where(fits, flat.indices, -1) // Nothing is stored at -1.
	indices = r.transpose(indices, list.Without(flat.inIndices(order), []int{-1}))
	indices = r.reshape(indices, list.Pick(shape, indexing.IndexAxes))

	store := func(tables, updates []*value, indices *value) (stored []*value) {
		for i, table := range tables {
			stored = append(stored, r.apply(op.ScatterSet{Indexing: indexing}, updates[i], indices, table))
		}
		return stored
	}
	onlyStores := slices.Equal(f.Results, f.Params[len(tables):2*len(tables)])
	if onlyStores {
		return store(tables, updates, indices)
	}
	// forScan puts an axis first, and leaves one of size 1 in its place.
	forScan := func(x *value, axis int) *value {
		return r.reshape(r.moveAxis(x, axis, 0), []int{count}, list.With(x.Shape, axis, 1))
	}
	xs := list.Map(updates, func(x *value) *value { return forScan(x, axis) })
	xs = append(xs, forScan(indices, slices.Index(indexing.IndexAxes, axis)))
	return op.AddScan(r.Builder, tables, xs, count, false, func(tables, x []*value) []*value {
		update, index := x[:len(tables)], x[len(tables)]
		inRange := r.pointwise("maximum", index, 0)
		old := list.Map(tables, func(t *value) *value { return r.apply(op.Gather{Indexing: indexing}, t, inRange) })
		return store(tables, f.on(old, update), index)
	})
}
