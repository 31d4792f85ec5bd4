package op

import (
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op/internal/linalg"
)

// The kernels of this file are those of [matrixRoutine].

func solveKernel(guard *limit.Guard, args []linalg.Matrix, roundoff float64) (results [][]float64, ok bool) {
	return [][]float64{args[1].Data}, linalg.Solve(guard, args[0], args[1], roundoff)
}

func detKernel(guard *limit.Guard, args []linalg.Matrix, _ float64) (results [][]float64, ok bool) {
	return [][]float64{{linalg.Det(guard, args[0])}}, true
}

func cofactorsKernel(guard *limit.Guard, args []linalg.Matrix, _ float64) (results [][]float64, ok bool) {
	cofactors, ok := linalg.Cofactors(guard, args[0])
	return [][]float64{cofactors.Data}, ok
}

func choleskyKernel(guard *limit.Guard, args []linalg.Matrix, roundoff float64) (results [][]float64, ok bool) {
	return [][]float64{args[0].Data}, linalg.Cholesky(guard, args[0], roundoff)
}

func qrKernel(guard *limit.Guard, args []linalg.Matrix, _ float64) (results [][]float64, ok bool) {
	q, r := linalg.QR(guard, args[0])
	return [][]float64{q.Data, r.Data}, true
}

func svdKernel(guard *limit.Guard, args []linalg.Matrix, _ float64) (results [][]float64, ok bool) {
	u, s, vt, ok := linalg.SVD(guard, args[0])
	return [][]float64{u.Data, s, vt.Data}, ok
}

func eighKernel(guard *limit.Guard, args []linalg.Matrix, _ float64) (results [][]float64, ok bool) {
	values, vectors, ok := linalg.Eigh(guard, args[0])
	return [][]float64{values, vectors.Data}, ok
}
