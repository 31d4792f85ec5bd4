package exec

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
)

// segment is the nodes of one step, and the values that cross its edge.
type segment struct {
	nodes           []*graph.Node
	placement       placement
	inputs, outputs []*graph.Value
	// has holds its inputs and the results of its nodes.
	has map[*graph.Value]bool
}

func newSegment(p placement) *segment { return &segment{placement: p, has: map[*graph.Value]bool{}} }

// isLocal reports whether each device computes a node alone, with no control flow.
func isLocal(n *graph.Node) bool {
	return !graph.Is[collective.Op](n.Op) && !graph.Is[graph.Nested](n.Op) && !graph.Is[graph.Effect](n.Op)
}

// cut groups consecutive local nodes that the same devices compute, and gives each other node a segment of its own:
// "mul, sum, all_reduce, sqrt" becomes "mul, sum", "all_reduce" and "sqrt". Each segment makes its own copy of the
// cheap values that it uses, such as constants, so that a device can fuse them.
func cut(ctx context.Context, g *graph.Graph) []*segment {
	c := cutter{producers: map[*graph.Value]*segment{}, exported: map[*graph.Value]bool{}}
	for _, n := range graph.Each(ctx, g.Nodes) {
		switch {
		case !isLocal(n):
			c.export(n.Args...)
			c.segments = append(c.segments, &segment{nodes: []*graph.Node{n}})
			c.open = nil
		case !n.Results[0].IsCheap():
			p := placementOfNode(n)
			if c.open == nil || !c.open.placement.equal(p) {
				c.open = newSegment(p)
				c.segments = append(c.segments, c.open)
			}
			c.add(c.open, n)
		}
	}
	c.export(g.Results...)
	return c.segments
}

type cutter struct {
	segments []*segment
	// open is the last segment, if more nodes may join it.
	open *segment
	// producers holds the segment that computes each local value that is not cheap.
	producers map[*graph.Value]*segment
	exported  map[*graph.Value]bool
}

func (c *cutter) add(s *segment, n *graph.Node) {
	for _, arg := range n.Args {
		switch {
		case s.has[arg]:
		case arg.IsCheap():
			c.add(s, arg.Node)
		default:
			c.export(arg)
			s.inputs = append(s.inputs, arg)
			s.has[arg] = true
		}
	}
	s.nodes = append(s.nodes, n)
	for _, v := range n.Results {
		s.has[v] = true
		if !v.IsCheap() {
			c.producers[v] = s
		}
	}
}

// export makes sure that some values are stored, for a later step to read.
func (c *cutter) export(values ...*graph.Value) {
	for _, v := range values {
		producer := c.producers[v]
		if c.exported[v] || producer == nil && !v.IsCheap() {
			continue
		}
		if v.IsCheap() {
			producer = newSegment(placementOf(v))
			c.add(producer, v.Node)
			c.segments = append(c.segments, producer)
			c.open = nil
		}
		producer.outputs = append(producer.outputs, v)
		c.exported[v] = true
	}
}
