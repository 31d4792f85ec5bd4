// Package simplify shrinks a graph whose gradients have all been taken: it drops unused nodes,
// merges equal ones, lets ops rewrite themselves, and folds small constants.
package simplify

import (
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Graph returns a simpler graph with the same parameters and results.
func Graph(g *graph.Graph) *graph.Graph {
	needed := *g
	needed.Nodes = g.Needed()
	seen, folder := nodeSet{}, newFolder(&needed)
	placed := slices.ContainsFunc(needed.Nodes, func(n *graph.Node) bool { _, ok := n.Op.(op.Transfer); return ok })
	return graph.Rebuild(&needed, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		o := n.Op
		if values := folder.fold(n); values != nil {
			return list.Map(values, func(x *tensor.Tensor) *graph.Value { return seen.apply(b, op.Constant{Value: x}, nil)[0] })
		}
		if nested, ok := o.(graph.Nested); ok {
			o = nested.WithRegions(list.Map(nested.Regions(), Graph))
		}
		if s, ok := o.(graph.Simplifier); ok {
			if simpler := s.Simplify(b, args); simpler != nil {
				return simpler
			}
		}
		if placed && folder.causes[n.Results[0]] == nil && !n.Results[0].IsCheap() {
			return b.Apply(o, args...) // Merging two equal constants would tie their users to one device.
		}
		return seen.apply(b, o, args)
	})
}

// nodeSet finds an earlier node with the same op and arguments.
type nodeSet map[nodeKey][]*graph.Node

type nodeKey struct {
	name        string
	first, last *graph.Value
	contents    string
}

// maxRivals keeps the search linear where many nodes share a key, as the slices of one tensor do.
const maxRivals = 16

func (s nodeSet) apply(b *graph.Builder, o graph.Op, args []*graph.Value) []*graph.Value {
	key := nodeKey{name: o.Name()}
	if len(args) > 0 {
		key.first, key.last = args[0], args[len(args)-1]
	}
	if constant, ok := o.(op.Constant); ok && constant.Value.Type().Rank() == 0 {
		key.contents = string(tensor.Data[byte](constant.Value))
	}
	switch o.(type) {
	case graph.Nested, op.Custom, op.Transfer: // Too costly to compare, or free to be placed apart.
		return b.Apply(o, args...)
	}
	rivals := s[key]
	for _, n := range rivals[max(len(rivals)-maxRivals, 0):] {
		if slices.Equal(n.Args, args) && reflect.DeepEqual(n.Op, o) {
			return n.Results
		}
	}
	results := b.Apply(o, args...)
	if len(results) > 0 {
		s[key] = append(rivals, results[0].Node)
	}
	return results
}
