package predict

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/tensor"
)

// matmulChunks is how many chunks a collective matmul is cut into, so that the collective and the matmul overlap.
const matmulChunks = 8

// runKernel times an ordinary node, with those that are fused into it, on each device that has a block of its result.
func (e *execution) runKernel(n *graph.Node) {
	result, cost := n.Results[0], n.Cost()
	_, model := result.On(e.backend)
	e.flops += cost.Flops
	if isMatmulClass(cost.Class) && !n.Origin.Repeated { // Recomputation does not count towards the MFU.
		e.secondsAtPeak += cost.Flops / model.PeakFlops(computeDType(n))
	}
	if !e.fusion.Stores(result) {
		return
	}
	w := work{reads: e.fusion.reads(n.Args), producer: byKernel, chunks: 1}
	if cost.Class == hardware.Matrix && e.Stack.OverlapProducts {
		w.producer, w.chunks = byChunkedMatmul, matmulChunks
	}
	matmul := e.fusion.epilogueOf(n, w.reads)
	if matmul == nil {
		e.launches++
	}
	timedBytes := int64(-1) // Devices with blocks of one size take the same time.
	for _, t := range e.timelines {
		position, ok := t.position(result)
		if !ok {
			continue
		}
		if bytes := blockBytes(result, position); bytes != timedBytes {
			timedBytes = bytes
			w.seconds = model.Compute(e.kernel(n, w.reads, position))
			if matmul != nil { // An epilogue saves its launch, and the writing and reading of the matmul's result.
				saved := model.Compute(hardware.Kernel{Bytes: 2 * float64(blockBytes(matmul, position))})
				w.seconds = max(w.seconds-saved, 0)
			}
		}
		start := e.occupy(t, w)
		t.countKernel(n.Origin, w.seconds)
		output := availability{w.producer, start, t.clock, w.chunks}
		if chunked := t.values[matmul]; chunked.producer == byChunkedMatmul { // Its epilogue goes chunk by chunk too.
			output = availability{byChunkedMatmul, chunked.start, t.clock, chunked.chunks}
		}
		e.produce(t, n.Results, output)
		e.recordKernel(t, n, position, start)
	}
}

// kernel describes what the device at a position does for a node that reads some stored values.
func (s *simulation) kernel(n *graph.Node, reads []*graph.Value, position int) hardware.Kernel {
	cost := s.localCost(n, position)
	return hardware.Kernel{
		Cost:  cost,
		DType: computeDType(n),
		Bytes: max(memoryTraffic(n, reads, position)-cost.UnreadBytes, 0),
		Flash: s.Stack.Flash,
	}
}

// computeDType is the dtype whose rate a node runs at.
func computeDType(n *graph.Node) tensor.DType {
	if len(n.Args) == 0 {
		return n.Results[0].DType
	}
	return n.Args[0].DType
}

// localCost is the arithmetic of the device at a position. Where the queries of a causal attention are split, the
// device with the last ones has most to do, and the others wait for it.
func (s *simulation) localCost(n *graph.Node, position int) hardware.Cost {
	cost, attr := n.LocalCost(position), n.Results[0].Attr
	if cost.Class != hardware.Attention || attr == nil {
		return cost
	}
	const sequenceAxis = 2 // of [batch, heads, sequence, width]
	m, meshAxes := attr.Mesh(), n.Args[0].Attr.Dim(sequenceAxis)
	last := n.LocalCost(m.Move(position, meshAxes, m.Parts(meshAxes)-1))
	if s.Stack.BalanceAttention {
		cost.Flops = (cost.Flops + last.Flops) / 2
	} else {
		cost.Flops = max(cost.Flops, last.Flops)
	}
	return cost
}

// memoryTraffic is the bytes that a kernel reads and writes on the device at a position.
func memoryTraffic(n *graph.Node, reads []*graph.Value, position int) (bytes float64) {
	for _, v := range reads {
		bytes += float64(blockBytes(v, position))
	}
	for _, v := range n.Results {
		bytes += float64(blockBytes(v, position))
	}
	readsOnlyWhatItWrites := graph.Is[graph.Lookup](n.Op) || n.Cost().Class == hardware.Reindexing
	if readsOnlyWhatItWrites {
		return min(bytes, 2*float64(blockBytes(n.Results[0], position)))
	}
	return bytes
}
