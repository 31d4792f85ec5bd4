package client_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// The formula of an op may mask a NaN or an infinity of its own, as many do at zero. That must not stop a program.
func TestNoOpStopsOnWhatItHides(t *testing.T) {
	eachSample(t, tensor.F32, func(t *testing.T, s sample) {
		floats := list.Filter(s.inputs, isFloat)
		zeros := list.Map(floats, func(a *client.Array) *client.Array { return s.one("zeros_like", a) })
		for _, at := range []arrays{floats, zeros} {
			compute := func() (arrays, error) {
				results, gradients, err := s.Grad(t.Context(), s.totalAndResults, at...)
				return slices.Concat(results, gradients), err
			}
			s.SetNaNStop(client.NoStop)
			values, err := compute()
			if err != nil || len(floats) == 0 {
				continue // It has no gradient, or refuses zeros.
			}
			isBad := func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }
			hasBad := slices.ContainsFunc(slices.Concat(list.Map(values, s.floats)...), isBad)
			s.SetNaNStop(client.StopOnNaNOrInfinity)
			if _, err := compute(); err != nil && !hasBad {
				t.Errorf("all its results and gradients are finite, but: %v", err)
			}
		}
	})
}

// totalAndResults applies the op to other floating inputs, and returns the sum of its results before them.
func (s sample) totalAndResults(floats arrays) (arrays, error) {
	inputs := list.Map(s.inputs, func(a *client.Array) *client.Array {
		if isFloat(a) {
			a, floats = floats[0], floats[1:]
		}
		return a
	})
	results, err := s.Call(s.t.Context(), s.name, s.with(inputs)...)
	if err != nil {
		return nil, err
	}
	return slices.Insert(results, 0, s.weighted(results)), nil
}
