package simplify

import (
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// subexpressions finds an earlier node with the same op and arguments.
type subexpressions map[nodeKey][]*graph.Node

// nodeKey is a cheap part of a node. Ops hold slices, so they cannot be keys themselves.
type nodeKey struct {
	name              string
	firstArg, lastArg *graph.Value
	// scalar holds the bytes of a 0-d constant.
	scalar string
}

// maxCandidates keeps the search linear where many nodes share a key, as the slices of one tensor do.
const maxCandidates = 16

// apply is [graph.Builder.Apply], but returns the results of an equal node if there is one.
func (s subexpressions) apply(b *graph.Builder, o graph.Op, args []*graph.Value) []*graph.Value {
	key := keyOf(o, args)
	candidates := s[key]
	for _, n := range candidates[max(len(candidates)-maxCandidates, 0):] {
		if slices.Equal(n.Args, args) && reflect.DeepEqual(n.Op, o) {
			return n.Results
		}
	}
	results := b.Apply(o, args...)
	s[key] = append(candidates, results[0].Node)
	return results
}

func keyOf(o graph.Op, args []*graph.Value) nodeKey {
	key := nodeKey{name: o.Name()}
	if len(args) > 0 {
		key.firstArg, key.lastArg = args[0], args[len(args)-1]
	}
	if constant, ok := o.(graph.Literal); ok && constant.Literal().Type().Rank() == 0 {
		key.scalar = string(tensor.Data[byte](constant.Literal()))
	}
	return key
}
