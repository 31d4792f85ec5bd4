package read

import (
	"regexp"
	"strings"

	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// When JAX lowers jax.numpy.linalg for a CPU, it calls LAPACK, whose settings are letters.
var lapackName = regexp.MustCompile(`^lapack_[sd]([a-z]+)_ffi$`)

// lapackRoutine makes "lapack potrf" of lapack_spotrf_ffi or lapack_dpotrf_ffi. It leaves any other name as it is.
func lapackRoutine(target string) string { return lapackName.ReplaceAllString(target, "lapack $1") }

func lapackCalls() lowerings {
	return lowerings{
		"lapack potrf": {1, 0, func(s statement) []*value {
			return s.withStatus(s.cholesky(s.squareMatrices(s.args[0]), s.letter("uplo", "LU") == 'L'))
		}},
		"lapack getrf": {1, 0, func(s statement) []*value {
			return s.withStatus(s.factorLU(s.matrices(s.args[0]))...)
		}},
		"lapack geqrf": {1, 0, factorQR},
		"lapack orgqr": single(2, householderProduct),
		"lapack trsm":  single(2, triangularSolve),
		"lapack syevd": {1, 0, symmetricEigen},
		"lapack gesdd": {1, 0, singularValues},

		// For a TPU, JAX has other names for two of them.
		"Qr": {1, 0, factorQR},
		"ProductOfElementaryHouseholderReflectors": single(2, householderProduct),
	}
}

// letter returns a setting that is one of some letters.
func (s statement) letter(name, choices string) rune {
	letter := rune(s.config().int(name, 'A', 'Z'))
	s.require(strings.ContainsRune(choices, letter), "%s must be one of the letters %s, got %c", name, choices, letter)
	return letter
}

// withStatus adds a status of 0 to some results. A failure shows as NaN in them, as JAX would make it.
func (s statement) withStatus(results ...*value) []*value {
	a := s.args[0]
	return append(results, s.splat(s.literal(0, tensor.I32), a.Shape[:a.Rank()-2]))
}

func triangularSolve(s statement) *value {
	return s.solve(triangularSystem{
		left:         s.letter("side", "LR") == 'L',
		lower:        s.letter("uplo", "LU") == 'L',
		unitDiagonal: s.letter("diag", "UN") == 'U',
		transposed:   s.letter("trans_x", "NTC") != 'N',
	})
}

func symmetricEigen(s statement) []*value {
	s.config().ignore("mode") // It says whether the vectors are wanted. We always give them.
	factors := s.call("linalg.eigh", s.symmetric(s.squareMatrices(s.args[0]), s.letter("uplo", "LU") == 'L'))
	values, vectors := factors[0], factors[1]
	return s.withStatus(vectors, values)
}

// singularValues returns its operand, which LAPACK uses as scratch space, and then s, u, vt and the status.
func singularValues(s statement) []*value {
	s.require(len(s.declared) == 5, "it has 5 results, got %d", len(s.declared))
	a := s.matrices(s.args[0])
	factors := s.call("linalg.svd", a)
	u, values, vt := factors[0], factors[1], factors[2]
	if s.letter("mode", "ASN") == 'N' {
		return s.withStatus(a, values, op.Zeros(s.Builder, s.declared[2]), op.Zeros(s.Builder, s.declared[3]))
	}
	isThin := u.Equal(s.declared[2]) && vt.Equal(s.declared[3])
	s.require(isThin, "only the thin SVD is supported; pass full_matrices=False")
	return s.withStatus(a, values, u, vt)
}
