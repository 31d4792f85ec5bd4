package client_test

import (
	"math"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

func eachFloat8Sample(t *testing.T, check func(s sample, d tensor.DType)) {
	isFloat8 := func(d tensor.DType) bool { return d.IsFloat() && d.Size() == 1 }
	for _, d := range list.Filter(tensor.DTypes(), isFloat8) {
		t.Run(d.String(), func(t *testing.T) {
			eachSample(t, d, func(_ *testing.T, s sample) { check(s, d) })
		})
	}
}

func (s *session) castFloats(arrays []*client.Array, d tensor.DType) []*client.Array {
	return list.Map(arrays, func(a *client.Array) *client.Array {
		if !isFloat(a) {
			return a
		}
		return s.one("cast", a, d.String())
	})
}

// wantRounded checks results against exact ones that are rounded to their dtypes. The tolerance is in steps of d at the
// largest element.
func (s *session) wantRounded(got, exact []*client.Array, d tensor.DType, steps float64) {
	s.t.Helper()
	want := make([]*client.Array, len(exact))
	for i := range exact {
		want[i] = s.one("cast", exact[i], got[i].Type().DType.String())
	}
	s.wantClose(got, want, math.Ldexp(steps, 1-d.Precision()))
}

// With three bits or four, an op cannot afford to round on its way.
func TestEveryOpOnFloat8RoundsOnce(t *testing.T) {
	eachFloat8Sample(t, func(s sample, d tensor.DType) {
		s.must(s.Seed(3))
		got := s.all(s.name, s.with(s.inputs)...)
		s.must(s.Seed(3))
		exact := s.all(s.name, s.with(s.castFloats(s.inputs, tensor.F32))...)
		s.wantRounded(got, exact, d, 0)
	})
}

func TestEveryGradientOnFloat8(t *testing.T) {
	eachFloat8Sample(t, func(s sample, d tensor.DType) {
		at := list.Filter(s.inputs, isFloat)
		if len(at) == 0 {
			return
		}
		s.must(s.Seed(3))
		got := s.grad(s.scalarOf(), at)
		s.must(s.Seed(3))
		s.wantRounded(got, s.grad(s.scalarOf(), s.castFloats(at, tensor.F32)), d, 2)
	})
}

// Verify draws layouts at random, and some leave a device an empty block.
func TestEveryOpOnShardedFloat8(t *testing.T) {
	eachFloat8Sample(t, func(s sample, _ tensor.DType) { s.verify(2) })
}
