package plan

import (
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func scanOfLayers(b tracer) *graph.Value {
	x, weights := b.param(nil, 64, 32), b.param(nil, 4, 32, 32)
	layer := func(carry, w []*graph.Value) []*graph.Value {
		return []*graph.Value{b.call("matmul", b.call("matmul", carry[0], w[0]), w[0])}
	}
	return op.AddScan(b.Builder, []*graph.Value{b.call("exp", x)}, []*graph.Value{weights}, 4, false, layer)[0]
}

func conditional(b tracer) *graph.Value {
	x, predicate := b.param(nil, 32, 32), b.Param(tensor.Type{DType: tensor.Bool}, nil, "")
	cube := func() []*graph.Value { return []*graph.Value{b.call("matmul", b.call("matmul", x, x), x)} }
	negate := func() []*graph.Value { return []*graph.Value{b.call("neg", x)} }
	return op.Branch(b.Builder, predicate, cube, negate)[0]
}

func mlp(b tracer) *graph.Value {
	x, up, down := b.param(nil, 64, 32), b.param(nil, 32, 128), b.param(nil, 128, 32)
	return b.call("matmul", b.call("relu", b.call("matmul", x, up)), down)
}

// With nothing to reshard, the cost model has no buffers of its own to add.
func TestTheEstimatedPeakIsTheSimulators(t *testing.T) {
	for name, test := range map[string]struct {
		trace func(tracer) *graph.Value
		// scalarBytes are in computed scalars, which have no layout to choose and so no edge in the cost graph.
		scalarBytes int64
	}{
		"mlp":  {trace: mlp},
		"scan": {trace: scanOfLayers},
		"cond": {trace: conditional, scalarBytes: 1},
	} {
		for _, donated := range [][]int{nil, {0}} {
			b := newTracer()
			p := programOf(b.Build(test.trace(b)), donated...)
			s := newSearch(t.Context(), p, Options{Backend: openBackend("gpu")})
			s.onMesh([]int{1}).explore()
			c := s.candidates[0]
			s.simulate(c)
			if int64(c.peakBytes)+test.scalarBytes != c.prediction.PeakBytes {
				t.Errorf("%s, donating %v: estimated %v bytes, but simulated %v",
					name, donated, c.peakBytes, c.prediction.PeakBytes)
			}
		}
	}
}
