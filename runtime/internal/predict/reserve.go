package predict

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// A framework holds more than the tensors that the program needs at each moment. This file adds its buckets, and what
// its allocator reserves.

// withBuckets adds the buckets of a layer to the buffers of its graph. FSDP gathers all of a layer's weights before it
// starts, and reduces all of its gradients after it ends. Meanwhile the next layer's weights arrive in another bucket,
// and the last layer's gradients leave from one.
func (s *simulation) withBuckets(g *graph.Graph, buffers []*buffer) []*buffer {
	if !s.Stack.Buckets {
		return buffers
	}
	gathered, unreduced := map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for _, n := range graph.Each(s.ctx, g.Nodes) {
		o, isCollective := n.Op.(collective.Op)
		switch {
		case !isCollective:
		case o.Kind() == "all_gather" && s.categories[n.Results[0]] == parameter:
			mark(gathered, n.Results)
		case len(n.Args[0].Attr.Partial()) > 0 && s.categories[n.Results[0]] == gradient:
			mark(unreduced, s.kernelsOf(g).reads(n.Args))
		}
	}
	throughout := Range{0, len(g.Nodes)}
	var ofNeighbours []*buffer
	for _, b := range graph.Each(s.ctx, buffers) {
		if gathered[b.value] {
			b.Range = throughout
		} else if unreduced[b.value] {
			b.Last = throughout.Last
		}
		if gathered[b.value] && s.Stack.OverlapGathers || unreduced[b.value] && s.Stack.OverlapGradients {
			ofNeighbours = append(ofNeighbours, &buffer{b.value, throughout, b.category})
		}
	}
	return append(buffers, ofNeighbours...)
}

// gradientBuckets returns the buffers in which DDP would keep the gradients of the program's pipelines. They are as
// large as the weights that train, as the layers have those.
func (s *simulation) gradientBuckets() (buckets []*buffer) {
	if !s.Stack.GradientBuckets {
		return nil
	}
	for _, n := range graph.Each(s.ctx, s.program.Nodes) {
		o, _ := n.Op.(pipeline.Op)
		for i, trains := range o.Source.Wanted {
			if trains {
				buckets = append(buckets, &buffer{n.Args[i], Range{0, len(s.program.Nodes)}, gradient})
			}
		}
	}
	return buckets
}

// reserved is what the allocator takes from the device for a peak.
//
// One that caches keeps the blocks that were freed, and cannot join them. So the largest tensor of the passes finds
// none that is large enough, and is added to all that is cached. Among the others some share lies in gaps. The weights,
// their gradients and the optimiser's state are allocated once, and leave no gaps.
//
// With 40 GB of those, 30 GB of activations of which the logits have 4, and a share of 0.1, it is 70 + 4 + 3 GB.
func (s *simulation) reserved(peak HighWater) int64 {
	var transient, largest int64
	for _, a := range peak.allocations {
		if a.category == activation || a.category == temporary {
			transient += a.bytes
			largest = max(largest, min(a.bytes, blockBytes(a.value, 0))) // It may stand for that of many layers.
		}
	}
	reserved := peak.Bytes + int64(s.Stack.Fragmentation*float64(transient))
	if s.Stack.CachingAllocator {
		reserved += largest
	}
	return reserved
}
