package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// Dot is StableHLO's general product of two tensors of one dtype. The result has the batch axes,
// then the free axes of the first argument, then those of the second. It accumulates in at least
// F32.
type Dot struct {
	Batch, Contract [2][]int
	DType           tensor.DType
	Rounding
}

func (Dot) Name() string { return "dot" }

// Free returns the axes of argument side that are neither batched nor contracted.
func (o Dot) Free(side, rank int) []int {
	return list.Without(list.Range(0, rank), slices.Concat(o.Batch[side], o.Contract[side]))
}

func (o Dot) Infer(args []tensor.Type) ([]tensor.Type, error) {
	x, y := args[0].Shape, args[1].Shape
	agree := func(axes [2][]int) bool { return slices.Equal(list.Pick(x, axes[0]), list.Pick(y, axes[1])) }
	if args[0].DType != args[1].DType || !agree(o.Batch) || !agree(o.Contract) {
		return nil, fmt.Errorf("cannot multiply %v by %v", args[0], args[1])
	}
	batch := list.Pick(x, o.Batch[0])
	rows, columns := list.Pick(x, o.Free(0, len(x))), list.Pick(y, o.Free(1, len(y)))
	shape := slices.Concat(batch, rows, columns)
	return oneResult(tensor.Type{DType: o.DType, Shape: shape})
}

func (o Dot) Batched(batch graph.Batch) graph.Op {
	for side := range 2 {
		o.Batch[side] = batch.Before(o.Batch[side])
		o.Contract[side] = batch.Axes(o.Contract[side])
	}
	return o
}

// BatchNode makes the batch axes more rows or columns where one side is the same for all examples, as weights are.
func (o Dot) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	side := slices.IndexFunc([]int{0, 1}, func(side int) bool { return isShared(n, args, 1-side) })
	if side < 0 {
		return nil
	}
	first := len(o.Batch[0]) // where the batch axes are in the product
	if side == 1 {
		first += len(o.Free(0, args[0].Rank()))
	}
	o.Batch[side], o.Contract[side] = batch.Axes(o.Batch[side]), batch.Axes(o.Contract[side])
	product, batchAxes := apply(o, args...), list.Range(first, first+len(batch))
	return []*value{transpose(product, slices.Concat(batchAxes, list.Without(allAxes(product), batchAxes)))}
}

func (o Dot) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if args[0].DType().IsFloat() {
		evalDot[float64](guard, o, results[0], args)
	} else {
		evalDot[int64](guard, o, results[0], args)
	}
	return nil
}

func evalDot[T tensor.Wide](guard *limit.Guard, o Dot, out *tensor.Tensor, args []*tensor.Tensor) {
	x, m := contractedRows[T](guard, o, 0, args[0])
	y, n := contractedRows[T](guard, o, 1, args[1])
	count, k := out.Shape().Size(), list.Pick(args[0].Shape(), o.Contract[0]).Size()
	products := newChunk[T](count)
	for start, length := range guard.Chunks(count) {
		for at := start; at < start+length; at++ {
			guard.Work(k)
			left, right := x[at/n*k:][:k], y[(at/(m*n)*n+at%n)*k:][:k]
			var sum T
			for i, v := range left {
				sum += v * right[i]
			}
			products[at-start] = sum
		}
		tensor.Store(out, start, 1, products[:length])
	}
}

// contractedRows returns an argument as a batch of matrices whose rows are as long as the contraction, and the number
// of rows in each.
func contractedRows[T tensor.Wide](guard *limit.Guard, o Dot, side int, x *tensor.Tensor) (values []T, rows int) {
	shape := x.Shape()
	free := o.Free(side, len(shape))
	perm := slices.Concat(o.Batch[side], free, o.Contract[side])
	values = limit.Make[T](guard, shape.Size())
	view := strided.RowMajor(shape).Permute(perm)
	eachChunk(guard, list.Pick(shape, perm), view, func(done, length, start, step int) {
		tensor.Load(values[done:done+length], x, start, step)
	})
	return values, list.Pick(shape, free).Size()
}

// Gradient reads the op's own rule as an einsum, and swaps the result with each argument:
// "mk,kn->mn" gives "mn,kn->mk" and "mk,mn->kn".
func (o Dot) Gradient(n *graph.Node, dy []*value) []*value {
	r, d := o.Rule(graph.Types(n.Args)), gradientDType(n)
	x := term{cast(n.Args[0], d), r.Args[0]}
	y := term{cast(n.Args[1], d), r.Args[1]}
	dz := term{cast(dy[0], d), r.Results[0]}
	return []*value{
		contract(dz, y, x.labels, d, o.Rounding).arranged(x.labels),
		contract(x, dz, y.labels, d, o.ofWeightGradient()).arranged(y.labels),
	}
}

// gradientDType is the dtype in which a product's gradient is computed. That of an f32 result may not fit in f16.
func gradientDType(product *graph.Node) tensor.DType {
	d := product.Args[0].DType
	if product.Results[0].DType != d {
		return rangeSafeDType(d)
	}
	return d
}

func (o Dot) Rule(args []tensor.Type) graph.Rule {
	var r graph.Rule
	batch := r.Add(len(o.Batch[0]), graph.Factor{Kind: graph.Free})
	contracted := r.Add(len(o.Contract[0]), graph.Factor{Kind: graph.Reduced})
	result := slices.Clone(batch)
	for side, arg := range args {
		axes := o.Free(side, arg.Rank())
		free := r.Add(len(axes), graph.Factor{Kind: graph.Free})
		order := list.Invert(slices.Concat(o.Batch[side], o.Contract[side], axes))
		r.Args = append(r.Args, list.Pick(slices.Concat(batch, contracted, free), order))
		result = append(result, free...)
	}
	r.Results = [][]int{result}
	return r
}

func (o Dot) Cost(args, _ []tensor.Type) sim.Cost {
	x, y := args[0].Shape, args[1].Shape
	product := sim.Product{
		Batch: list.Pick(x, o.Batch[0]).Size(), Rows: list.Pick(x, o.Free(0, len(x))).Size(),
		Depth: list.Pick(x, o.Contract[0]).Size(), Columns: list.Pick(y, o.Free(1, len(y))).Size(),
	}
	return o.applyTo(product.Cost())
}
