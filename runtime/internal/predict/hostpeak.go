package predict

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// HostPeak bounds the memory that a run takes of the machine that it really runs on, where every
// device's blocks are and replicas share one. The arguments are not counted.
func HostPeak(ctx context.Context, g *graph.Graph) (peak int64) {
	s, changes := newSimulation(g, nil, Options{}), make([]int64, len(g.Nodes)+2)
	for _, l := range s.lives(g, nil)[len(g.Params):] {
		changes[l.first] += hostBytes(l.value)
		changes[l.last+1] -= hostBytes(l.value)
	}
	var held int64
	for i, change := range changes {
		held += change
		if peak = max(peak, held); i >= len(g.Nodes) {
			continue
		}
		if nested, ok := g.Nodes[i].Op.(graph.Nested); ok {
			peak = max(peak, held+underWay(g.Nodes[i])+slices.Max(list.Map(nested.Regions(), func(g *graph.Graph) int64 { return HostPeak(ctx, g) })))
		}
	}
	return peak
}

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

// underWay is the most that all the stages of a pipeline together keep and carry for its micro-batches.
func underWay(n *graph.Node) (most int64) {
	o, ok := n.Op.(pipeline.Op)
	if !ok {
		return 0
	}
	var carries, held int64
	kept := make([]int64, o.Chunks())
	for chunk, runs := range o.Runs {
		for _, run := range runs {
			r := o.Routine(run.Part, false)
			kept[chunk] += int64(run.Layers) * hostBytes(r.Residuals()...)
			carries = max(carries, hostBytes(r.Results[:r.Gives]...))
		}
	}
	for pass := range o.All() {
		change := kept[pass.Chunk]
		if pass.Chunk == 0 {
			change += carries
		}
		if pass.Backward {
			change = -change
		}
		held += change
		most = max(most, held)
	}
	return most
}
