// Package cpu is the device that computes on this machine's processor.
//
// Compiling has three parts. Epilogues are fused into matmuls (epilogue.go). The graph is lowered to a list of
// steps on numbered buffers (lower.go): a value is a strided view of a buffer, so that reindexing moves no data,
// and neighbouring elementwise ops share one step (fuse.go). Then memory is planned (memory.go).
//
// Results are the same, bit for bit, for any number of threads.
package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/device"
)

// Device is the processor as a [device.Device].
type Device struct{}

// Compile prepares a graph to run, in time that is linear in its size.
func (Device) Compile(source device.Graph) (p device.Program, err error) {
	if _, err := kernel.Level(); err != nil {
		return nil, err
	}
	defer graph.Catch(&err)
	g, ctx := source.(eval.Graph).Graph, source.(eval.Graph).Context
	if slices.ContainsFunc(g.Nodes, mustDecompose) {
		g = eval.Expand(ctx, g, func(n *graph.Node) bool { return !mustDecompose(n) })
	}
	g = fuseIndexing(ctx, pruneTopK(ctx, g))
	return lower(ctx, fuseEpilogues(ctx, g)), nil
}

func mustDecompose(n *graph.Node) bool {
	_, composite := n.Op.(graph.Composite)
	return composite && lowererOf(n) == nil
}
