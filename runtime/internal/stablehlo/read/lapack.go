package read

import (
	"regexp"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// When JAX lowers jax.numpy.linalg for a CPU, it calls LAPACK, whose settings are letters.
var lapackName = regexp.MustCompile(`^lapack_[sd]([a-z]+)_ffi$`)

// routineOf drops from the name of a LAPACK routine what is the same for all, and its dtype.
func routineOf(target string) string { return lapackName.ReplaceAllString(target, "lapack $1") }

func lapackCalls() lowerings {
	return lowerings{
		"lapack potrf": {1, 0, func(s step) []*value { return s.succeeded(s.cholesky(s.square(s.args[0]), s.letter("uplo") == 'L')) }},
		"lapack getrf": {1, 0, factorLU},
		"lapack trsm": single(2, func(s step) *value {
			return s.solve(triangularSystem{s.letter("side") == 'L', s.letter("uplo") == 'L', s.letter("diag") == 'U', s.letter("trans_x") != 'N'})
		}),
		"lapack syevd": {1, 0, func(s step) []*value {
			factors := s.call("linalg.eigh", s.symmetric(s.square(s.args[0]), s.letter("uplo") == 'L'))
			return s.succeeded(factors[1], factors[0])
		}},
		"lapack gesdd": {1, 0, func(s step) []*value {
			a := s.matrices(s.args[0])
			factors := s.call("linalg.svd", a)
			s.require(len(s.declared) == 5, "it has 5 results, got %d", len(s.declared))
			if s.letter("mode") == 'N' {
				return s.succeeded(a, factors[1], op.Zeros(s.Builder, s.declared[2]), op.Zeros(s.Builder, s.declared[3]))
			}
			s.require(factors[0].Equal(s.declared[2]) && factors[2].Equal(s.declared[3]), "only the thin SVD is supported; pass full_matrices=False")
			return s.succeeded(a, factors[1], factors[0], factors[2])
		}},
	}
}

func (s step) letter(name string) int { return s.within("mhlo.backend_config").int(name, 'A', 'Z') }

// succeeded adds a status of 0 to some results. A failure shows as NaN in them, as JAX would make it.
func (s step) succeeded(results ...*value) []*value {
	a := s.args[0]
	return append(results, s.fill(s.literal(0, tensor.I32), a.Shape[:a.Rank()-2]))
}

// factorLU eliminates one column on each turn of a loop. Its pivots count from 1.
func factorLU(s step) []*value {
	shape := s.matrices(s.args[0]).Shape
	down, across := len(shape)-2, len(shape)-1
	batch, steps := list.Range(0, down), min(shape[down], shape[across])
	s.require(steps > 0, "the matrices are empty")
	turns := s.iota(tensor.I32, tensor.Shape{steps}, 0)
	results := op.Sweep(s.Builder, s.args, []*value{turns}, steps, false, func(carry, x []*value) []*value {
		a, k := carry[0], x[0]
		row, column := s.iota(tensor.I32, shape, down), s.iota(tensor.I32, shape, across)
		// line repeats along an axis the one element of it that is marked.
		line := func(x, marked *value, axis int) *value {
			return s.broadcast(s.reduce(mesh.Sum, s.where(marked, x, 0), []int{axis}), shape, list.Without(axesOf(x), []int{axis}))
		}
		inRow, inColumn, below := s.each("eq", row, k), s.each("eq", column, k), s.each("gt", row, k)
		sizes := s.where(s.and(inColumn, s.each("ge", row, k)), s.each("abs", a), -1)
		pivot := s.apply(op.ArgExtreme{Combiner: mesh.Max, Axis: down}, s.reduce(mesh.Max, sizes, []int{across}))
		atPivot := s.each("eq", row, s.broadcast(pivot, shape, batch))
		top := line(a, atPivot, down)
		a = s.where(inRow, top, s.where(atPivot, line(a, inRow, down), a))
		corner := line(top, inColumn, across)
		factors := s.div(line(a, inColumn, across), s.where(s.each("eq", corner, 0), 1, corner))
		rest := s.where(s.each("gt", column, k), s.sub(a, s.mul(factors, top)), a)
		return []*value{s.where(below, s.where(inColumn, factors, rest), a), s.add(pivot, 1)}
	})
	return s.succeeded(results[0], s.transpose(results[1], list.Range(1, down+1), []int{0}))
}
