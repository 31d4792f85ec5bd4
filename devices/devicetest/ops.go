package devicetest

import (
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

var floatDTypes = list.Filter(tensor.DTypes(), tensor.DType.IsFloat)

func testOps(t *testing.T, d device.Device) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		t.Run(name, func(t *testing.T) {
			for seed, sample := range def.Samples {
				for _, float := range floatDTypes {
					e := newExample(seed)
					args := op.Fill(sample, func(s op.Sample) *value { return e.param(s.Tensor(e.Rand, float)) })
					testSample(t, d, e, def.Call(e.Builder, args...), float)
				}
			}
		})
	}
}

// testSample checks some results, and then the gradient of each node that they come from.
func testSample(t *testing.T, d device.Device, e *example, results []*value, float tensor.DType) {
	forward, args := e.build(results...)
	tolerance := func(results []*value) func(int) float64 {
		return func(i int) float64 { return max(toleranceOf(float), toleranceOf(results[i].DType)) }
	}
	check(t, d, forward, args, tolerance(forward.Results))

	var gradients []*value
	for _, n := range e.Build(results...).Needed(t.Context()) {
		gradients = append(gradients, e.gradients(n)...)
	}
	backward, args := e.build(gradients...)
	check(t, d, backward, args, tolerance(backward.Results))
}
