package op

import (
	"fmt"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op/internal/linalg"
	"github.com/tlua/tlua/runtime/tensor"
)

// The kernels are plain loops, so a call may do no more work than one square matrix of these sides
// takes. The kernel checks that, not Infer, which leaves larger programs free to be simulated.
const (
	directSide    = 4096 // for LU, Cholesky and QR
	iterativeSide = 1024 // for the SVD and eigenvalues
)

// matrixOp applies the routine of its name to each matrix in the last two axes of its arguments,
// which have one floating dtype and the same leading axes.
type matrixOp string

// matrixRoutine is a row of the table of matrix routines.
type matrixRoutine struct {
	// shapes gives the results for one matrix, from the sides of the last argument and the shorter of them.
	shapes func(m, n, k int) []tensor.Shape
	// kernel gets finite, non-empty matrices that it may overwrite. Roundoff is the relative error that their
	// dtype leaves in an element. It returns the elements of each result, and whether there is an answer.
	kernel func(guard *limit.Guard, args []linalg.Matrix, roundoff float64) (results [][]float64, ok bool)
	// grad is as [graph.Differentiable] says: the gradients of unused results are nil.
	grad func(args, results, dy []*value) []*value
	// byLoops is the formula for an export. It returns the results and, unless nil, which matrices have an answer.
	byLoops func(a, b *value) (results []*value, ok *value)

	flops   float64 // for each unit of matrixWork, by the usual count for a square matrix
	maxSide int
}

// matrixRoutines is filled in init, because gradients mention the table.
var matrixRoutines map[matrixOp]matrixRoutine

func init() {
	same := func(m, n, _ int) []tensor.Shape { return []tensor.Shape{{m, n}} }
	number := func(_, _, _ int) []tensor.Shape { return []tensor.Shape{{}} }
	qr := func(m, n, k int) []tensor.Shape { return []tensor.Shape{{m, k}, {k, n}} }
	svd := func(m, n, k int) []tensor.Shape { return []tensor.Shape{{m, k}, {k}, {k, n}} }
	eigh := func(_, n, _ int) []tensor.Shape { return []tensor.Shape{{n}, {n, n}} }
	matrixRoutines = map[matrixOp]matrixRoutine{
		"solve":     {same, solveKernel, solveGradient, solveByLoops, 2.0 / 3, directSide},
		"det":       {number, detKernel, detGradient, detByLoops, 2.0 / 3, directSide},
		"cofactors": {same, cofactorsKernel, cofactorsGradient, cofactorsByLoops, 8.0 / 3, iterativeSide},
		"cholesky":  {same, choleskyKernel, choleskyGradient, choleskyByLoops, 1.0 / 3, directSide},
		"qr":        {qr, qrKernel, qrGradient, qrByLoops, 8.0 / 3, directSide},
		"svd":       {svd, svdKernel, svdGradient, svdByLoops, 21, iterativeSide},
		"eigh":      {eigh, eighKernel, eighGradient, eighByLoops, 9, iterativeSide},
	}
}

func (o matrixOp) Name() string { return string(o) }

// shapes returns the shapes of the results for one matrix.
func (o matrixOp) shapes(args []tensor.Type) []tensor.Shape {
	rows, columns := rowsAndColumns(args[len(args)-1])
	return matrixRoutines[o].shapes(rows, columns, min(rows, columns))
}

func (o matrixOp) results(args []tensor.Type) []tensor.Type {
	return list.Map(o.shapes(args), func(shape tensor.Shape) tensor.Type {
		return withShape(args[0], append(matrixBatch(args[0]), shape...))
	})
}

func (o matrixOp) Infer(args []tensor.Type) ([]tensor.Type, error) { return o.results(args), nil }
func (o matrixOp) Rule(args []tensor.Type) graph.Rule              { return matrixRule(args, o.results(args)) }

func (o matrixOp) Batched(graph.Batch) graph.Op { return o }

func (o matrixOp) Gradient(n *graph.Node, dy []*value) []*value {
	unused := make([]*value, len(n.Results)-len(dy))
	return matrixRoutines[o].grad(n.Args, n.Results, slices.Concat(dy, unused))
}

func (o matrixOp) Cost(args, _ []tensor.Type) hardware.Cost {
	flops := matrixRoutines[o].flops * matrixWork(args[:1])
	for _, rightSides := range args[1:] { // A solve also substitutes forward and back, for each of them.
		rows, _ := rowsAndColumns(rightSides)
		flops += 2 * float64(rows) * float64(rightSides.Shape.Size())
	}
	return hardware.Cost{Flops: flops}
}

func (o matrixOp) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	routine, types := matrixRoutines[o], list.Map(args, (*tensor.Tensor).Type)
	if matrixWork(types) > math.Pow(float64(routine.maxSide), 3) {
		return fmt.Errorf("%s of %v is too big: the limit is the work of one %d×%[3]d matrix",
			o, types, routine.maxSide)
	}
	if slices.ContainsFunc(types, func(t tensor.Type) bool { return t.Shape.Size() == 0 }) {
		// Of the results of an empty matrix, only the determinant has an element.
		fillItem(guard, results[0], 0, results[0].Shape().Size(), 1)
		return nil
	}
	count, roundoff := matrixBatch(types[0]).Size(), epsilon(types[0].DType)/2
	matrices := make([]linalg.Matrix, len(args))
	for item := range count {
		for i, x := range args {
			matrices[i] = loadMatrix(guard, x, item)
		}
		var answers [][]float64
		ok := !slices.ContainsFunc(matrices, func(a linalg.Matrix) bool { return !a.IsFinite(guard) })
		if ok {
			answers, ok = routine.kernel(guard, matrices, roundoff)
		}
		for i, result := range results {
			size := result.Shape().Size() / count
			if ok {
				storeAll(guard, result, item*size, answers[i])
			} else {
				fillItem(guard, result, item, size, math.NaN())
			}
		}
		guard.Release()
	}
	return nil
}

// loadMatrix widens one matrix of a batch.
func loadMatrix(guard *limit.Guard, x *tensor.Tensor, item int) linalg.Matrix {
	rows, columns := rowsAndColumns(x.Type())
	data := limit.Make[float64](guard, rows*columns)
	for start, length := range guard.Chunks(len(data)) {
		tensor.Load(data[start:start+length], x, item*len(data)+start, 1)
	}
	return linalg.Matrix{Rows: rows, Cols: columns, Stride: columns, Data: data}
}

// fillItem sets all of one item of a batch, which has size elements, to a value.
func fillItem(guard *limit.Guard, out *tensor.Tensor, item, size int, value float64) {
	chunk := slices.Repeat([]float64{value}, min(size, limit.ChunkSize))
	for start, length := range guard.Chunks(size) {
		tensor.Store(out, item*size+start, 1, chunk[:length])
	}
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
