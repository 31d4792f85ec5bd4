package op_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

type options = map[string]any

func f64Tensor(values []float64, shape ...int) *tensor.Tensor {
	x := tensor.New(tensor.Type{DType: tensor.F64, Shape: shape})
	x.SetFloats(values)
	return x
}

func randomTensor(r *rand.Rand, shape ...int) *tensor.Tensor {
	values := make([]float64, tensor.Shape(shape).Size())
	for i := range values {
		values[i] = r.NormFloat64()
	}
	return f64Tensor(values, shape...)
}

// trace calls a row of the table, with a parameter for each tensor.
func trace(b *graph.Builder, name string, args ...any) (results []*graph.Value, inputs []*tensor.Tensor) {
	def, err := op.Lookup(name)
	if err != nil {
		b.Fail("%w", err)
	}
	var asParameter func(arg any) any
	asParameter = func(arg any) any {
		switch arg := arg.(type) {
		case *tensor.Tensor:
			inputs = append(inputs, arg)
			return b.Param(arg.Type(), nil, "")
		case []any:
			return list.Map(arg, asParameter)
		}
		return arg
	}
	args = list.Map(args, asParameter)
	return def.Call(b, args...), inputs
}

func evaluate(g *graph.Graph, inputs []*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	g = eval.Expand(context.Background(), g, nil)
	outputs := graph.Walk(g, inputs, func(n *graph.Node, args []*tensor.Tensor) []*tensor.Tensor {
		results := list.Map(graph.Types(n.Results), tensor.New)
		if err == nil {
			err = eval.Node(context.Background(), nil, n, results, args)
		}
		return results
	})
	return outputs, err
}

func tryOp(name string, args ...any) (_ []*tensor.Tensor, err error) {
	defer graph.Catch(&err)
	b := graph.NewBuilder()
	results, inputs := trace(b, name, args...)
	return evaluate(b.Build(results...), inputs)
}

func runOp(t *testing.T, name string, args ...any) []*tensor.Tensor {
	t.Helper()
	results, err := tryOp(name, args...)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return results
}

func wantClose(t *testing.T, got, want []float64, tolerance float64) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(tolerance, tolerance), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// The larger sizes span several panels, and the long matrices take paths of their own.
func TestLinalgFactorsRebuildTheMatrix(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	shapes := [][2]int{{1, 1}, {1, 5}, {5, 1}, {6, 6}, {7, 6}, {6, 7}, {40, 3}, {3, 40}, {70, 70}, {150, 140}}
	for _, sides := range shapes {
		t.Run(fmt.Sprint(sides), func(t *testing.T) {
			m, n := sides[0], sides[1]
			call := func(name string, args ...any) *tensor.Tensor { return runOp(t, name, args...)[0] }
			equal := func(got, want *tensor.Tensor) {
				t.Helper()
				wantClose(t, got.Floats(), want.Floats(), 1e-8)
			}
			flip := func(x *tensor.Tensor) *tensor.Tensor { return call("transpose", x, []int{0, 2, 1}) }
			identity := func(k int) *tensor.Tensor { return call("broadcast_to", call("eye", k), []int{2, k, k}) }
			orthonormal := func(q *tensor.Tensor) {
				t.Helper()
				equal(call("matmul", flip(q), q), identity(q.Shape()[2]))
			}
			scaled := func(u, s *tensor.Tensor) *tensor.Tensor { return call("mul", u, call("unsqueeze", s, 1)) }
			a, b := randomTensor(r, 2, m, n), randomTensor(r, 2, m, 3)

			qr := runOp(t, "linalg.qr", a)
			equal(call("matmul", qr[0], qr[1]), a)
			equal(call("triu", qr[1]), qr[1])
			orthonormal(qr[0])

			svd := runOp(t, "linalg.svd", a)
			equal(call("matmul", scaled(svd[0], svd[1]), svd[2]), a)
			equal(call("sort", svd[1], -1, options{"descending": true}), svd[1])
			orthonormal(svd[0])
			orthonormal(flip(svd[2]))

			fitted := call("matmul", a, call("linalg.lstsq", a, b))
			equal(call("matmul", flip(a), fitted), call("matmul", flip(a), b)) // The normal equations.

			definite := call("add", call("matmul", a, flip(a)), identity(m))
			equal(call("matmul", definite, call("linalg.solve", definite, b)), b)
			equal(call("matmul", definite, call("linalg.inv", definite)), identity(m))
			l := call("linalg.cholesky", definite)
			equal(call("matmul", l, flip(l)), definite)
			equal(call("tril", l), l)

			eigh := runOp(t, "linalg.eigh", definite)
			equal(call("matmul", scaled(eigh[1], eigh[0]), flip(eigh[1])), definite)
			equal(call("sort", eigh[0], -1), eigh[0])
			equal(call("prod", eigh[0], -1), call("linalg.det", definite))
			orthonormal(eigh[1])
		})
	}
}

func TestLinalgTypes(t *testing.T) {
	of := func(d tensor.DType, shape ...int) *tensor.Tensor {
		return tensor.New(tensor.Type{DType: d, Shape: shape})
	}
	for _, test := range []struct {
		name, want string
		args       []any
	}{
		{"solve", "[f32[4,3]]", []any{of(tensor.I32, 4, 3, 3), of(tensor.I64, 3)}},
		{"solve", "[f64[4,5,3,0]]", []any{of(tensor.F32, 4, 1, 3, 3), of(tensor.F64, 5, 3, 0)}},
		{"inv", "[bf16[0,3,3]]", []any{of(tensor.BF16, 0, 3, 3)}},
		{"det", "[f32[]]", []any{of(tensor.Bool, 2, 2)}},
		{"qr", "[f16[0,0] f16[0,3]]", []any{of(tensor.F16, 0, 3)}},
		{"svd", "[f32[2,3,0] f32[2,0] f32[2,0,0]]", []any{of(tensor.U8, 2, 3, 0)}},
		{"eigh", "[f32[0] f32[0,0]]", []any{of(tensor.I32, 0, 0)}},
		{"lstsq", "[f16[2]]", []any{of(tensor.F16, 5, 2), of(tensor.I32, 5)}},
		{"norm", "[f32[1,3,1]]", []any{of(tensor.I8, 2, 3, 4), []int{2, 0}, options{"ord": 2, "keepdims": true}}},
	} {
		got := fmt.Sprint(list.Map(runOp(t, "linalg."+test.name, test.args...), (*tensor.Tensor).Type))
		if got != test.want {
			t.Errorf("%s gives %s, want %s", test.name, got, test.want)
		}
	}
}

func TestLinalgOfNothing(t *testing.T) {
	wantClose(t, runOp(t, "linalg.det", f64Tensor(nil, 2, 0, 0))[0].Floats(), []float64{1, 1}, 0)
	wantClose(t, runOp(t, "linalg.lstsq", f64Tensor(nil, 0, 2), f64Tensor(nil, 0))[0].Floats(), []float64{0, 0}, 0)
	wantClose(t, runOp(t, "linalg.norm", f64Tensor(nil, 0, 2), options{"ord": 2})[0].Floats(), []float64{0}, 0)
}

func TestLinalgGivesNaNForTheBadMatrixAlone(t *testing.T) {
	good := []float64{2, 1, 1, 3}
	check := func(name string, bad []float64) {
		args := []any{f64Tensor(slices.Concat(bad, good), 2, 2, 2)}
		if name == "solve" || name == "lstsq" {
			args = append(args, f64Tensor([]float64{1, 2}, 2))
		}
		for _, result := range runOp(t, "linalg."+name, args...) {
			values := result.Floats()
			half := len(values) / 2
			if len(list.Filter(values[:half], math.IsNaN)) != half || slices.ContainsFunc(values[half:], math.IsNaN) {
				t.Errorf("%s of %v and %v gives %v", name, bad, good, values)
			}
		}
	}
	for _, name := range []string{"solve", "inv", "det", "cholesky", "qr", "svd", "eigh", "lstsq"} {
		check(name, []float64{1, math.NaN(), 0, 1})
		check(name, []float64{1, 0, 0, math.Inf(-1)})
	}
	check("solve", []float64{1, 2, 2, 4})
	check("inv", []float64{0, 0, 0, 0})
	check("cholesky", []float64{1, 2, 2, 1})
}

func TestLinalgAtTheEndsOfTheRange(t *testing.T) {
	for _, scale := range []float64{0x1p-1040, 0x1p1020} {
		a := f64Tensor([]float64{2 * scale, scale, scale, 2 * scale}, 2, 2)
		unscaled := func(x *tensor.Tensor) []float64 {
			return list.Map(x.Floats(), func(v float64) float64 { return v / scale })
		}
		wantClose(t, unscaled(runOp(t, "linalg.svd", a)[1]), []float64{3, 1}, 1e-9)
		wantClose(t, unscaled(runOp(t, "linalg.eigh", a)[0]), []float64{1, 3}, 1e-9)
		wantClose(t, unscaled(runOp(t, "linalg.qr", a)[1])[:1], []float64{-math.Sqrt(5)}, 1e-9)
	}
	lopsided := f64Tensor([]float64{1e200, 0, 0, 0, 1e200, 0, 0, 0, 1e-300}, 3, 3)
	wantClose(t, runOp(t, "linalg.det", lopsided)[0].Floats(), []float64{1e100}, 1e-12)
}

func TestLinalgRefuses(t *testing.T) {
	zeros := func(shape ...int) *tensor.Tensor { return tensor.New(tensor.Type{DType: tensor.F32, Shape: shape}) }
	for _, test := range []struct {
		name, want string
		args       []any
	}{
		{"inv", "at least 2 axes, got f32[3]", []any{zeros(3)}},
		{"eigh", "must be square, got 2×3", []any{zeros(2, 3)}},
		{"solve", "must be square, got 2×3", []any{zeros(2, 3), zeros(2)}},
		{"solve", "as many rows", []any{zeros(2, 2), zeros(3)}},
		{"solve", "as many rows", []any{zeros(2, 2), 1}},
		{"lstsq", "do not broadcast", []any{zeros(2, 3, 3), zeros(4, 3, 1)}},
		{"lstsq", "rcond must be at least 0", []any{zeros(3, 3), zeros(3), options{"rcond": -1}}},
		{"norm", "one axis or two", []any{zeros(2, 2, 2), options{"ord": 1}}},
		{"norm", "for matrices, got 3", []any{zeros(2, 2), options{"ord": 3}}},
		{"norm", "ord must be a number", []any{zeros(2), options{"ord": "fro"}}},
	} {
		_, err := tryOp("linalg."+test.name, test.args...)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want an error with %q", test.name, err, test.want)
		}
	}
}

func BenchmarkSmallMatrices(b *testing.B) {
	for _, name := range []string{"linalg.inv", "linalg.det"} {
		for _, side := range []int{3, 8, 32} {
			matrices := randomTensor(rand.New(rand.NewPCG(1, 2)), 1<<16/(side*side), side, side)
			b.Run(fmt.Sprint(name, side), func(b *testing.B) {
				for b.Loop() {
					if _, err := tryOp(name, matrices); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
