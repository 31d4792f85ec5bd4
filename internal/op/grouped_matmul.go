package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func groupedProducts() []Def {
	return []Def{{
		Name:      "grouped_matmul",
		Signature: "x, w, groups, {transposed, precision}",
		build:     groupedMatmul,
		Doc: "Each row of x times the matrix of its group, as when tokens visit their experts. groups is [..., k]; " +
			"x is [..., k, in] or [..., 1, in]; w is [count, in, out], or [count, out, in] if transposed. " +
			"The result is [..., k, out]. precision is as for matmul.",
		Samples: samples{
			{floats(5, 1, 4), floats(4, 4, 3), ints(0, 4, 5, 2)},
			{floats(2, 3, 2, 4), floats(3, 5, 4), ints(0, 3, 2, 3, 2), options{"transposed": true}},
			{floats(2, 3), floats(6, 3, 2), ints(0, 6, 2)},
			{floats(0, 2, 3), floats(2, 3, 2), ints(0, 2, 0, 2)},
		},
	}}
}

func groupedMatmul(c *call) *value {
	args := promoted(c.float("x"), c.float("w"))
	x, w, transposed := args[0], args[1], c.flag("transposed")
	if w.Rank() != 3 || w.Shape[0] == 0 {
		c.wrong("w", "one or more matrices, [count, in, out]", w)
	}
	groups := c.indices("groups", w.Shape[0], false)
	last := lastAxis(groups)
	if last < 0 {
		c.wrong("groups", "[..., k]", groups)
	}
	o := GroupedMatmul{Grouping{Count: w.Shape[0]}, transposed, partialSumDType(x.DType), c.rounding()}
	in, _ := o.matrixAxes()
	rowEach := append(slices.Clone(groups.Shape), w.Shape[in])
	rowShared := list.With(rowEach, last, 1)
	if !slices.Equal(x.Shape, rowEach) && !slices.Equal(x.Shape, rowShared) {
		c.Fail("with w %v and groups %v, x must be %v or %v, got %v", w.Type, groups.Shape, rowEach, rowShared, x.Type)
	}
	return cast(apply(o, x, w, groups), x.DType)
}

// Grouping relates rows to a stack of matrices. Its ops take the group of each row, [..., k], as their last argument.
// The rows themselves are [..., k, width], or [..., 1, width] if all k are the same.
type Grouping struct {
	// Count is the number of groups, on all devices together.
	Count int
	// Start is the group at which this block of the stack begins. A row of a group outside the block counts as zeros.
	Start int
}

// factors returns a rule with a factor of some kind for each axis of groups, and a function that lists the factors of
// some rows, given that of their width.
func (Grouping) factors(groups tensor.Type, kind graph.FactorKind) (graph.Rule, func(tensor.Type, int) []int) {
	var r graph.Rule
	axes, last := r.Add(groups.Rank(), graph.Factor{Kind: kind}), groups.Rank()-1
	return r, func(rows tensor.Type, width int) []int {
		factors := append(slices.Clone(axes), width)
		if rows.Shape[last] != groups.Shape[last] {
			factors[last] = graph.Whole
		}
		return factors
	}
}

// load returns how many of the rows belong to a block of matrices, and how many of those matrices get any. Which rows
// go where is data, so it takes them to be spread evenly.
func (g Grouping) load(groups tensor.Type, matrices int) (rows float64, used, rowsEach int) {
	all := groups.Shape.Size()
	rows = float64(all) * float64(matrices) / float64(g.Count)
	used = min(matrices, int(math.Ceil(rows)))
	return rows, used, int(math.Ceil(rows / float64(max(used, 1))))
}

// GroupedMatmul maps rows, a stack of matrices and groups to the product of each row with the matrix of its group.
// It accumulates in at least F32.
type GroupedMatmul struct {
	Grouping
	// Transposed says that each matrix is [out, in].
	Transposed bool
	DType      tensor.DType
	Rounding
}

func (GroupedMatmul) Name() string { return "grouped_matmul" }

// matrixAxes returns the axes of the stack that the rows go in by, and come out by.
func (o GroupedMatmul) matrixAxes() (in, out int) {
	if o.Transposed {
		return 2, 1
	}
	return 1, 2
}

func (o GroupedMatmul) Infer(args []tensor.Type) ([]tensor.Type, error) {
	_, out := o.matrixAxes()
	return oneResult(tensor.Type{DType: o.DType, Shape: append(slices.Clone(args[2].Shape), args[1].Shape[out])})
}

// Rule lets the stack be split, as in expert parallelism: each device multiplies the rows whose matrices it has.
func (o GroupedMatmul) Rule(args []tensor.Type) graph.Rule {
	x, groups := args[0], args[2]
	r, ofRows := o.factors(groups, graph.Free)
	summed, free := r.Add(2, graph.Factor{Kind: graph.Reduced}), r.Add(1, graph.Factor{Kind: graph.Free})[0]
	in, out := o.matrixAxes()
	w := []int{summed[0], 0, 0}
	w[in], w[out] = summed[1], free
	ofGroups := list.Range(0, groups.Rank())
	r.Args = [][]int{ofRows(x, summed[1]), w, ofGroups}
	r.Results = [][]int{append(slices.Clone(ofGroups), free)}
	return r
}

func (o GroupedMatmul) Local(args, _ []mesh.Box) graph.Op {
	o.Start += args[1].Start[0]
	return o
}

func (o GroupedMatmul) Cost(args, _ []tensor.Type) sim.Cost {
	w := args[1]
	in, out := o.matrixAxes()
	rows, used, rowsEach := o.load(args[2], w.Shape[0])
	matrixSize := float64(w.Shape[1:].Size())
	return o.applyTo(sim.Cost{
		Class:       sim.Matrix,
		Flops:       2 * rows * matrixSize,
		Product:     sim.Product{Batch: used, Rows: rowsEach, Depth: w.Shape[in], Columns: w.Shape[out]},
		UnreadBytes: float64(w.Shape[0]-used) * matrixSize * float64(w.DType.Size()),
	})
}

// Batch treats the batch axes as more rows. If each example has its own matrices, they all make one stack.
func (o GroupedMatmul) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	x, w := WithBatchAxes(args[0], batch, n.Args[0].Shape), args[1]
	groups, own := WithBatchAxes(args[2], batch, n.Args[2].Shape), n.Args[1].Shape
	if w.Rank() > len(own) {
		o.Grouping, groups = o.perExample(batch, groups)
		w = reshape(WithBatchAxes(w, batch, own), list.With(own, 0, o.Count))
	}
	return []*value{apply(o, x, w, groups)}
}

// perExample gives each example groups of its own: with 3 groups, group 1 of example 2 becomes group 7.
func (g Grouping) perExample(batch graph.Batch, groups *value) (Grouping, *value) {
	examples := tensor.Shape(batch).Size()
	all := Grouping{Count: examples * g.Count}
	numbers := cast(indicesAlong(groups.Builder(), tensor.Shape{examples}, 0), indexDType(all.Count))
	firsts := reshape(mul(numbers, g.Count), tensor.Shape(batch))
	return all, add(groups, broadcast(firsts, groups.Shape, list.Range(0, len(batch))))
}
