package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/tensor"
)

// factorisation calls a routine on matrices of a shape, and returns all its results as one vector.
func factorisation(routine string, d tensor.DType, shape ...int) formula {
	return func(s *script) *graph.Value {
		args := []any{s.input(d, shape...)}
		switch side := shape[len(shape)-1]; routine {
		case "cholesky":
			args[0] = s.call("add", args[0], s.call("mul", s.call("eye", side), 2*side))
		case "solve":
			args = append(args, s.input(d, slices.Concat(shape[:len(shape)-1], []int{64})...))
		}
		var results []any
		for _, result := range s.callAll("linalg."+routine, args...) {
			results = append(results, s.call("reshape", result, []int{-1}))
		}
		return s.call("concat", results, 0)
	}
}

// These sizes are shared out among threads, and those of the conformance suite are not.
func TestLargeFactorisations(t *testing.T) {
	pool := workers.New(3)
	defer pool.Close()
	for _, test := range []struct {
		routine string
		shape   []int
	}{
		{"solve", []int{201, 201}}, {"inv", []int{131, 131}}, {"det", []int{150, 150}}, {"cholesky", []int{203, 203}},
		{"qr", []int{190, 133}}, {"qr", []int{5000, 18}}, {"svd", []int{190, 190}}, {"svd", []int{70, 150}},
		{"eigh", []int{261, 261}}, {"inv", []int{900, 3, 3}}, {"svd", []int{200, 5, 4}},
	} {
		f := factorisation(test.routine, tensor.F64, test.shape...)
		got := f.run(t, newHeap()).Floats()
		if !slices.Equal(got, f.run(t, &heap{Threads: pool}).Floats()) {
			t.Errorf("%v depends on the threads", test)
		}
		isNear := func(x, y float64) bool { return math.Abs(x-y) <= 1e-9*(1+math.Abs(y)) }
		if !slices.EqualFunc(got, f.reference(t).Floats(), isNear) {
			t.Errorf("%v differs from the reference", test)
		}
	}
}

func BenchmarkFactorisations(b *testing.B) {
	for name, f := range map[string]formula{
		"solve":    factorisation("solve", tensor.F32, 512, 512),
		"inv":      factorisation("inv", tensor.F32, 384, 384),
		"inv3":     factorisation("inv", tensor.F32, 20000, 3, 3),
		"cholesky": factorisation("cholesky", tensor.F32, 768, 768),
		"qr":       factorisation("qr", tensor.F32, 512, 256),
		"qr_tall":  factorisation("qr", tensor.F32, 10000, 32),
		"svd":      factorisation("svd", tensor.F32, 256, 256),
		"eigh":     factorisation("eigh", tensor.F32, 256, 256),
	} {
		b.Run(name, func(b *testing.B) { measure(b, f, 1e9, "calls/s") })
	}
}
