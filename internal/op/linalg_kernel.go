package op

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// withWorkspace calls a LAPACK routine twice: to learn how much scratch memory it wants, and with it.
func withWorkspace(routine func(work []float64, size int)) {
	size := []float64{0}
	routine(size, -1)
	routine(make([]float64, int(size[0])), int(size[0]))
}

func cloneMatrix(a blas64.General) blas64.General {
	a.Data = slices.Clone(a.Data)
	return a
}

func matrixRow(a blas64.General, i int) blas64.Vector {
	return blas64.Vector{N: a.Cols, Inc: 1, Data: a.Data[i*a.Stride:][:a.Cols]}
}

func matrixColumn(a blas64.General, j int) blas64.Vector {
	return blas64.Vector{N: a.Rows, Inc: a.Stride, Data: a.Data[j:]}
}

func solveKernel(results, args []blas64.General) bool {
	pivots := make([]int, args[0].Rows)
	if !lapack64.Getrf(args[0], pivots) {
		return false
	}
	copy(results[0].Data, args[1].Data)
	lapack64.Getrs(blas.NoTrans, args[0], results[0], pivots)
	return true
}

func detKernel(results, args []blas64.General) bool {
	results[0].Data[0], _ = factorLU(args[0])
	return true
}

// factorLU overwrites a with its LU factors.
func factorLU(a blas64.General) (det float64, pivots []int) {
	pivots, diagonal := make([]int, a.Rows), make([]float64, a.Rows)
	if !lapack64.Getrf(a, pivots) {
		return 0, pivots
	}
	for i, pivot := range pivots {
		if diagonal[i] = a.Data[i*a.Stride+i]; pivot != i {
			diagonal[i] = -diagonal[i]
		}
	}
	return rangeSafeProduct(diagonal), pivots
}

// rangeSafeProduct overflows or underflows only if the whole product does.
func rangeSafeProduct(factors []float64) float64 {
	fraction, exponent := 1.0, 0
	for _, factor := range factors {
		var carry int
		f, e := math.Frexp(factor)
		fraction, carry = math.Frexp(fraction * f)
		exponent += e + carry
	}
	return math.Ldexp(fraction, exponent)
}

// cofactorsKernel computes det(a)·a⁻ᵀ, the gradient of the determinant.
func cofactorsKernel(results, args []blas64.General) bool {
	cofactors, lu := results[0], cloneMatrix(args[0])
	if det, pivots := factorLU(lu); math.Abs(det) >= 0x1p-1022 {
		for i := range lu.Rows {
			cofactors.Data[i*cofactors.Stride+i] = det
		}
		if lapack64.Getrs(blas.Trans, lu, cofactors, pivots); !hasNonFinite(cofactors) {
			return true
		}
	}
	// Without an inverse, it is ±u·p·vt, where p has the products of all singular values but one.
	u, s, vt := cloneMatrix(lu), make([]float64, lu.Rows), cloneMatrix(lu)
	if !svdKernel([]blas64.General{u, {Data: s}, vt}, args) {
		return false
	}
	detU, _ := factorLU(cloneMatrix(u))
	detV, _ := factorLU(cloneMatrix(vt))
	for i := range s {
		blas64.Scal(rangeSafeProduct(slices.Concat(s[:i], s[i+1:])), matrixRow(vt, i))
	}
	clear(cofactors.Data)
	blas64.Gemm(blas.NoTrans, blas.NoTrans, sign(detU*detV), u, vt, 0, cofactors)
	return true
}

func lowerHalf(a blas64.General) blas64.Symmetric {
	return blas64.Symmetric{Uplo: blas.Lower, N: a.Rows, Stride: a.Stride, Data: a.Data}
}

func choleskyKernel(results, args []blas64.General) bool {
	l := results[0]
	for i := range l.Rows {
		copy(matrixRow(l, i).Data[:i+1], matrixRow(args[0], i).Data)
	}
	_, ok := lapack64.Potrf(lowerHalf(l))
	return ok
}

func qrKernel(results, args []blas64.General) bool {
	a, q, r := args[0], results[0], results[1]
	scales := make([]float64, q.Cols)
	withWorkspace(func(work []float64, size int) { lapack64.Geqrf(a, scales, work, size) })
	for i := range r.Rows {
		copy(matrixRow(r, i).Data[i:], matrixRow(a, i).Data[i:])
	}
	for i := range q.Rows {
		copy(matrixRow(q, i).Data, matrixRow(a, i).Data)
	}
	withWorkspace(func(work []float64, size int) { lapack64.Orgqr(q, scales, work, size) })
	return true
}

func svdKernel(results, args []blas64.General) (ok bool) {
	u, s, vt := results[0], results[1].Data, results[2]
	withUnitScale(args[0], s, func(work []float64, size int) {
		ok = lapack64.Gesvd(lapack.SVDStore, lapack.SVDStore, args[0], u, vt, s, work, size)
	})
	for i := range s {
		direction := leadingSign(matrixColumn(u, i))
		blas64.Scal(direction, matrixColumn(u, i))
		blas64.Scal(direction, matrixRow(vt, i))
	}
	return ok
}

func eighKernel(results, args []blas64.General) (ok bool) {
	w, v := results[0].Data, results[1]
	copy(v.Data, args[0].Data)
	withUnitScale(v, w, func(work []float64, size int) { ok = lapack64.Syev(lapack.EVCompute, lowerHalf(v), w, work, size) })
	for i := range w {
		blas64.Scal(leadingSign(matrixColumn(v, i)), matrixColumn(v, i))
	}
	return ok
}

// withUnitScale runs a routine that finds the spectrum of a, with a scaled by a power of two to
// about 1. That is exact, and keeps the iteration clear of overflow.
func withUnitScale(a blas64.General, spectrum []float64, routine func(work []float64, size int)) {
	_, exponent := math.Frexp(max(slices.Max(a.Data), -slices.Min(a.Data)))
	for i, x := range a.Data {
		a.Data[i] = math.Ldexp(x, -exponent)
	}
	withWorkspace(routine)
	for i, x := range spectrum {
		spectrum[i] = math.Ldexp(x, exponent)
	}
}

// leadingSign is the sign of the element of largest magnitude. The first of those within rounding
// of it decides, so that a vector like (1, -1)/√2 comes out the same on every machine.
func leadingSign(v blas64.Vector) float64 {
	largest := math.Abs(v.Data[max(blas64.Iamax(v), 0)*v.Inc])
	for i := range v.N {
		if x := v.Data[i*v.Inc]; math.Abs(x) >= largest*(1-1e-10) {
			return math.Copysign(1, x)
		}
	}
	return 1
}
