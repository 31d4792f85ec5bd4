package predict

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// overlap says which kernels a collective can run beside.
type overlap uint8

const (
	// blocking holds up all kernels.
	blocking overlap = iota
	// asynchronous holds up only the kernels that need its result.
	asynchronous
	// unchunked is an all-to-all that is asynchronous, but that no matmul can take or feed piece by piece.
	unchunked
	// besideOtherMicroBatch is an all-to-all that holds up no kernel, since those of another micro-batch run meanwhile.
	// It only occupies its links.
	besideOtherMicroBatch
	// prefetched is an all-gather of weights or a copy from the host, which can also run during the layer before.
	prefetched
	// deferred is a reduction of gradients or a copy to the host, which can also run during the layer after.
	deferred
)

// crossesLayers reports whether the collective can leave its own layer, or its own iteration of a loop.
func (o overlap) crossesLayers() bool { return o == prefetched || o == deferred }

// overlapOf returns how the software stack runs a collective of some kind.
func (e *execution) overlapOf(n *graph.Node, kind string) overlap {
	arg, stack := n.Args[0], e.Stack
	gathersWeights := kind == "all_gather" && e.path.IsWeight(arg)
	reducesGradients := len(arg.Attr.Partial()) > 0 && e.path.IsOutput(n.Results[0])
	movesMemory := graph.Is[graph.MemoryMove](n.Op)
	possible, enabled := asynchronous, stack.OverlapActivations || stack.OverlapProducts
	switch {
	case gathersWeights:
		possible, enabled = prefetched, stack.OverlapGathers
	case reducesGradients:
		possible, enabled = deferred, stack.OverlapGradients
	case movesMemory && e.hostResidents[arg] && e.path.IsWeight(arg):
		possible, enabled = prefetched, stack.OverlapGathers
	case movesMemory && !e.hostResidents[arg] && e.path.IsOutput(n.Results[0]):
		possible, enabled = deferred, stack.OverlapGradients
	case kind == "all_to_all" && stack.OverlapAllToAll && !e.isProgram():
		return besideOtherMicroBatch
	case kind == "all_to_all":
		possible = unchunked
	}
	if !enabled {
		return blocking
	}
	return possible
}

// CriticalPath is the chain of matmuls that runs through a graph. Weights on their way in and gradients on their way
// out lie off it, so their collectives can run early or late.
type CriticalPath struct {
	// downstream marks the values that depend on some of the chain, and upstream those that some of it depends on.
	downstream, upstream map[*graph.Value]bool
}

// criticalPathOf finds the chain in a graph. In the body of a loop it also comes in at some parameters, and goes on
// from some results.
func criticalPathOf(ctx context.Context, g *graph.Graph, entries, exits []*graph.Value) CriticalPath {
	p := CriticalPath{make(map[*graph.Value]bool, len(g.Nodes)), make(map[*graph.Value]bool, len(g.Nodes))}
	mark(p.downstream, entries)
	mark(p.upstream, exits)
	onChain := make([]bool, len(g.Nodes))
	for i, n := range graph.Each(ctx, g.Nodes) {
		onChain[i] = mayHoldMatmul(n)
		if onChain[i] || anyMarked(p.downstream, n.Args) {
			mark(p.downstream, n.Results)
		}
	}
	for i, n := range graph.EachBackward(ctx, g.Nodes) {
		if onChain[i] || anyMarked(p.upstream, n.Results) {
			mark(p.upstream, n.Args)
		}
	}
	return p
}

// IsWeight reports whether a value waits for no matmul, and so can be gathered early.
func (p CriticalPath) IsWeight(v *graph.Value) bool { return !p.downstream[v] }

// IsOutput reports whether no matmul waits for a value, which so can be reduced late.
func (p CriticalPath) IsOutput(v *graph.Value) bool { return !p.upstream[v] }

// mayHoldMatmul reports whether a node is a matmul or an attention, or may have one inside.
func mayHoldMatmul(n *graph.Node) bool {
	return graph.Is[graph.Nested](n.Op) || graph.Is[graph.UserDefined](n.Op) || isMatmulClass(n.Cost().Class)
}

func mark(set map[*graph.Value]bool, values []*graph.Value) {
	for _, v := range values {
		set[v] = true
	}
}

func anyMarked(set map[*graph.Value]bool, values []*graph.Value) bool {
	return slices.ContainsFunc(values, func(v *graph.Value) bool { return set[v] })
}
