package simplify

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Dependencies maps each value of g that is not constant to a parameter that it depends on. The
// random stream is such a parameter. The analysis is structural: 0 * p depends on p.
func Dependencies(ctx context.Context, g *graph.Graph) map[*graph.Value]*graph.Value {
	parameterOf := make(map[*graph.Value]*graph.Value, len(g.Nodes))
	for _, p := range g.Params {
		parameterOf[p] = p
	}
	for _, n := range graph.Each(ctx, g.Nodes) {
		varying := slices.IndexFunc(n.Args, func(v *graph.Value) bool { return parameterOf[v] != nil })
		if varying < 0 {
			continue
		}
		for _, v := range n.Results {
			parameterOf[v] = parameterOf[n.Args[varying]]
		}
	}
	return parameterOf
}

// maxFolded is the most elements in a folded constant, so that compiling and simulating cost
// nothing by the size of the tensors.
const maxFolded = 256

// evaluate computes and remembers the results of a primitive node, if they are small constants. Otherwise it
// returns nil.
func (s *simplifier) evaluate(ctx context.Context, n *graph.Node) []*tensor.Tensor {
	unfoldable := func(v *graph.Value) bool { return s.dependencies[v] != nil || v.Shape.Size() > maxFolded }
	if isCopy(n) || slices.ContainsFunc(n.Results, unfoldable) {
		return nil
	}
	args := list.Map(n.Args, func(v *graph.Value) *tensor.Tensor { return s.constants[v] })
	if slices.Contains(args, nil) {
		return nil
	}
	results := list.Map(graph.Types(n.Results), tensor.New)
	if err := eval.Node(ctx, nil, n, results, args); err != nil {
		return nil // The fault is reported if the node ever runs.
	}
	for i, v := range n.Results {
		s.constants[v] = results[i]
	}
	return results
}
