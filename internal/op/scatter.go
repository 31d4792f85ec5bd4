package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// ScatterAdd sums updates, its first argument, into a table of zeros at indices, its second.
type ScatterAdd struct {
	Indexing
	Shape tensor.Shape
}

func (ScatterAdd) Name() string { return "scatter_add" }
func (o ScatterAdd) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return oneResult(withShape(args[0], o.Shape))
}
func (ScatterAdd) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 1) }

func (o ScatterAdd) Batched(batch graph.Batch) graph.Op {
	return ScatterAdd{o.batched(batch), batch.Shape(o.Shape)}
}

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
	return oneResult(withShape(args[0], o.Shape))
}
func (ScatterReduce) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 1) }

func (o ScatterReduce) Batched(batch graph.Batch) graph.Op {
	return ScatterReduce{o.batched(batch), batch.Shape(o.Shape), o.Combiner}
}

func (o ScatterReduce) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if d := args[0].DType(); d.IsFloat() {
		evalScatter(guard, o, floatArithmetic(o.Combiner, d), results[0], args)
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
		o.runs(guard, o.Shape, args[1], func(pickedAt, tableAt, n int) {
			for at := max(tableAt, start); at < min(tableAt+n, end); at++ {
				total, update := &window[at-start], updates.at(pickedAt+at-tableAt)
				if o.Combiner == mesh.Sum { // It is by far the most common, and faster without the call.
					*total += update
				} else {
					*total = a.combine(*total, update)
				}
			}
		})
		storeAll(guard, out, start, window[:end-start])
	}
}

func (o ScatterReduce) Gradient(n *graph.Node, dy []*value) []*value {
	updates, indices := n.Args[0], n.Args[1]
	at := func(table *value) *value { return apply(Gather{o.Indexing}, table, indices) }
	// countAtIndex counts, for each update, the marked ones that have its index.
	countAtIndex := func(marked *value) *value {
		return at(apply(ScatterAdd{o.Indexing, o.Shape}, cast(marked, tensor.I32), indices))
	}
	if o.Combiner != mesh.Prod { // Ties share the gradient.
		chosen := pointwise("eq", updates, at(n.Results[0]))
		return []*value{where(chosen, div(at(dy[0]), countAtIndex(chosen)), 0)}
	}
	// The gradient of a factor is the product of the others, which is 0 if one of those is.
	zero := pointwise("eq", updates, 0)
	factors := where(zero, 1, updates)
	others := div(at(mul(dy[0], apply(o, factors, indices))), factors)
	return []*value{where(pointwise("eq", countAtIndex(zero), zero), others, 0)}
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
func (ScatterSet) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[2]) }

func (o ScatterSet) Batched(batch graph.Batch) graph.Op { return ScatterSet{o.batched(batch)} }

func (o ScatterSet) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	out, updates, size := tensor.Data[byte](results[0]), tensor.Data[byte](args[0]), args[0].DType().Size()
	strided.CopyAll(guard, results[0], args[2])
	o.runs(guard, args[2].Shape(), args[1], func(pickedAt, tableAt, n int) {
		copy(out[tableAt*size:][:n*size], updates[pickedAt*size:])
	})
	return nil
}

func (o ScatterSet) Gradient(n *graph.Node, dy []*value) []*value {
	updates, indices, b := n.Args[0], n.Args[1], dy[0].Builder()
	dUpdates := apply(Gather(o), dy[0], indices)
	if mayRepeat := updates.Shape[o.Axis] > 1 && !isConsecutive(indices); mayRepeat {
		// Storing each update's own number shows which of those with equal indices is left.
		numbers := indicesAlong(b, updates.Shape, o.Axis)
		winners := apply(o, numbers, indices, full(b, dy[0].Shape, 0, numbers.DType))
		dUpdates = where(pointwise("eq", apply(Gather(o), winners, indices), numbers), dUpdates, 0)
	}
	dTable := apply(o, Zeros(b, updates.Type), indices, dy[0])
	return []*value{dUpdates, nil, dTable}
}

// isConsecutive reports whether a vector is start + {0, 1, 2...}, as the indices of update_slice are.
func isConsecutive(indices *value) bool {
	if name, _ := indices.Producer().(Pointwise); name != "add" || indices.Rank() != 1 {
		return false
	}
	start, steps := indices.Node.Args[0], indices.Node.Args[1]
	return start.Rank() == 0 && graph.Is[Iota](steps.Producer())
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
