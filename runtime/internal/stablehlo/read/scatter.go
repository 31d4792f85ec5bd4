package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// scatter leaves out each window that does not fit as a whole, as XLA does.
func scatter(s step) []*value {
	count := len(s.args) / 2
	s.require(count > 0 && len(s.args)%2 == 1, "it needs inputs, indices, and an update for each input; got %d operands", len(s.args))
	s.sameShapes(s.args[:count])
	s.sameShapes(s.args[count+1:])
	k := s.reducer(s.op.Regions[0], count)
	inputs, updates := k.widen(s.args[:count]), k.widen(s.args[count+1:])
	names := accessNames{"update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"}
	a := s.within("scatter_dimension_numbers").access(names, inputs[0], s.args[count], updates[0].Shape)
	if inputs[0].Shape.Size() == 0 || updates[0].Shape.Size() == 0 {
		return inputs
	}
	restore := func(table *value) *value {
		return s.transpose(s.reshape(table, list.Pick(inputs[0].Shape, a.order)), list.Invert(a.order))
	}
	c, known := k.combiner()
	if k.String() == "sub(0,1)" {
		c, known, updates[0] = mesh.Sum, true, s.each("neg", updates[0])
	}
	if !known {
		tables := list.Map(inputs, func(x *value) *value { return s.tableOf(x, a) })
		return list.Map(k.scatterInTurn(a, tables, updates), restore)
	}
	d := updates[0].DType
	terms := s.where(s.broadcast(a.fits, updates[0].Shape, a.batch), updates[0], s.constant(op.Identity(c, d)))
	var totals *value
	if c == mesh.Sum {
		totals = restore(s.apply(op.ScatterAdd{Indexing: a.Indexing, Shape: a.table}, terms, a.indices))
	} else {
		totals = restore(s.apply(op.ScatterReduce{Indexing: a.Indexing, Shape: a.table, Combiner: c}, terms, a.indices))
	}
	if holds(inputs[0], op.Identity(c, d)) {
		return []*value{totals}
	}
	return []*value{s.each(op.Combining(c), inputs[0], totals)}
}

// scatterInTurn lines up the updates along one axis, since their order matters. A kernel that does
// more than store them takes one turn of a loop for each.
func (k kernel) scatterInTurn(a access, tables, updates []*value) []*value {
	r, picked := k.reader, updates[0].Shape
	turns := slices.Concat(list.Without(a.batch, a.TableAxes), list.Without(a.IndexAxes, a.batch))
	length := list.Pick(picked, turns).Size()
	order := slices.Concat(a.TableAxes[:a.Axis], turns, a.TableAxes[a.Axis+1:])
	shape := list.With(a.table, a.Axis, length)
	updates = list.Map(updates, func(x *value) *value { return r.reshape(r.transpose(x, order), shape) })

	at := op.Indexing{Axis: a.Axis, TableAxes: list.With(axesOf(tables[0]), a.Axis, -1)}
	at.IndexAxes = list.Filter(axesOf(tables[0]), func(axis int) bool { return axis == a.Axis || slices.Contains(a.IndexAxes, a.TableAxes[axis]) })
	indices := r.where(r.broadcast(a.fits, a.indices.Shape, a.among(a.batch)), a.indices, -1)
	indices = r.reshape(r.transpose(indices, list.Without(a.among(order), []int{-1})), list.Pick(shape, at.IndexAxes))
	store := func(tables, updates []*value, indices *value) []*value {
		return list.Map(list.Range(0, len(tables)), func(i int) *value { return r.apply(op.ScatterSet{Indexing: at}, updates[i], indices, tables[i]) })
	}
	if slices.Equal(k.Results, k.Params[len(tables):2*len(tables)]) {
		return store(tables, updates, indices)
	}
	// byTurn puts the turns first, and leaves an axis of size 1 in their place.
	byTurn := func(x *value, axis int) *value {
		return r.reshape(r.transpose(x, []int{axis}, list.Without(axesOf(x), []int{axis})), []int{length}, list.With(x.Shape, axis, 1))
	}
	xs := list.Map(updates, func(x *value) *value { return byTurn(x, a.Axis) })
	xs = append(xs, byTurn(indices, slices.Index(at.IndexAxes, a.Axis)))
	return op.Sweep(r.Builder, tables, xs, length, false, func(tables, x []*value) []*value {
		index := x[len(tables)]
		old := list.Map(tables, func(table *value) *value { return r.apply(op.Gather{Indexing: at}, table, r.each("maximum", index, 0)) })
		return store(tables, k.on(old, x[:len(tables)]), index)
	})
}
