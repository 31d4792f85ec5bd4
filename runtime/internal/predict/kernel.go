package predict

import (
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

// matmulChunks is how many chunks a collective matmul is cut into, so that the collective and the matmul overlap.
const matmulChunks = 8

// countFlops adds the arithmetic of a node to that of the program.
func (e *execution) countFlops(model sim.Model, n *graph.Node, cost sim.Cost) {
	cost.Flops *= distinctRuns(n)
	e.flops += cost.Flops
	if cost.Class.UsesMatrixUnits() && !n.Origin.Repeated { // Recomputation does not count towards the MFU.
		e.secondsAtPeak += e.timeAtPeak(model, n, cost)
	}
}

// distinctRuns is 1, except inside a shard_map. There a node is the work of one device, and counts for each that has
// values of its own.
func distinctRuns(n *graph.Node) float64 {
	attr := n.Results[0].Attr
	if attr.Combiner() != mesh.Apart {
		return 1
	}
	return float64(attr.Mesh().Parts(attr.Partial()))
}

// runKernel times an ordinary node, with those that are fused into it, on each device that has a block of its result.
func (e *execution) runKernel(n *graph.Node) {
	result, cost := n.Results[0], n.Cost()
	_, model := result.On(e.backend)
	e.countFlops(model, n, cost)
	if o, ok := n.Op.(graph.Assuming); ok && o.Assumption() != "" {
		e.notes[o.Assumption()] = true
	}
	if !e.fusion.Stores(result) {
		return
	}
	w := work{reads: e.fusion.reads(n.Args), producer: byKernel, chunks: 1}
	if cost.Class == sim.Matrix && e.Stack.OverlapProducts {
		w.producer, w.chunks = byChunkedMatmul, matmulChunks
	}
	matmul := e.fusion.epilogueOf(n, w.reads)
	if matmul == nil {
		e.launches += e.launchesOf(n)
	}
	timedBytes := int64(-1) // Devices with blocks of one size take the same time.
	for _, t := range e.timelines {
		position, ok := t.position(result)
		if !ok {
			continue
		}
		if bytes := blockBytes(result, position); bytes != timedBytes {
			timedBytes = bytes
			w.seconds = e.kernelSeconds(model, n, w.reads, position)
			if matmul != nil { // An epilogue saves its launch, and the writing and reading of the matmul's result.
				saved := model.Compute(sim.Kernel{Bytes: 2 * float64(blockBytes(matmul, position))})
				w.seconds = max(w.seconds-saved, 0)
			}
		}
		if isMatmulClass(cost.Class) {
			clear(t.hops)
		}
		start := e.occupy(t, w)
		t.countKernel(n.Origin, w.seconds)
		e.countScores(t, n, w, position)
		output := availability{w.producer, start, t.clock, w.chunks}
		if chunked := t.values[matmul]; chunked.producer == byChunkedMatmul { // Its epilogue goes chunk by chunk too.
			output = availability{byChunkedMatmul, chunked.start, t.clock, chunked.chunks}
		}
		e.produce(t, n.Results, output)
		e.recordKernel(t, n, position, start)
	}
}

// launchesOf is how many kernels the host launches for a node. A product of a stack of weights, or the one that gives
// their gradient, is a grouped matmul.
func (s *simulation) launchesOf(n *graph.Node) int {
	if !s.Stack.LaunchEachExpert || n.Cost().Class != sim.Matrix {
		return 1
	}
	isWeight := func(v *graph.Value) bool { return s.categories[v] == parameter }
	if isGrouped := slices.ContainsFunc(n.Args, isWeight) || s.categories[n.Results[0]] == gradient; !isGrouped {
		return 1
	}
	return max(n.LocalCost(0).Product.Batch, 1)
}
