package op

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/linalg"
	"github.com/tlua/tlua/runtime/tensor"
)

// The kernels of this file are those of [matrixRoutine]. They compute in f64.

func (o MatrixOp) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	isEmpty := func(x *tensor.Tensor) bool { return x.Shape().Size() == 0 }
	if slices.ContainsFunc(args, isEmpty) {
		// Of the results of an empty matrix, only the determinant has an element.
		fillRange(guard, results[0], 0, results[0].Shape().Size(), 1)
		return nil
	}
	w := linalg.Open(guard, nil, linalg.Portable())
	defer w.Close()
	o.EvalItems(guard, w, results, args, 0, matrixBatch(args[0].Type()).Size())
	return nil
}

// EvalItems computes the items of a batch from first to end, on the kernels and the threads of a workspace.
// No argument is empty. A result that nothing reads may be nil.
func (o MatrixOp) EvalItems(guard *limit.Guard, w *linalg.Workspace, results, args []*tensor.Tensor, first, end int) {
	kernel, count := matrixRoutines[o].kernel, matrixBatch(args[0].Type()).Size()
	item := &matrixItem{w: w, roundoff: epsilon(args[0].DType()) / 2}
	for i, x := range args {
		item.args[i] = elementsOf(x)
		item.rows[i], item.columns[i] = rowsAndColumns(x.Type())
	}
	for i, x := range results {
		if x != nil {
			item.results[i] = elementsOf(x)
		}
	}
	for item.index = first; item.index < end; item.index++ {
		guard.Work(1)
		w.Reset()
		if kernel(item) {
			continue
		}
		for _, result := range results {
			if result != nil {
				size := result.Shape().Size() / count
				fillRange(guard, result, item.index*size, size, math.NaN())
			}
		}
	}
}

// fillRange sets some elements, from the one at start on, to a value.
func fillRange(guard *limit.Guard, out *tensor.Tensor, start, count int, value float64) {
	chunk := slices.Repeat([]float64{value}, min(count, limit.ChunkSize))
	for done, length := range guard.Chunks(count) {
		tensor.Store(out, start+done, 1, chunk[:length])
	}
}

// floatElements are those of an f32 or an f64 tensor. The other slice is nil.
type floatElements struct {
	single []float32
	double []float64
}

func elementsOf(x *tensor.Tensor) floatElements {
	if x.DType() == tensor.F32 {
		return floatElements{single: tensor.Data[float32](x)}
	}
	return floatElements{double: tensor.Data[float64](x)}
}

// A matrixItem is one item of a batch: a matrix of each argument, and the place for one of each result.
type matrixItem struct {
	w             *linalg.Workspace
	index         int
	args          [2]floatElements
	rows, columns [2]int // of the matrices of each argument
	results       [3]floatElements
	// roundoff is the relative error that the dtype leaves in an element.
	roundoff float64
	scratch  [1]float64
}

func (it *matrixItem) wants(result int) bool {
	return it.results[result].single != nil || it.results[result].double != nil
}

// load returns a copy of an argument's matrix, and whether that is finite.
func (it *matrixItem) load(arg int) (linalg.Matrix, bool) {
	a, from := it.w.New(it.rows[arg], it.columns[arg]), &it.args[arg]
	start := it.index * a.Rows * a.Cols
	if a.IsSmall() {
		return a, from.loadRows(it.w, a, start, 0, a.Rows, it.scratch[:])
	}
	var hasFault atomic.Bool
	it.w.ForRows(a, func(top, bottom int) {
		if !from.loadRows(it.w, a, start, top, bottom, make([]float64, 1)) {
			hasFault.Store(true)
		}
	})
	return a, !hasFault.Load()
}

// store writes a result's matrix, if it is wanted.
func (it *matrixItem) store(result int, a linalg.Matrix) {
	to, start := &it.results[result], it.index*a.Rows*a.Cols
	switch {
	case !it.wants(result):
	case a.IsSmall():
		to.storeRows(it.w, a, start, 0, a.Rows)
	default:
		it.w.ForRows(a, func(top, bottom int) { to.storeRows(it.w, a, start, top, bottom) })
	}
}

// loadRows fills some rows of a from the matrix at start, and reports whether they are finite.
func (e *floatElements) loadRows(w *linalg.Workspace, a linalg.Matrix, start, top, bottom int, scratch []float64) bool {
	rows, length := runsOf(a, top, bottom)
	isFinite := true
	for i := top; i < top+rows; i++ {
		row, at := a.Data[i*a.Stride:][:length], start+i*a.Cols
		if e.single != nil {
			w.Widen(row, e.single[at:])
		} else {
			copy(row, e.double[at:])
		}
		isFinite = isFinite && w.IsFinite(row, scratch)
	}
	return isFinite
}

func (e *floatElements) storeRows(w *linalg.Workspace, a linalg.Matrix, start, top, bottom int) {
	rows, length := runsOf(a, top, bottom)
	for i := top; i < top+rows; i++ {
		row, at := a.Data[i*a.Stride:][:length], start+i*a.Cols
		if e.single != nil {
			w.Narrow(e.single[at:][:length], row)
		} else {
			copy(e.double[at:], row)
		}
	}
}

// runsOf counts the contiguous runs in some rows of a matrix, and gives their length.
func runsOf(a linalg.Matrix, top, bottom int) (count, length int) {
	if a.Stride == a.Cols {
		return min(bottom-top, 1), (bottom - top) * a.Cols
	}
	return bottom - top, a.Cols
}

func solveKernel(it *matrixItem) bool {
	a, aIsFinite := it.load(0)
	b, bIsFinite := it.load(1)
	original := func() linalg.Matrix {
		a, _ := it.load(0)
		return a
	}
	if !aIsFinite || !bIsFinite || !it.w.Solve(a, b, it.roundoff, original) {
		return false
	}
	it.store(0, b)
	return true
}

// ofFiniteMatrix makes a kernel that has no answer for a matrix with a non-finite element.
func ofFiniteMatrix(kernel func(it *matrixItem, a linalg.Matrix) bool) func(*matrixItem) bool {
	return func(it *matrixItem) bool {
		a, isFinite := it.load(0)
		return isFinite && kernel(it, a)
	}
}

func detKernel(it *matrixItem, a linalg.Matrix) bool {
	a.Data[0] = it.w.Det(a)
	it.store(0, linalg.OneRow(a.Data[:1]))
	return true
}

func cofactorsKernel(it *matrixItem, a linalg.Matrix) bool {
	cofactors, ok := it.w.Cofactors(a)
	it.store(0, cofactors)
	return ok
}

func choleskyKernel(it *matrixItem, a linalg.Matrix) bool {
	l, ok := it.w.Cholesky(a, it.roundoff)
	it.store(0, l)
	return ok
}

func qrKernel(it *matrixItem, a linalg.Matrix) bool {
	q, r := it.w.QR(a)
	it.store(0, q)
	it.store(1, r)
	return true
}

func svdKernel(it *matrixItem, a linalg.Matrix) bool {
	if !it.wants(0) && !it.wants(2) {
		s, ok := it.w.SingularValues(a)
		it.store(1, linalg.OneRow(s))
		return ok
	}
	u, s, vt, ok := it.w.SVD(a)
	it.store(0, u)
	it.store(1, linalg.OneRow(s))
	it.store(2, vt)
	return ok
}

func eighKernel(it *matrixItem, a linalg.Matrix) bool {
	if !it.wants(1) {
		values, ok := it.w.Eigenvalues(a)
		it.store(0, linalg.OneRow(values))
		return ok
	}
	values, vectors, ok := it.w.Eigh(a)
	it.store(0, linalg.OneRow(values))
	it.store(1, vectors)
	return ok
}
