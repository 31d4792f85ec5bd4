package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Attention maps q, k, v and its [AttentionExtras] to the attended values, and to the logsumexp of each row of
// scores. That second result serves only [AttentionGrad].
//
// Key j is at position j, and query i at i + Diagonal. With Lengths, the queries of a row move back by as many
// positions as it has keys that are not filled.
type Attention struct {
	Scale float64
	// Causal hides the keys after a query's position.
	Causal   bool
	Diagonal int

	// Window, unless 0, hides the keys that are this far from a query, or further.
	Window int `listing:"omitzero"`
	// Chunk, unless 0, cuts the positions into runs of this length, and hides the keys outside a query's own.
	Chunk int `listing:"omitzero"`
	// SoftCap, unless 0, turns each score into SoftCap·tanh(score/SoftCap).
	SoftCap float64 `listing:"omitzero"`
	// These say which extras it has.
	Bias, Sinks, Lengths bool `listing:"omitzero"`
}

// AttentionExtras are the optional arguments of an [Attention], in their order. Each has four axes, and broadcasts
// to the scores, [batch, heads, queries, keys].
type AttentionExtras[T any] struct{ Bias, Sinks, Lengths, Mask *T }

// ExtrasOf names the optional arguments of o. Those that it lacks are nil.
func ExtrasOf[T any](o Attention, args []*T) (extras AttentionExtras[T]) {
	if o.Bias {
		extras.Bias, args = args[0], args[1:]
	}
	if o.Sinks {
		extras.Sinks, args = args[0], args[1:]
	}
	if o.Lengths {
		extras.Lengths, args = args[0], args[1:]
	}
	if len(args) > 0 {
		extras.Mask = args[0]
	}
	return extras
}

// Name keeps "attention" for the kind that has at most a causal mask and a bool one. A host's device that has a
// kernel for that kind is then never handed options that it would ignore.
func (o Attention) Name() string {
	if o == (Attention{Scale: o.Scale, Causal: o.Causal, Diagonal: o.Diagonal}) {
		return "attention"
	}
	return "general_attention"
}

func (Attention) Infer(args []tensor.Type) ([]tensor.Type, error) {
	q := args[0]
	attended := withShape(q, list.With(q.Shape, 3, args[2].Shape[3]))
	logSums := tensor.Type{DType: q.DType.Accumulator(), Shape: q.Shape[:3]}
	return []tensor.Type{attended, logSums}, nil
}

// Rule marks the heads and queries as reduced for the sake of [AttentionGrad], whose results for
// k and v can lack them.
func (Attention) Rule(args []tensor.Type) graph.Rule {
	const batch, head, query, whole = 0, 1, 2, graph.Whole
	r := graph.Rule{Factors: []graph.Factor{batch: {}, head: {Kind: graph.Reduced}, query: {Kind: graph.Reduced}}}
	q, kv := []int{batch, head, query, whole}, []int{batch, head, whole, whole}
	queryHeads, kvHeads := args[0].Shape[1], args[1].Shape[1]
	switch kvHeads {
	case queryHeads:
	case 1: // Multi-query attention: every device needs the one head.
		kv[1] = whole
	default: // Grouped-query attention: a group stays on the device of its kv head.
		r.Factors[head].Divides = kvHeads
	}
	r.Args, r.Results = [][]int{q, kv, kv}, [][]int{q, q[:3]}
	for _, extra := range args[3:] {
		axes := slices.Clone(q)
		for axis := range 3 {
			if extra.Shape[axis] == 1 {
				axes[axis] = whole
			}
		}
		r.Args = append(r.Args, axes)
	}
	return r
}

func (Attention) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	return batchAlongFirstAxis(batch, n, args)
}

// Local moves the diagonal to where the device's queries start.
func (o Attention) Local(args, _ []mesh.Box) graph.Op {
	o.Diagonal += args[0].Start[2]
	return o
}
