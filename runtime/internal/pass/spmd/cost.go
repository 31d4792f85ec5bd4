package spmd

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// The partitioner knows no hardware. The cost of a choice is the bytes that the busiest device receives.

// reshardingBytes is the cost of bringing the arguments to a lowering, and its results to their users.
func (p *partitioner) reshardingBytes(n *graph.Node, l lowering) (bytes float64) {
	for i, arg := range graph.Each(p.ctx, n.Args) {
		first := slices.Index(n.Args, arg)
		alreadyCounted := first < i && l.args[first] == l.args[i]
		if !alreadyCounted {
			bytes += p.argumentBytes(arg, l.args[i])
		}
	}
	for i, v := range n.Results {
		bytes += p.resultBytes(v, l.results[i])
	}
	return bytes
}

// argumentBytes is what [partitioner.reshard] would move.
func (p *partitioner) argumentBytes(v *graph.Value, to *mesh.Attr) (bytes float64) {
	if !v.IsCheap() {
		_, route := p.nearestCopy(v, to)
		return route.Bytes
	}
	l := p.rematerialization(v.Node, to)
	for i, attr := range l.args {
		bytes += p.argumentBytes(v.Node.Args[i], attr)
	}
	return bytes + p.route(v.Type, l.results[0], to).Bytes
}

// resultBytes is the cost of giving the users of v the layouts that they request, if it is computed in a given one.
// Each copy is made from the nearest of those before it.
func (p *partitioner) resultBytes(v *graph.Value, computed *mesh.Attr) (bytes float64) {
	requests := p.requests[v]
	if len(requests) == 0 && !p.LeavePending {
		requests = []*mesh.Attr{p.intern(computed.Reduced())}
	}
	available := []*mesh.Attr{computed}
	for _, to := range requests {
		least := math.Inf(1)
		for _, from := range available {
			least = min(least, p.route(v.Type, from, to).Bytes)
		}
		bytes += least
		available = append(available, to)
	}
	return bytes
}

// rowStatisticsBytes estimates what an op such as softmax moves when the axis that it normalises is split: it
// all-reduces two floats for each row, such as the maximum and the sum.
func (p *partitioner) rowStatisticsBytes(n *graph.Node, r meshRule, s factorSharding, factor int) float64 {
	const (
		allReduces = 2
		floatBytes = 4
	)
	rows := p.attr(r.mesh, r.splits(s, r.Args[0]), nil, mesh.Sum).Block(n.Args[0].Shape, 0).Shape
	rows[slices.Index(r.Args[0], factor)] = 1
	group := float64(r.mesh.Parts(s[factor]))
	receivedPerByte := 2 * (group - 1) / group
	return allReduces * receivedPerByte * floatBytes * float64(rows.Size())
}

// traffic is the cost of a whole distributed graph. A conditional counts as its dearer branch.
func (c *cache) traffic(g *graph.Graph) (bytes float64) {
	for _, n := range graph.Each(c.ctx, g.Nodes) {
		if loop, ok := graph.LoopOf(n.Op); ok && loop.Counted() {
			bytes += float64(loop.Length) * c.traffic(loop.Body)
			continue
		}
		switch o := n.Op.(type) {
		case collective.Op:
			bytes += collective.Worst(c.ctx, o)
		case graph.Nested:
			bytes += slices.Max(list.Map(o.Regions(), c.traffic))
		}
	}
	return bytes
}
