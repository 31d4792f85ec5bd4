package client_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// session is a client whose errors end a test, so that calls nest.
type session struct {
	*client.Client
	t testing.TB
}

type arrays = []*client.Array

func open(t testing.TB, backend string) *session {
	return &session{newClient(t, client.Options{Backend: backend}), t}
}

func newClient(t testing.TB, options client.Options) *client.Client {
	c := checked(client.New(options))
	t.Cleanup(c.Close)
	return c
}

func (s *session) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *session) all(name string, args ...any) []*client.Array {
	results, err := s.Call(s.t.Context(), name, args...)
	s.must(err)
	return results
}

func (s *session) one(name string, args ...any) *client.Array { return s.all(name, args...)[0] }

func (s *session) spec(meshText, text string) *mesh.Attr {
	m, err := mesh.Parse(meshText)
	s.must(err)
	attr, err := m.Spec(text)
	s.must(err)
	return attr
}

func (s *session) floats(a *client.Array) []float64 {
	x, err := s.Fetch(s.t.Context(), a)
	s.must(err)
	return x.Floats()
}

func (s *session) normal(r *rand.Rand, t tensor.Type) *client.Array {
	x := tensor.New(t)
	x.SetFloats(list.Map(x.Floats(), func(float64) float64 { return r.NormFloat64() }))
	return checked(s.Put(x))
}

// infallible makes a function that can be traced of one that reports its failures to the test.
func infallible(f func([]*client.Array) []*client.Array) client.Func {
	return func(args []*client.Array) ([]*client.Array, error) { return f(args), nil }
}

func (s *session) jit(f func([]*client.Array) []*client.Array, args ...*client.Array) []*client.Array {
	program, captured, err := s.Jit(s.t.Context(), client.JitOptions{}, infallible(f), args)
	s.must(err)
	return checked(program.Run(s.t.Context(), slices.Concat(args, captured)...))
}

func (s *session) grad(f func([]*client.Array) *client.Array, at []*client.Array) []*client.Array {
	loss := func(at arrays) (arrays, error) { return arrays{f(at)}, nil }
	_, gradients, err := s.Grad(s.t.Context(), loss, at...)
	s.must(err)
	return gradients
}

// weighted adds up the floating elements of some arrays, each with a different fixed weight.
func (s *session) weighted(arrays []*client.Array) *client.Array {
	total := s.one("zeros", []int{}, "f64")
	for i, a := range list.Filter(arrays, isFloat) {
		shape := a.Type().Shape
		angles := s.one("arange", i, i+shape.Size(), map[string]any{"dtype": "f64"})
		weights := s.one("cast", s.one("cos", s.one("reshape", angles, []int(shape))), a.Type().DType.String())
		total = s.one("add", total, s.one("sum", s.one("mul", a, weights)))
	}
	return total
}

// wantClose allows an error relative to the largest element.
func (s *session) wantClose(got, want []*client.Array, tolerance float64) {
	s.t.Helper()
	if len(got) != len(want) {
		s.t.Fatalf("got %d results, want %d", len(got), len(want))
	}
	for i := range want {
		if !got[i].Type().Equal(want[i].Type()) {
			s.t.Fatalf("result %d is %v, want %v", i, got[i].Type(), want[i].Type())
		}
		values, wanted, scale := s.floats(got[i]), s.floats(want[i]), 1.0
		for _, w := range wanted {
			if math.Abs(w) <= math.MaxFloat64 {
				scale = max(scale, math.Abs(w))
			}
		}
		for k, w := range wanted {
			g := values[k]
			isClose := g == w || math.Abs(g-w) <= tolerance*scale
			if bothNaN := math.IsNaN(g) && math.IsNaN(w); !isClose && !bothNaN {
				s.t.Fatalf("result %d has %v at element %d, want %v", i, g, k, w)
			}
		}
	}
}
