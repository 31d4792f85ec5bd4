package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// MatrixOp applies the routine of its name to each matrix in the last two axes of its arguments,
// which are all f32 or all f64, and have the same leading axes.
type MatrixOp string

// matrixRoutine is a row of the table of matrix routines.
type matrixRoutine struct {
	// shapes gives the results for one matrix, from the sides of the last argument and the shorter of them.
	shapes func(m, n, k int) []tensor.Shape
	// kernel computes the results of one item of a batch, and reports whether there is an answer.
	kernel func(item *matrixItem) bool
	// grad is as [graph.Differentiable] says: the gradients of unused results are nil.
	grad func(args, results, dy []*value) []*value
	// byLoops is the formula for an export. It returns the results and, unless nil, which matrices have an answer.
	byLoops func(a, b *value) (results []*value, ok *value)

	flops float64 // for each unit of matrixWork, by the usual count for a square matrix
}

// matrixRoutines is filled in init, because gradients mention the table.
var matrixRoutines map[MatrixOp]matrixRoutine

func init() {
	same := func(m, n, _ int) []tensor.Shape { return []tensor.Shape{{m, n}} }
	number := func(_, _, _ int) []tensor.Shape { return []tensor.Shape{{}} }
	qr := func(m, n, k int) []tensor.Shape { return []tensor.Shape{{m, k}, {k, n}} }
	svd := func(m, n, k int) []tensor.Shape { return []tensor.Shape{{m, k}, {k}, {k, n}} }
	eigh := func(_, n, _ int) []tensor.Shape { return []tensor.Shape{{n}, {n, n}} }
	matrixRoutines = map[MatrixOp]matrixRoutine{
		"solve":     {same, solveKernel, solveGradient, solveByLoops, 2.0 / 3},
		"det":       {number, ofFiniteMatrix(detKernel), detGradient, detByLoops, 2.0 / 3},
		"cofactors": {same, ofFiniteMatrix(cofactorsKernel), cofactorsGradient, cofactorsByLoops, 8.0 / 3},
		"cholesky":  {same, ofFiniteMatrix(choleskyKernel), choleskyGradient, choleskyByLoops, 1.0 / 3},
		"qr":        {qr, ofFiniteMatrix(qrKernel), qrGradient, qrByLoops, 8.0 / 3},
		"svd":       {svd, ofFiniteMatrix(svdKernel), svdGradient, svdByLoops, 21},
		"eigh":      {eigh, ofFiniteMatrix(eighKernel), eighGradient, eighByLoops, 9},
	}
}

func (o MatrixOp) Name() string { return string(o) }

// shapes returns the shapes of the results for one matrix.
func (o MatrixOp) shapes(args []tensor.Type) []tensor.Shape {
	rows, columns := rowsAndColumns(args[len(args)-1])
	return matrixRoutines[o].shapes(rows, columns, min(rows, columns))
}

func (o MatrixOp) results(args []tensor.Type) []tensor.Type {
	return list.Map(o.shapes(args), func(shape tensor.Shape) tensor.Type {
		return withShape(args[0], append(matrixBatch(args[0]), shape...))
	})
}

func (o MatrixOp) Infer(args []tensor.Type) ([]tensor.Type, error) { return o.results(args), nil }
func (o MatrixOp) Rule(args []tensor.Type) graph.Rule              { return matrixRule(args, o.results(args)) }

func (o MatrixOp) Batched(graph.Batch) graph.Op { return o }

func (o MatrixOp) Gradient(n *graph.Node, dy []*value) []*value {
	unused := make([]*value, len(n.Results)-len(dy))
	return matrixRoutines[o].grad(n.Args, n.Results, slices.Concat(dy, unused))
}

func (o MatrixOp) Cost(args, _ []tensor.Type) hardware.Cost {
	flops := matrixRoutines[o].flops * matrixWork(args[:1])
	for _, rightSides := range args[1:] { // A solve also substitutes forward and back, for each of them.
		rows, _ := rowsAndColumns(rightSides)
		flops += 2 * float64(rows) * float64(rightSides.Shape.Size())
	}
	return hardware.Cost{Flops: flops}
}

func rowsAndColumns(t tensor.Type) (rows, columns int) {
	return t.Shape[t.Rank()-2], t.Shape[t.Rank()-1]
}

func matrixBatch(t tensor.Type) tensor.Shape { return slices.Clone(t.Shape[:t.Rank()-2]) }

// matrixWork is n³ for each n×n matrix. In general it is the elements of the largest argument times
// the shorter side of the first.
func matrixWork(args []tensor.Type) float64 {
	rows, columns := rowsAndColumns(args[0])
	return float64(max(args[0].Shape.Size(), args[len(args)-1].Shape.Size())) * float64(min(rows, columns))
}

// matrixRule lets only the leading axes be split.
func matrixRule(args, results []tensor.Type) graph.Rule {
	var r graph.Rule
	batch := r.Add(args[0].Rank()-2, graph.Factor{Kind: graph.Free})
	axes := func(t tensor.Type) []int { return slices.Concat(batch, wholeAxes(t.Rank()-len(batch))) }
	r.Args, r.Results = list.Map(args, axes), list.Map(results, axes)
	return r
}
