package op

import (
	"math/rand/v2"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func linearAlgebra() []Def {
	const nonFinite = " A matrix with a non-finite element gives NaN."
	const singular = "A matrix that is singular, or within the rounding of its elements of being so, gives NaN."
	// ofMatrices computes in f32 or wider, and returns the floating dtype of a.
	ofMatrices := func(f func(c *call, a *value) []*value) func(*call) []*value {
		return func(c *call) []*value {
			a := c.matrices("a")
			return list.Map(f(c, widened(a)), func(x *value) *value { return cast(x, floatDType(a.DType)) })
		}
	}
	squares := samples{{dominant(4, 4)}, {dominant(3, 2, 3, 3)}, {dominant(0, 2, 2)}, {dominant(2, 0, 0)}}
	rectangles := samples{
		{dominant(3, 3)},
		{dominant(3, 4, 2)},
		{dominant(3, 2, 4)},
		{dominant(0, 2, 3)},
		{dominant(2, 3, 0)},
	}
	return []Def{{
		Name:      "linalg.solve",
		Signature: "a, b",
		Doc: "The x for which matmul(a, x) is b, a vector or matrices; leading axes broadcast. " +
			singular +
			nonFinite,
		Samples: samples{
			{dominant(4, 4), floats(4)},
			{dominant(5, 3, 3), floats(5, 3, 2)},
			{dominant(2, 1, 3, 3), floats(3, 3, 1)},
			{dominant(3, 2, 2), floats(2)},
			{dominant(0, 0), floats(0, 2)},
		},
		build: func(c *call) *value {
			return c.linearSystem(func(a, b *value) *value { return solved(c.square(a), b) })
		},
	}, {
		Name:      "linalg.inv",
		Signature: "a",
		Samples:   squares,
		Doc:       "The inverse of each matrix in the last two axes. " + singular + nonFinite,
		buildAll:  ofMatrices(func(c *call, a *value) []*value { return []*value{inverted(c.square(a))} }),
	}, {
		Name:      "linalg.det",
		Signature: "a",
		Samples:   squares,
		Doc: "The determinant of each matrix in the last two axes." +
			nonFinite +
			" The gradient is right at a singular matrix too; the second gradient is NaN there.",
		buildAll: ofMatrices(func(c *call, a *value) []*value { return c.Apply(MatrixOp("det"), c.square(a)) }),
	}, {
		Name:      "linalg.cholesky",
		Signature: "a",
		Samples:   squares,
		Doc: "The lower triangular l for which l·lᵀ is (a + aᵀ)/2, or NaN unless that is positive definite." +
			nonFinite,
		buildAll: ofMatrices(func(c *call, a *value) []*value {
			return c.Apply(MatrixOp("cholesky"), symmetrised(c.square(a)))
		}),
	}, {
		Name:      "linalg.qr",
		Signature: "a",
		Results:   "q r",
		Samples:   rectangles,
		Doc: "The reduced factors q, with orthonormal columns, and r, upper triangular, signed as in NumPy. " +
			"The gradient needs r to have no zero on its diagonal." + nonFinite,
		buildAll: ofMatrices(func(c *call, a *value) []*value { return c.Apply(MatrixOp("qr"), a) }),
	}, {
		Name:      "linalg.svd",
		Signature: "a",
		Results:   "u s vt",
		Samples:   rectangles,
		Doc: "The thin factors u, s (descending) and vt. " +
			"The largest element by magnitude in each column of u is positive. " +
			"Gradients of u and vt need distinct, positive s." +
			nonFinite,
		buildAll: ofMatrices(func(c *call, a *value) []*value { return c.Apply(MatrixOp("svd"), a) }),
	}, {
		Name:      "linalg.eigh",
		Signature: "a",
		Results:   "w v",
		Samples:   squares,
		Doc: "The eigenvalues w (ascending) and the eigenvectors v (in columns) of (a + aᵀ)/2. " +
			"The largest element by magnitude in each vector is positive. The gradient of v needs distinct w." +
			nonFinite,
		buildAll: ofMatrices(func(c *call, a *value) []*value {
			return c.Apply(MatrixOp("eigh"), symmetrised(c.square(a)))
		}),
	}, {
		Name:      "linalg.lstsq",
		Signature: "a, b, {rcond}",
		Doc: "The shortest x that brings matmul(a, x) nearest to b, a vector or matrices. " +
			"Singular values below rcond times the largest count as 0; by default rcond is the dtype's " +
			"epsilon times the longer side of a." +
			nonFinite,
		Samples: samples{
			{dominant(5, 3), floats(5)},
			{dominant(3, 2, 4), floats(3, 2, 2)},
			{dominant(3, 3), floats(2, 3, 2), options{"rcond": 1e-3}},
			{dominant(0, 2), floats(0)},
		},
		build: func(c *call) *value {
			return c.linearSystem(func(a, b *value) *value {
				rows, columns := rowsAndColumns(a.Type)
				rcond := c.number("rcond", epsilon(a.DType)*float64(max(rows, columns)))
				if rcond < 0 {
					c.wrong("rcond", "at least 0", rcond)
				}
				return matrixProduct(apply(pseudoInverse{rcond}, a), b)
			})
		},
	}, linalgNorm(), linalgTotalNorm()}
}

// dominant is a sample of matrices near a positive, growing diagonal. They are well conditioned,
// and their eigenvalues and singular values are far apart.
func dominant(shape ...int) Sample {
	noise := between(tensor.F32, -0.25, 0.25, shape)
	rows, columns := rowsAndColumns(noise.typ)
	return Sample{noise.typ, func(r *rand.Rand, values []float64) {
		noise.draw(r, values)
		for i := range values {
			row, column := i/columns%rows, i%columns
			if row == column {
				values[i] += 1.25 + float64(row)
			}
		}
	}}
}

func (c *call) matrices(name string) *value {
	a := c.tensor(name)
	if a.Rank() < 2 {
		c.Fail("%s needs at least 2 axes, got %v", name, a.Type)
	}
	return a
}

func (c *call) square(a *value) *value {
	if rows, columns := rowsAndColumns(a.Type); rows != columns {
		c.Fail("the matrices of a must be square, got %d×%d", rows, columns)
	}
	return a
}

// linearSystem hands solve the arguments a and b as matrices of one dtype and one batch.
func (c *call) linearSystem(solve func(a, b *value) *value) *value {
	a, given := c.matrices("a"), c.tensor("b")
	rows, _ := rowsAndColumns(a.Type)
	if given.Rank() == 0 || given.Shape[max(given.Rank()-2, 0)] != rows {
		c.Fail("a is %v and b is %v; b must be a vector or matrices with as many rows as a", a.Type, given.Type)
	}
	b, d := given, floatDType(tensor.Promote(a.DType, given.DType))
	if given.Rank() == 1 {
		b = unsqueeze(b, []int{1})
	}
	rank := max(a.Rank(), b.Rank())
	batch := slices.Clone(withRank(a, rank).Shape[:rank-2])
	for axis, size := range withRank(b, rank).Shape[:rank-2] {
		if batch[axis] == 1 {
			batch[axis] = size
		} else if size != 1 && size != batch[axis] {
			c.Fail("the leading axes of %v and %v do not broadcast", a.Type, given.Type)
		}
	}
	batched := func(x *value) *value {
		return broadcastTo(cast(x, tensor.Promote(d, tensor.F32)), slices.Concat(batch, x.Shape[x.Rank()-2:]))
	}
	x := cast(solve(batched(a), batched(b)), d)
	if given.Rank() == 1 {
		return squeeze(x, []int{rank - 1})
	}
	return x
}
