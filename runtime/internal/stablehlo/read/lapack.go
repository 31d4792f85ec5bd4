package read

import (
	"regexp"

	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// When JAX lowers jax.numpy.linalg for a CPU, it calls LAPACK, whose settings are letters.
var lapackName = regexp.MustCompile(`^lapack_[sd]([a-z]+)_ffi$`)

// routineOf drops from the name of a LAPACK routine what is the same for all, and its dtype.
func routineOf(target string) string { return lapackName.ReplaceAllString(target, "lapack $1") }

func lapackCalls() lowerings {
	return lowerings{
		"lapack potrf": {1, 0, func(s step) []*value { return s.succeeded(s.cholesky(s.square(s.args[0]), s.letter("uplo") == 'L')) }},
		"lapack getrf": {1, 0, func(s step) []*value { return s.succeeded(s.factorLU(s.matrices(s.args[0]))...) }},
		"lapack geqrf": {1, 0, factorQR}, "Qr": {1, 0, factorQR},
		"lapack orgqr": single(2, multiplyReflections), "ProductOfElementaryHouseholderReflectors": single(2, multiplyReflections),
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
