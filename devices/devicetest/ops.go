package devicetest

import (
	"maps"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

var floatDTypes = []tensor.DType{tensor.F32, tensor.F64, tensor.BF16, tensor.F16}

func testOps(t *testing.T, d device.Device) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		t.Run(name, func(t *testing.T) {
			for seed, sample := range def.Samples {
				for _, float := range floatDTypes {
					e := newExample(seed)
					testSample(t, d, e, def.Call(e.Builder, e.filled(sample, float).([]any)...), float)
				}
			}
		})
	}
}

// testSample checks some results, and then the gradient of each node that they come from.
func testSample(t *testing.T, d device.Device, e *example, results []*value, float tensor.DType) {
	forward, args := e.build(results...)
	tolerance := func(results []*value) func(int) float64 {
		return func(i int) float64 { return max(tolerances[float], tolerances[results[i].DType]) }
	}
	check(t, d, forward, args, tolerance(forward.Results))

	var gradients []*value
	for _, n := range e.Build(results...).Needed() {
		gradients = append(gradients, e.gradients(n)...)
	}
	backward, args := e.build(gradients...)
	check(t, d, backward, args, tolerance(backward.Results))
}

// filled returns a sample argument with a parameter in place of each [op.Sample].
func (e *example) filled(arg any, float tensor.DType) any {
	switch arg := arg.(type) {
	case op.Sample:
		return e.param(arg.Tensor(e.Rand, float))
	case []any:
		return list.Map(arg, func(item any) any { return e.filled(item, float) })
	case options:
		filled := options{}
		for _, key := range slices.Sorted(maps.Keys(arg)) {
			filled[key] = e.filled(arg[key], float)
		}
		return filled
	default:
		return arg
	}
}
