package plan

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/predict"
)

// span is some moments, both ends included.
type span struct{ first, last int }

// sketch is a graph as the simulator sees it.
type sketch struct {
	predict.Sketch
	graph *graph.Graph
	turns float64
	span
}

// sketch numbers the moments of a graph that runs some turns, and of the graphs inside it.
func (m *model) sketch(quotes *predict.Quotes, g *graph.Graph, own predict.Sketch, turns float64) {
	s := &sketch{Sketch: own, graph: g, turns: turns, span: span{first: m.moments}}
	for _, p := range g.Params {
		m.sketches[p] = s
	}
	phase := 0
	for i, n := range g.Nodes {
		if i > 0 && n.Origin.Backward != g.Nodes[i-1].Origin.Backward {
			phase++
		}
		first := m.moments
		if scan, ok := n.Op.(op.Scan); ok {
			m.sketch(quotes, scan.Body, quotes.Sketch(scan.Body, scan.Carried, scan.Carried, nil), turns*float64(scan.Length))
		} else if nested, ok := n.Op.(graph.Nested); ok {
			for _, region := range nested.Regions() {
				m.sketch(quotes, region, quotes.Sketch(region, len(region.Params), len(region.Results), nil), turns)
			}
		}
		m.spans[n], m.phases[n], m.moments = span{first, m.moments}, phase, m.moments+1
		for _, v := range n.Results {
			m.sketches[v] = s
		}
	}
	s.last, m.moments = m.moments, m.moments+1
}

// during returns the moments of a node of a sketch or, if it is nil, the last one.
func (m *model) during(s *sketch, n *graph.Node) span {
	if n == nil {
		return span{s.last, s.last}
	}
	return m.spans[n]
}

// life returns the moments at which a value is stored. What a graph inside another is given counts outside.
func (m *model) life(v *graph.Value) span {
	s := m.sketches[v]
	life, stored := s.Lives[v]
	if !stored || v.Node == nil && s.graph != m.graph {
		return span{0, -1}
	}
	at := func(i int) span {
		if i >= len(s.graph.Nodes) {
			return m.during(s, nil)
		}
		return m.during(s, s.graph.Nodes[i])
	}
	return span{at(life[0]).first, at(life[1]).last}
}
