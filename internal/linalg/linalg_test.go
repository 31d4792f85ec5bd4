package linalg

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// families are the kinds of matrix on which iterations are known to stall or to lose digits.
var families = map[string]func(r *rand.Rand, i, j, n int) float64{
	"random":      func(r *rand.Rand, _, _, _ int) float64 { return r.NormFloat64() },
	"zero":        func(*rand.Rand, int, int, int) float64 { return 0 },
	"ones":        func(*rand.Rand, int, int, int) float64 { return 1 },
	"rank two":    func(_ *rand.Rand, i, j, _ int) float64 { return float64(i + j) },
	"hilbert":     func(_ *rand.Rand, i, j, _ int) float64 { return 1 / float64(i+j+1) },
	"sparse":      func(r *rand.Rand, _, _, n int) float64 { return float64(r.IntN(n+1) / n) },
	"cycle":       func(_ *rand.Rand, i, j, n int) float64 { return truth(j == (i+1)%n) },
	"shift":       func(_ *rand.Rand, i, j, _ int) float64 { return truth(i == j+1) },
	"graded down": func(r *rand.Rand, i, j, _ int) float64 { return math.Ldexp(r.NormFloat64(), -9*(i+j)) },
	"graded up":   func(r *rand.Rand, i, j, n int) float64 { return math.Ldexp(r.NormFloat64(), 9*(i+j-2*n)) },
	"wild":        func(r *rand.Rand, _, _, _ int) float64 { return math.Ldexp(r.NormFloat64(), -r.IntN(1000)) },
	"wild band": func(r *rand.Rand, i, j, _ int) float64 {
		return truth(i == j || i == j+1) * math.Ldexp(r.NormFloat64(), -r.IntN(120))
	},
	"clustered": func(r *rand.Rand, i, j, _ int) float64 { return truth(i == j) + 1e-15*r.NormFloat64() },
	"wilkinson": func(_ *rand.Rand, i, j, n int) float64 {
		return truth(i == j)*math.Abs(float64(i-n/2)) + truth(i == j+1 || j == i+1)
	},
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func eachMatrix(t *testing.T, square bool, check func(t *testing.T, w *Workspace, a Matrix)) {
	shapes := [][2]int{{1, 1}, {2, 2}, {3, 3}, {4, 4}, {7, 7}, {32, 32}, {33, 33}, {70, 70}}
	if !square {
		shapes = append(shapes, [][2]int{{1, 5}, {5, 1}, {40, 70}, {70, 40}, {2500, 3}, {3, 2500}}...)
		shapes = append(shapes, [2]int{110, 100}, [2]int{37, 101}) // A QR deals out their panels.
	}
	for name, element := range families {
		for _, shape := range shapes {
			t.Run(fmt.Sprint(name, shape), func(t *testing.T) {
				w, r := workspace(t), rand.New(rand.NewPCG(1, 2))
				for range 1 + 200/(shape[0]*shape[1]) {
					a := newMatrix(shape[0], shape[1])
					for at := range a.Data {
						a.Data[at] = element(r, at/a.Cols, at%a.Cols, max(a.Rows, a.Cols))
					}
					w.Reset()
					check(t, w, a)
				}
			})
		}
	}
}

func newMatrix(rows, cols int) Matrix {
	return Matrix{Rows: rows, Cols: cols, Stride: cols, Data: make([]float64, rows*cols)}
}

func workspace(t *testing.T) *Workspace {
	w := Open(nil, nil, Portable())
	t.Cleanup(w.Close)
	return w
}

func dense(a Matrix) *mat.Dense {
	d := mat.NewDense(a.Rows, a.Cols, nil)
	for i := range a.Rows {
		d.SetRow(i, a.Row(i))
	}
	return d
}

func diagonal(values []float64) mat.Matrix { return mat.NewDiagDense(len(values), values) }

// checkProduct allows rounding in proportion to the size and the scale of what is wanted.
func checkProduct(t *testing.T, what string, want mat.Matrix, factors ...mat.Matrix) {
	t.Helper()
	var difference mat.Dense
	difference.Product(factors...)
	difference.Sub(&difference, want)
	if off := mat.Norm(&difference, 1); !(off <= 1e-12*mat.Norm(want, 1)) {
		t.Fatalf("%s is off by %g in %g", what, off, mat.Norm(want, 1))
	}
}

func checkOrthonormalColumns(t *testing.T, what string, q mat.Matrix) {
	t.Helper()
	_, columns := q.Dims()
	checkProduct(t, what+"ᵀ·"+what, diagonal(slices.Repeat([]float64{1}, columns)), q.T(), q)
}

func TestSVD(t *testing.T) {
	eachMatrix(t, false, func(t *testing.T, w *Workspace, a Matrix) {
		u, s, vt, converged := w.SVD(w.clone(a))
		if !converged {
			t.Fatal("it did not converge")
		}
		checkProduct(t, "u·s·vt", dense(a), dense(u), diagonal(s), dense(vt))
		checkOrthonormalColumns(t, "u", dense(u))
		checkOrthonormalColumns(t, "v", dense(vt).T())
		if alone, _ := w.SingularValues(a); !slices.Equal(alone, s) {
			t.Fatalf("without their vectors the singular values are %v, and with them %v", alone, s)
		}
		slices.Reverse(s)
		if !slices.IsSorted(s) || math.Signbit(s[0]) {
			t.Fatalf("from the last, the singular values are %v", s)
		}
	})
}

func TestATinySingularValueKeepsItsDigits(t *testing.T) {
	_, s, _, _ := workspace(t).SVD(Matrix{Rows: 2, Cols: 2, Stride: 2, Data: []float64{1, 1, 0, 1e-30}})
	if want := 1e-30 / math.Sqrt2; math.Abs(s[1]/want-1) > 1e-14 {
		t.Errorf("got %g, want %g", s[1], want)
	}
}

func TestEigh(t *testing.T) {
	eachMatrix(t, true, func(t *testing.T, w *Workspace, a Matrix) {
		for i := range a.Rows {
			for j := range i {
				a.Set(j, i, a.At(i, j))
			}
		}
		values, vectors, converged := w.Eigh(w.clone(a))
		if !converged || !slices.IsSorted(values) {
			t.Fatalf("converged is %v, and the values are %v", converged, values)
		}
		checkProduct(t, "v·w·vᵀ", dense(a), dense(vectors), diagonal(values), dense(vectors).T())
		checkOrthonormalColumns(t, "v", dense(vectors))
		if alone, _ := w.Eigenvalues(a); !floats.EqualApprox(alone, values, 1e-12) {
			t.Fatalf("without their vectors the eigenvalues are %v, and with them %v", alone, values)
		}
	})
}

func TestQR(t *testing.T) {
	eachMatrix(t, false, func(t *testing.T, w *Workspace, a Matrix) {
		q, r := w.QR(w.clone(a))
		checkProduct(t, "q·r", dense(a), dense(q), dense(r))
		checkOrthonormalColumns(t, "q", dense(q))
		for i := range r.Rows {
			if floats.Norm(r.Row(i)[:i], 1) != 0 {
				t.Fatalf("row %d of r is %v", i, r.Row(i))
			}
		}
	})
}

func randomMatrix(rows, cols int) Matrix {
	a, r := newMatrix(rows, cols), rand.New(rand.NewPCG(3, 4))
	for i := range a.Data {
		a.Data[i] = r.NormFloat64()
	}
	return a
}

func TestSolveByPanels(t *testing.T) {
	w := workspace(t)
	for _, n := range []int{minPanels * 2 * luPanel, 215} {
		a, b := randomMatrix(n, n), newMatrix(n, 3)
		w.multiply(b, a.factor(), randomMatrix(n, 3).factor(), n)
		x, original := w.clone(b), func() Matrix { return w.clone(a) }
		if !w.Solve(original(), x, 0, original) {
			t.Fatalf("%d×%[1]d is found singular", n)
		}
		checkProduct(t, "a·x", dense(b), dense(a), dense(x))
		clear(a.Row(n / 2))
		if det := w.Det(a); det != 0 {
			t.Errorf("with a row of zeros, the determinant is %g", det)
		}
	}
}

func TestSolveDetAndCholesky(t *testing.T) {
	w := workspace(t)
	for _, n := range []int{1, 2, 3, 4, tinySide, tinySide + 1, 31, 32, 33, smallLU + 1, 70} {
		w.Reset()
		a := randomMatrix(n, n)
		if got, want := w.Det(w.clone(a)), mat.Det(dense(a)); math.Abs(got/want-1) > 1e-11 {
			t.Errorf("the determinant of %d×%[1]d is %g, want %g", n, got, want)
		}
		definite := newMatrix(n, n)
		w.multiply(definite, a.factor(), a.transposedFactor(), n)
		l, isDefinite := w.Cholesky(w.clone(definite), 0)
		if !isDefinite {
			t.Fatalf("%d×%[1]d is not found positive definite", n)
		}
		checkProduct(t, "l·lᵀ", dense(definite), dense(l), dense(l).T())

		for _, a := range []Matrix{a, l, w.Transposed(l)} {
			for _, sides := range []int{1, 2, 5, 300} {
				b := randomMatrix(n, sides)
				x, original := w.clone(b), func() Matrix { return w.clone(a) }
				if !w.Solve(original(), x, 0, original) {
					t.Fatalf("%d×%[1]d is found singular", n)
				}
				checkProduct(t, "a·x", dense(b), dense(a), dense(x))
			}
		}
	}
}
