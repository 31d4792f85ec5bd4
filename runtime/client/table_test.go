package client_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
	"github.com/tlua/tlua/runtime/verify"
)

// sample is one argument list of an op, with drawn tensors.
type sample struct {
	*session
	name   string
	args   []any
	inputs []*client.Array
}

func (s sample) with(inputs []*client.Array) []any {
	return op.Fill(s.args, func(op.Sample) (a *client.Array) {
		a, inputs = inputs[0], inputs[1:]
		return a
	})
}

func eachSample(t *testing.T, float tensor.DType, check func(t *testing.T, s sample)) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		for i, args := range def.Samples {
			t.Run(fmt.Sprint(name, "/", i), func(t *testing.T) {
				t.Parallel()
				s := sample{session: open(t, "cpu"), name: name, args: args}
				r := rand.New(rand.NewPCG(7, uint64(i)))
				op.Fill(args, func(from op.Sample) *client.Array {
					s.inputs = append(s.inputs, checked(s.Put(from.Tensor(r, float))))
					return nil
				})
				check(t, s)
			})
		}
	}
}

func TestEveryOpIsDocumentedAndSampled(t *testing.T) {
	// These change no value, or need a mesh or a device, and have tests of their own.
	unsampled := []string{"stop_gradient", "shard", "unshard", "to", "on_device", "device_copy"}
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		needsSamples := !slices.Contains(unsampled, name) && !strings.HasPrefix(name, "comm.")
		if def.Doc == "" || needsSamples && len(def.Samples) == 0 {
			t.Errorf("%s lacks a doc line or samples", name)
		}
	}
}

func TestShardedAgainstWhole(t *testing.T) {
	eachSample(t, tensor.F32, func(_ *testing.T, s sample) { s.verify(8) })
}

// verify compares the op on whole inputs with the op on some layouts of them.
func (s sample) verify(trials int) {
	ctx := s.t.Context()
	apply := func(inputs arrays) (arrays, error) { return s.Call(ctx, s.name, s.with(inputs)...) }
	counterexample, err := verify.Sharding(ctx, s.Client, verify.Options{Trials: trials}, apply, s.inputs...)
	if err != nil || counterexample != "" {
		s.t.Fatal(counterexample, err)
	}
}

// A result that is asked for in blocks must be the same as one made whole, random ones included.
func TestResultsMadeInBlocks(t *testing.T) {
	eachSample(t, tensor.F32, func(t *testing.T, s sample) {
		s.must(s.Seed(3))
		want := s.all(s.name, s.with(s.inputs)...)
		s.must(s.Seed(3))
		got := s.jit(func(inputs []*client.Array) []*client.Array {
			return list.Map(s.all(s.name, s.with(inputs)...), func(y *client.Array) *client.Array {
				specByRank := []string{"", "y*x", "y,x", "x,-,y", "-,y,x,-"}
				return s.one("shard", y, s.spec("x=2,y=3", specByRank[y.Type().Rank()]))
			})
		}, s.inputs...)
		s.wantClose(got, want, 1e-4)
	})
}

func isFloat(a *client.Array) bool { return a.Type().DType.IsFloat() }

// resultsAt applies the op with other values for its floating inputs.
func (s sample) resultsAt(floats arrays) arrays {
	inputs := list.Map(s.inputs, func(a *client.Array) *client.Array {
		if isFloat(a) {
			a, floats = floats[0], floats[1:]
		}
		return a
	})
	return s.all(s.name, s.with(inputs)...)
}

// scalarOf returns a function of the floating inputs of a sample: a fixed weighting of its results.
func (s sample) scalarOf() func(arrays) *client.Array {
	return func(floats arrays) *client.Array { return s.weighted(s.resultsAt(floats)) }
}

// suitsDifferences reports whether the op has a derivative, and results with digits enough to estimate it.
func (s sample) suitsDifferences() bool {
	narrow := func(a *client.Array) bool { return isFloat(a) && a.Type().DType != tensor.F64 }
	return slices.ContainsFunc(s.inputs, isFloat) && !slices.ContainsFunc(s.all(s.name, s.with(s.inputs)...), narrow)
}

// checkGradient compares the gradient of f along random directions with central differences.
func checkGradient(s *session, f func([]*client.Array) *client.Array, at []*client.Array) {
	const h = 1e-6
	value := func(at []*client.Array) float64 {
		s.must(s.Seed(3))
		return s.floats(f(at))[0]
	}
	r := rand.New(rand.NewPCG(11, 13))
	s.must(s.Seed(3))
	for i, gradient := range s.grad(f, at) {
		if !gradient.Type().Equal(at[i].Type()) {
			s.t.Fatalf("the gradient of %v is %v", at[i].Type(), gradient.Type())
		}
		direction := s.normal(r, at[i].Type())
		moved := func(by float64) float64 {
			return value(list.With(at, i, s.one("add", at[i], s.one("mul", direction, by))))
		}
		want, got := (moved(h)-moved(-h))/(2*h), s.floats(s.one("sum", s.one("mul", gradient, direction)))[0]
		if off := math.Abs(got - want); off > 1e-5*(1+math.Abs(want)) || math.IsNaN(off) {
			s.t.Errorf("by input %d the gradient gives %v, and differences %v", i, got, want)
		}
	}
}

func TestGradientsAgainstFiniteDifferences(t *testing.T) {
	eachSample(t, tensor.F64, func(_ *testing.T, s sample) {
		if !s.suitsDifferences() {
			return
		}
		f, at := s.scalarOf(), list.Filter(s.inputs, isFloat)
		checkGradient(s.session, f, at)
		checkGradient(s.session, func(at []*client.Array) *client.Array {
			return s.weighted(s.grad(func(at []*client.Array) *client.Array { return s.one("sin", f(at)) }, at))
		}, at)
	})
}
