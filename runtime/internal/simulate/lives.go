package simulate

import (
	"slices"

	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/internal/pipeline"
)

// role is what a value's bytes are for.
type role uint8

const (
	temporary role = iota
	result
	activation
	gradient
	argument
	optimizer
	parameter
)

// life is the nodes between which a stored value exists, both included.
type life struct {
	value       *graph.Value
	first, last int
	role        role
}

// lives lists the stored values of a graph, its parameters first.
func (s *simulation) lives(g *graph.Graph, donated []bool) []*life {
	f, end := s.fusion(g), len(g.Nodes)
	var lives []*life
	byValue := make(map[*graph.Value]*life, len(g.Nodes))
	begin := func(v *graph.Value, at int, r role) {
		byValue[v] = &life{v, at, at, r}
		lives = append(lives, byValue[v])
	}
	for _, v := range g.Params {
		begin(v, 0, argument)
	}
	for i, n := range g.Nodes {
		if f.inlined[n.Results[0]] {
			continue
		}
		for _, v := range f.reads(n.Args) {
			l := byValue[v]
			if l.last = i; n.Origin.Backward && v.Node != nil && !v.Node.Origin.Backward {
				l.role = activation
			}
		}
		for _, v := range n.Results {
			begin(v, i, temporary)
		}
	}
	for _, v := range g.Results {
		if byValue[v].last = end; v.Node != nil && g == s.top {
			byValue[v].role = result
		}
	}
	for i, v := range g.Params {
		if i >= len(donated) || !donated[i] {
			byValue[v].last = end
		}
	}
	if g == s.top {
		s.castRoles(lives)
	}
	for i, n := range g.Nodes { // An elementwise result overwrites an argument that dies there.
		if v := n.Results[0]; !f.inlined[v] && n.Cost().Class == graph.Elementwise {
			reads := f.reads(n.Args)
			if reads = slices.DeleteFunc(reads, func(r *graph.Value) bool { return byValue[r].last != i || !r.Block(0).Equal(v.Block(0)) }); len(reads) > 0 {
				byValue[v].first++
			}
			for _, r := range reads {
				if byValue[v].role == result && byValue[r].role >= argument { // It is the next value of some state.
					byValue[v].role = byValue[r].role
				}
			}
		}
	}
	return lives
}

// castRoles finds the parameters, gradients and optimizer state among the values of a program that trains.
// The first include their copies in other dtypes and layouts. The last is the arguments that no gradient needs.
func (s *simulation) castRoles(lives []*life) {
	g, f := s.top, flowOf(s.top, nil, nil)
	weights, needed, gradients := map[*graph.Value]bool{}, map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for i, trained := range s.Trained {
		weights[g.Params[i]] = trained
	}
	for _, n := range g.Nodes {
		_, pipelined := n.Op.(pipeline.Op)
		for _, v := range n.Results {
			weights[v] = len(n.Args) == 1 && weights[n.Args[0]] && !f.follows[v] && v.Shape.Size() == n.Args[0].Shape.Size()
			gradients[v] = !f.precedes[v] && (n.Origin.Backward || pipelined && v.Index > 0 || len(n.Args) == 1 && gradients[n.Args[0]])
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		if n.Origin.Backward || anyMarked(needed, n.Results) {
			mark(needed, n.Args)
		}
	}
	trains := slices.Contains(s.Trained, true)
	for _, l := range lives {
		switch v := l.value; {
		case weights[v]:
			l.role = parameter
		case gradients[v]:
			l.role = gradient
		case v.Node == nil && trains && !needed[v]:
			l.role = optimizer
		}
	}
}
