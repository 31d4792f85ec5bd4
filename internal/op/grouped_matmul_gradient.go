package op

import (
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func (o GroupedMatmul) Gradient(n *graph.Node, dy []*value) []*value {
	d, groups := gradientDType(n), n.Args[2]
	x, w, dz := cast(n.Args[0], d), cast(n.Args[1], d), cast(dy[0], d)
	outer := GroupedOuter{o.Grouping, w.Shape[0], partialSumDType(d), o.ofWeightGradient()}
	left, right := x, dz
	if o.Transposed {
		left, right = dz, x
	}
	dx := o.rowGradient(x, dz, w, groups, !o.Transposed, o.Rounding)
	return []*value{dx, cast(apply(outer, left, right, groups), d)}
}

// rowGradient returns the gradient of x, which is other rows times their matrices, summed where x shares a row.
func (g Grouping) rowGradient(x, rows, matrices, groups *value, transposed bool, rounding Rounding) *value {
	product := GroupedMatmul{g, transposed, partialSumDType(x.DType), rounding}
	return sumLike(apply(product, rows, matrices, groups), x)
}

// GroupedOuter maps two sets of rows and their groups to a stack of matrices. Each is the sum of the outer products
// of the pairs of rows in its group, which makes it the gradient of the stack of a [GroupedMatmul].
type GroupedOuter struct {
	Grouping
	// Matrices is the height of this block of the stack.
	Matrices int
	DType    tensor.DType
	Rounding
}

func (GroupedOuter) Name() string { return "grouped_outer" }

func (o GroupedOuter) Infer(args []tensor.Type) ([]tensor.Type, error) {
	width := args[2].Rank()
	shape := tensor.Shape{o.Matrices, args[0].Shape[width], args[1].Shape[width]}
	return oneResult(tensor.Type{DType: o.DType, Shape: shape})
}

func (o GroupedOuter) Gradient(n *graph.Node, dy []*value) []*value {
	d, groups := gradientDType(n), n.Args[2]
	left, right, dz := cast(n.Args[0], d), cast(n.Args[1], d), cast(dy[0], d)
	return []*value{
		o.rowGradient(left, right, dz, groups, true, o.Rounding),
		o.rowGradient(right, left, dz, groups, false, o.Rounding),
	}
}

func (o GroupedOuter) Rule(args []tensor.Type) graph.Rule {
	groups := args[2]
	r, ofRows := o.factors(groups, graph.Reduced)
	stack := r.Add(3, graph.Factor{Kind: graph.Free})
	r.Args = [][]int{ofRows(args[0], stack[1]), ofRows(args[1], stack[2]), list.Range(0, groups.Rank())}
	r.Results = [][]int{stack}
	return r
}

func (o GroupedOuter) Local(_, results []mesh.Box) graph.Op {
	o.Matrices, o.Start = results[0].Shape[0], o.Start+results[0].Start[0]
	return o
}

func (o GroupedOuter) Cost(args, results []tensor.Type) sim.Cost {
	stack := results[0].Shape
	rows, used, rowsEach := o.load(args[2], o.Matrices)
	return o.applyTo(sim.Cost{
		Class:   sim.Matrix,
		Flops:   2 * rows * float64(stack[1:].Size()),
		Product: sim.Product{Batch: used, Rows: stack[1], Depth: rowsEach, Columns: stack[2]},
	})
}

// Batch gives each example its own groups, and so its own part of one stack.
func (o GroupedOuter) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	batched := func(i int) *value { return WithBatchAxes(args[i], batch, n.Args[i].Shape) }
	all, groups := o.perExample(batch, batched(2))
	stack := apply(GroupedOuter{all, all.Count, o.DType, o.Rounding}, batched(0), batched(1), groups)
	return []*value{reshape(stack, batch.Shape(n.Results[0].Shape))}
}
