package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Indexing relates a table, indices into one of its axes, and the elements that they pick.
// TableAxes and IndexAxes say which axis of the picked elements each of their axes is. An axis in
// both is one of StableHLO's batching dimensions.
//
// An embedding of [batch, seq] ids in a [vocab, width] table picks [batch, seq, width]. Its Axis is 0, its TableAxes
// are {-1, 2}, and its IndexAxes are {0, 1}.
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

// pickedRank is the number of axes of the picked elements.
func (x Indexing) pickedRank() int { return slices.Max(slices.Concat(x.TableAxes, x.IndexAxes)) + 1 }

// picked is the shape of the picked elements.
func (x Indexing) picked(table, indices tensor.Shape) tensor.Shape {
	shape := make(tensor.Shape, x.pickedRank())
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

// batched gives the table, the indices and the picked elements the same batch axes.
func (x Indexing) batched(batch graph.Batch) Indexing {
	x.Axis = batch.Axis(x.Axis)
	x.TableAxes = list.With(batch.Before(x.TableAxes), x.Axis, -1)
	x.IndexAxes = batch.Before(x.IndexAxes)
	return x
}

// The views of a walk over the picked elements.
const inPicked, inTable, inIndices = 0, 1, 2

// walk returns the fewest axes that cover the picked elements, of which there are some. Its view of the table
// leaves out the indexed axis.
func (x Indexing) walk(table, indices tensor.Shape) (sizes []int, views []strided.View, oneIndexPicksARow bool) {
	shape := x.picked(table, indices)
	sizes, views = strided.Coalesce(shape,
		strided.RowMajor(shape),
		strided.RowMajor(table).Spread(x.TableAxes, len(shape)),
		strided.RowMajor(indices).Spread(x.IndexAxes, len(shape)))
	last := len(sizes) - 1
	return sizes, views, views[inTable].Strides[last] == 1 && views[inIndices].Strides[last] == 0
}

// runs visits, in order, each run of n picked elements that is also a run of the table.
func (x Indexing) runs(
	guard *limit.Guard, table tensor.Shape, indices *tensor.Tensor, visit func(pickedAt, tableAt, n int),
) {
	if x.picked(table, indices.Shape()).Size() == 0 {
		return
	}
	walk, views, oneIndexPicksARow := x.walk(table, indices.Shape())
	last, indexAt := len(walk)-1, integersOf(indices)
	run, runsInRow := 1, walk[last]
	if oneIndexPicksARow {
		run, runsInRow = walk[last], 1
	}
	tableStep, indexStep := views[inTable].Strides[last], views[inIndices].Strides[last]
	axisStride := table[x.Axis+1:].Size()
	strided.Each(walk[:last], views, func(at []int) {
		for j := range runsInRow {
			guard.Work(1)
			i := indexAt(at[inIndices]+j*indexStep) - x.Start
			if i < 0 || i >= table[x.Axis] {
				continue
			}
			pickedAt, tableAt := at[inPicked]+j, at[inTable]+j*tableStep+i*axisStride
			for start, length := range guard.Chunks(run) {
				visit(pickedAt+start, tableAt+start, length)
			}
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
	picked = r.Add(x.pickedRank(), graph.Factor{Kind: graph.Free})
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
	return oneResult(withShape(args[0], o.picked(args[0].Shape, args[1].Shape)))
}

func (o Gather) Batched(batch graph.Batch) graph.Op { return Gather{o.batched(batch)} }

// BatchNode looks up all examples' indices in a table that they share.
func (o Gather) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	if !isShared(n, args, 0) {
		return nil
	}
	o.TableAxes = list.With(batch.Axes(o.TableAxes), o.Axis, -1)
	o.IndexAxes = batch.Before(o.IndexAxes)
	return []*value{apply(o, args...)}
}

func (o Gather) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	out, table, size := tensor.Data[byte](results[0]), tensor.Data[byte](args[0]), args[0].DType().Size()
	strided.Clear(guard, results[0])
	o.runs(guard, args[0].Shape(), args[1], func(pickedAt, tableAt, n int) {
		copy(out[pickedAt*size:][:n*size], table[tableAt*size:])
	})
	return nil
}

func (Gather) takesWideGradient() {}

func (o Gather) Gradient(n *graph.Node, dy []*value) []*value {
	terms := cast(dy[0], partialSumDType(dy[0].DType))
	return []*value{apply(ScatterAdd{o.Indexing, n.Args[0].Shape}, terms, n.Args[1])}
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
