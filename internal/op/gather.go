package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Indexing relates a table, indices into one of its axes, and the elements that they pick.
// TableAxes and IndexAxes say which axis of the picked elements each of their axes is. An axis in
// both is one of StableHLO's batching dimensions.
type Indexing struct {
	// Axis is the indexed axis of the table, for which TableAxes holds -1.
	Axis                 int
	TableAxes, IndexAxes []int
	// Start is the index at which this block of the table begins. Indices outside the block pick
	// zeros, and store nothing.
	Start int
}

// slicesAt picks whole slices, as take does.
func slicesAt(tableRank, indexRank, axis int) Indexing {
	end := axis + indexRank
	table := slices.Concat(list.Range(0, axis), []int{-1}, list.Range(end, end+tableRank-axis-1))
	return Indexing{Axis: axis, TableAxes: table, IndexAxes: list.Range(axis, end)}
}

// along picks from each line at that line's own indices, as take_along does.
func along(rank, axis int) Indexing {
	return Indexing{Axis: axis, TableAxes: list.With(list.Range(0, rank), axis, -1), IndexAxes: list.Range(0, rank)}
}

func (x Indexing) picked(table, indices tensor.Shape) tensor.Shape {
	shape := make(tensor.Shape, slices.Max(slices.Concat(x.TableAxes, x.IndexAxes))+1)
	for i, axis := range x.TableAxes {
		if axis >= 0 {
			shape[axis] = table[i]
		}
	}
	for i, axis := range x.IndexAxes {
		shape[axis] = indices[i]
	}
	return shape
}

// Runs visits, in order, each run of n picked elements that is also a run of the table.
func (x Indexing) Runs(
	guard *limit.Guard, table tensor.Shape, indices *tensor.Tensor, visit func(pickedAt, tableAt, n int),
) {
	shape, tableView := x.picked(table, indices.Shape()), strided.RowMajor(table)
	if shape.Size() == 0 {
		return
	}
	walk, views := strided.Coalesce(shape, strided.RowMajor(shape),
		tableView.Spread(x.TableAxes, len(shape)), strided.RowMajor(indices.Shape()).Spread(x.IndexAxes, len(shape)))
	run, indexAt := 1, integersOf(indices)
	if last := len(walk) - 1; views[1].Strides[last] == 1 && views[2].Strides[last] == 0 {
		run, walk = walk[last], walk[:last]
	}
	strided.Each(walk, views, func(at []int) {
		guard.Work(1)
		i := indexAt(at[2]) - x.Start
		if i < 0 || i >= table[x.Axis] {
			return
		}
		for start, length := range guard.Chunks(run) {
			visit(at[0]+start, at[1]+i*tableView.Strides[x.Axis]+start, length)
		}
	})
}

// integersOf returns a function that reads any one element of an integer tensor.
func integersOf(x *tensor.Tensor) func(position int) int {
	if x.DType() == tensor.I32 { // Nearly all indices are, and this is several times as fast.
		values := tensor.Data[int32](x)
		return func(position int) int { return int(values[position]) }
	}
	return func(position int) int {
		var value [1]int64
		tensor.Load(value[:], x, position, 1)
		return int(value[0])
	}
}

// factors returns a rule with the given kinds of factor for the indexed axis and for the axes
// that only the indices have, and the factors of the table and of the picked elements.
func (x Indexing) factors(indexed, indexOnly graph.FactorKind) (r graph.Rule, table, picked []int) {
	picked = r.Add(slices.Max(slices.Concat(x.TableAxes, x.IndexAxes))+1, graph.Factor{})
	for _, axis := range list.Without(x.IndexAxes, x.TableAxes) {
		r.Factors[axis].Kind = indexOnly
	}
	return r, list.With(x.TableAxes, x.Axis, r.Add(1, graph.Factor{Kind: indexed})[0]), picked
}

// Gather picks from a table, its first argument, at indices that are in range.
type Gather struct{ Indexing }

func (Gather) Name() string { return "gather" }
func (Gather) LooksUp()     {}

func (o Gather) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return one(shaped(args[0], o.picked(args[0].Shape, args[1].Shape)))
}

func (o Gather) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	out, table, size := tensor.Data[byte](results[0]), tensor.Data[byte](args[0]), args[0].DType().Size()
	strided.Clear(guard, results[0])
	o.Runs(guard, args[0].Shape(), args[1], func(pickedAt, tableAt, n int) {
		copy(out[pickedAt*size:][:n*size], table[tableAt*size:])
	})
	return nil
}

func (Gather) takesWideGradient() {}

func (o Gather) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{apply(ScatterAdd{o.Indexing, n.Args[0].Shape}, dy[0], n.Args[1])}
}

// Rule lets the table be split along the indexed axis: each device picks what it has.
func (o Gather) Rule([]tensor.Type) graph.Rule {
	r, table, picked := o.factors(graph.Reduced, graph.Free)
	r.Args, r.Results = [][]int{table, o.IndexAxes}, [][]int{picked}
	return r
}

func (o Gather) Local(args, _ []mesh.Box) graph.Op {
	o.Start += args[0].Start[o.Axis]
	return o
}

// ScatterAdd sums updates, its first argument, into a table of zeros at indices, its second.
type ScatterAdd struct {
	Indexing
	Shape tensor.Shape
}

func (ScatterAdd) Name() string { return "scatter_add" }
func (o ScatterAdd) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return one(shaped(args[0], o.Shape))
}
func (ScatterAdd) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 1) }

func (o ScatterAdd) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return ScatterReduce{o.Indexing, o.Shape, mesh.Sum}.Eval(guard, results, args)
}

func (o ScatterAdd) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{apply(Gather{o.Indexing}, dy[0], n.Args[1])}
}

func (o ScatterAdd) Rule([]tensor.Type) graph.Rule {
	r, table, picked := o.factors(graph.Free, graph.Reduced)
	r.Args, r.Results = [][]int{picked, o.IndexAxes}, [][]int{table}
	return r
}

func (o ScatterAdd) Local(_, results []mesh.Box) graph.Op {
	o.Shape, o.Start = results[0].Shape, o.Start+results[0].Start[o.Axis]
	return o
}

// ScatterReduce is [ScatterAdd] for any other combiner. The table starts as the combiner's identity.
type ScatterReduce struct {
	Indexing
	Shape    tensor.Shape
	Combiner mesh.Combiner
}

func (o ScatterReduce) Name() string { return "scatter_" + o.Combiner.String() }
func (o ScatterReduce) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return one(shaped(args[0], o.Shape))
}
func (ScatterReduce) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 1) }

func (o ScatterReduce) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if d := args[0].DType(); d.IsFloat() {
		evalScatter(guard, o, floatArithmetic(o.Combiner), results[0], args)
	} else {
		evalScatter(guard, o, intArithmetic(o.Combiner, d), results[0], args)
	}
	return nil
}

// evalScatter widens one window of the table at a time, and walks all the updates for each. A window is no smaller
// than the updates, so that the walks together cost no more than the table.
func evalScatter[T tensor.Wide](
	guard *limit.Guard, o ScatterReduce, a arithmetic[T], out *tensor.Tensor, args []*tensor.Tensor,
) {
	const shortestWindow = 1 << 16
	updates, size := newReader[T](guard, args[0]), o.Shape.Size()
	window := limit.Make[T](guard, min(size, max(args[0].Shape().Size(), shortestWindow)))
	for start := 0; start < size; start += len(window) {
		end := min(start+len(window), size)
		fillAll(guard, window, a.identity)
		o.Runs(guard, o.Shape, args[1], func(pickedAt, tableAt, n int) {
			for at := max(tableAt, start); at < min(tableAt+n, end); at++ {
				window[at-start] = a.combine(window[at-start], updates.at(pickedAt+at-tableAt))
			}
		})
		storeAll(guard, out, start, window[:end-start])
	}
}

func (o ScatterReduce) Gradient(n *graph.Node, dy []*value) []*value {
	updates, indices := n.Args[0], n.Args[1]
	at := func(table *value) *value { return apply(Gather{o.Indexing}, table, indices) }
	// fellows counts, for each update, the marked ones at its index.
	fellows := func(marked *value) *value {
		return at(apply(ScatterAdd{o.Indexing, o.Shape}, cast(marked, tensor.I32), indices))
	}
	if o.Combiner != mesh.Prod { // Ties share the gradient.
		chosen := pointwise("eq", updates, at(n.Results[0]))
		return []*value{where(chosen, div(at(dy[0]), fellows(chosen)), 0)}
	}
	zero := pointwise("eq", updates, 0)
	factors := where(zero, 1, updates)
	others := div(at(mul(dy[0], apply(o, factors, indices))), factors)
	return []*value{where(pointwise("eq", fellows(zero), zero), others, 0)}
}

func (o ScatterReduce) Rule(args []tensor.Type) graph.Rule {
	r := ScatterAdd{o.Indexing, o.Shape}.Rule(args)
	for _, axis := range list.Without(o.IndexAxes, o.TableAxes) {
		r.Factors[axis].Combiner = o.Combiner
	}
	return r
}

func (o ScatterReduce) Local(_, results []mesh.Box) graph.Op {
	o.Shape, o.Start = results[0].Shape, o.Start+results[0].Start[o.Axis]
	return o
}

// ScatterSet stores updates at indices in a table, its third argument. The indices have one axis
// of their own, along which the last of equal indices wins.
type ScatterSet struct{ Indexing }

func (ScatterSet) Name() string                                    { return "scatter_set" }
func (ScatterSet) Infer(args []tensor.Type) ([]tensor.Type, error) { return one(args[2]) }

func (o ScatterSet) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	out, updates, size := tensor.Data[byte](results[0]), tensor.Data[byte](args[0]), args[0].DType().Size()
	strided.CopyAll(guard, results[0], args[2])
	o.Runs(guard, args[2].Shape(), args[1], func(pickedAt, tableAt, n int) {
		copy(out[tableAt*size:][:n*size], updates[pickedAt*size:])
	})
	return nil
}

func (o ScatterSet) Gradient(n *graph.Node, dy []*value) []*value {
	updates, indices, b := n.Args[0], n.Args[1], dy[0].Builder()
	turns := positions(b, updates.Shape, o.Axis)
	winners := apply(o, turns, indices, full(b, dy[0].Shape, 0, turns.DType))
	won := pointwise("eq", apply(Gather(o), winners, indices), turns)
	return []*value{where(won, apply(Gather(o), dy[0], indices), 0), nil, apply(o, Zeros(b, updates.Type), indices, dy[0])}
}

func (o ScatterSet) Rule([]tensor.Type) graph.Rule {
	r, table, picked := o.factors(graph.Free, graph.Free)
	picked[o.Axis] = graph.Whole
	r.Args, r.Results = [][]int{picked, list.Pick(picked, o.IndexAxes), table}, [][]int{table}
	return r
}

func (o ScatterSet) Local(_, results []mesh.Box) graph.Op {
	o.Start += results[0].Start[o.Axis]
	return o
}

// checkIndex fails on an index that is out of range, and makes the others count from 0.
type checkIndex struct {
	Size    int
	FromEnd bool
}

func (checkIndex) Name() string                                { return "check_index" }
func (checkIndex) Rule(args []tensor.Type) graph.Rule          { return elementwiseRule(0, args) }
func (checkIndex) Cost(_, results []tensor.Type) hardware.Cost { return elementwiseCost(results) }

func (o checkIndex) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return elementwiseType(indexDType(o.Size), args)
}

func (o checkIndex) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return mapChunks(guard, results[0], args[0], func(indices []int64) (err error) {
		for i, index := range indices {
			if indices[i], err = o.resolve(index, args[0].DType()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (o checkIndex) resolve(index int64, d tensor.DType) (int64, error) {
	size := int64(o.Size)
	switch {
	case index >= 0 && index < size:
		return index, nil
	case d.IsUnsigned():
		return 0, fmt.Errorf("index %d is out of range for an axis of size %d", uint64(index), size)
	case index < 0 && index >= -size && o.FromEnd:
		return index + size, nil
	default:
		return 0, fmt.Errorf("index %d is out of range for an axis of size %d", index, size)
	}
}

func (o checkIndex) Expansion([]tensor.Type) graph.Composite { return formula(o.unchecked) }

// unchecked leaves an index that is out of range to the op that uses it, since StableHLO has no errors.
func (o checkIndex) unchecked(indices *value) *value {
	d := indexDType(o.Size)
	if indices.DType.Size() < d.Size() {
		indices = cast(indices, d)
	}
	if o.FromEnd && !indices.DType.IsUnsigned() {
		indices = where(pointwise("lt", indices, 0), add(indices, o.Size), indices)
	}
	if indices.DType != d { // So that a narrower dtype does not wrap it into range.
		indices = pointwise("minimum", indices, o.Size)
		if !indices.DType.IsUnsigned() {
			indices = pointwise("maximum", indices, -1)
		}
	}
	return cast(indices, d)
}
