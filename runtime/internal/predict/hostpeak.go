package predict

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// HostPeak bounds the memory that a run takes of the machine that it really runs on. That holds the blocks of every
// device, but only one copy for all replicas. The arguments are not counted.
func HostPeak(ctx context.Context, g *graph.Graph) int64 {
	return newSimulation(ctx, g, nil, Options{}).hostPeak(g)
}

func (s *simulation) hostPeak(g *graph.Graph) (peak int64) {
	profile := NewProfile(len(g.Nodes) + 1)
	for _, b := range graph.Each(s.ctx, s.buffers(g, nil)[len(g.Params):]) {
		profile.Add(b.Range, hostBytes(b.value))
	}
	for step, bytes := range profile.totals() {
		if step < len(g.Nodes) {
			bytes += s.hostPeakInside(g.Nodes[step])
		}
		peak = max(peak, bytes)
	}
	return peak
}

// hostPeakInside is the most that the regions of a node hold.
func (s *simulation) hostPeakInside(n *graph.Node) (peak int64) {
	for _, region := range n.Regions() {
		peak = max(peak, s.hostPeak(region))
	}
	if o, ok := n.Op.(pipeline.Op); ok {
		peak += s.hostPeakInFlight(o)
	}
	return peak
}

// hostPeakInFlight is the most that all the stages of a pipeline together hold for its micro-batches: the activations
// that each chunk keeps, and for each micro-batch the values that it carries from chunk to chunk.
func (s *simulation) hostPeakInFlight(o pipeline.Op) (peak int64) {
	var carried int64
	left := make([][pipeline.PhaseCount]int64, o.Chunks()) // what each phase of a chunk leaves for the next
	for chunk, runs := range graph.Each(s.ctx, o.Layers) {
		for _, run := range runs {
			for phase, r := range o.Parts[run.Part].Routines {
				left[chunk][phase] += int64(run.Layers) * hostBytes(r.Residuals()...)
				carried = max(carried, hostBytes(r.Results[:r.Gives]...))
			}
		}
	}
	left[0][pipeline.Forward] += carried

	var held int64
	for pass := range o.All() {
		graph.CheckContext(s.ctx)
		held += left[pass.Chunk][pass.Phase]
		peak = max(peak, held)
		if pass.Phase != pipeline.Forward {
			held -= left[pass.Chunk][pass.Phase-1]
		}
	}
	return peak
}

// hostBytes bounds the size of all the different blocks of some values.
func hostBytes(values ...*graph.Value) (bytes int64) {
	for _, v := range values {
		blocks := 1
		if v.Attr != nil {
			blocks = v.Attr.Blocks() / v.Attr.Mesh().Parts(v.Attr.Replicas())
		}
		bytes += int64(blocks) * blockBytes(v, 0)
	}
	return bytes
}
