package simplify

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Dependencies maps each value of g that is not constant to a parameter that it depends on. The
// random stream is such a parameter. The analysis is structural: 0 * p depends on p.
func Dependencies(g *graph.Graph) map[*graph.Value]*graph.Value {
	causes := make(map[*graph.Value]*graph.Value, len(g.Nodes))
	for _, p := range g.Params {
		causes[p] = p
	}
	for _, n := range g.Nodes {
		if i := slices.IndexFunc(n.Args, func(v *graph.Value) bool { return causes[v] != nil }); i >= 0 {
			for _, v := range n.Results {
				causes[v] = causes[n.Args[i]]
			}
		}
	}
	return causes
}

// maxFolded is the most elements in a folded constant, so that compiling and simulating cost
// nothing by the size of the tensors.
const maxFolded = 256

// folder computes the small constants of one graph, whose nodes it is shown in order.
type folder struct {
	causes map[*graph.Value]*graph.Value
	known  map[*graph.Value]*tensor.Tensor
}

func newFolder(g *graph.Graph) *folder {
	return &folder{Dependencies(g), map[*graph.Value]*tensor.Tensor{}}
}

// fold returns the constants that should replace a node, if any.
func (f *folder) fold(n *graph.Node) []*tensor.Tensor {
	_, ok := n.Op.(graph.Primitive)
	if _, placed := n.Op.(op.Transfer); !ok || placed || slices.ContainsFunc(n.Results, func(v *graph.Value) bool { return f.causes[v] != nil || v.Shape.Size() > maxFolded }) {
		return nil
	}
	args := list.Map(n.Args, func(v *graph.Value) *tensor.Tensor { return f.known[v] })
	if slices.Contains(args, nil) {
		return nil
	}
	results := list.Map(graph.Types(n.Results), tensor.New)
	if eval.Node(context.Background(), nil, n, results, args) != nil { // The fault is reported if the node ever runs.
		return nil
	}
	for i, v := range n.Results {
		f.known[v] = results[i]
	}
	if n.Results[0].IsCheap() {
		return nil
	}
	return results
}
