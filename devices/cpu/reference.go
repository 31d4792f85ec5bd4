package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerReference(c *compiler, n *graph.Node, args []*value) []*value {
	args = list.Map(args, c.dense)
	results := list.Map(n.Results, func(v *graph.Value) *value { return c.result(v.DType, v.Shape, nil) })
	c.emit(newReferenceStep(n, results, args, split.Reference))
	return results
}

// referenceStep runs the reference kernel of a node on row-major values. Where the op's sharding
// rule allows, it does so in bands, which spreads the work over the threads.
type referenceStep struct {
	node          *graph.Node
	results, args []*value
	bands         *bands // nil if the kernel runs once, on one thread
}

// newReferenceStep takes the cost of one element, in the units of package split.
func newReferenceStep(n *graph.Node, results, args []*value, costEach float64) *referenceStep {
	typeOf := func(v *value) tensor.Type { return v.Type }
	return &referenceStep{n, results, args, bandsOf(n.Op, list.Map(args, typeOf), list.Map(results, typeOf), costEach)}
}

func (s *referenceStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.args...), writes: slots(s.results...)}
}

func (s *referenceStep) run(ctx context.Context, env device.Env, f frame) error {
	results, args := list.Map(s.results, f.tensor), list.Map(s.args, f.tensor)
	if s.bands == nil {
		return eval.Node(ctx, env, s.node, results, args)
	}
	return s.bands.run(ctx, env, s.node, slices.Concat(args, results))
}
