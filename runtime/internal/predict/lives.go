package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
)

// life is the nodes between which a stored value exists, both included.
type life struct {
	value       *graph.Value
	first, last int
	role        role
}

// lives lists the stored values of a graph, its parameters first. A parameter lasts to the end, unless the
// graph may consume it and reads it.
func (s *simulation) lives(g *graph.Graph, consumed []bool) []*life {
	f, end := s.fusion(g), len(g.Nodes)
	var lives []*life
	byValue := make(map[*graph.Value]*life, len(g.Nodes))
	begin := func(v *graph.Value, first, last int, r role) {
		byValue[v] = &life{v, first, last, r}
		lives = append(lives, byValue[v])
	}
	for _, v := range g.Params {
		begin(v, 0, end, argument)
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
			begin(v, i, i, temporary)
		}
	}
	for i, v := range g.Params {
		if i >= len(consumed) || !consumed[i] {
			byValue[v].last = end
		}
	}
	for _, v := range g.Results {
		if byValue[v].last = end; g == s.top && v.Node != nil {
			byValue[v].role = result
		}
	}
	for i, n := range g.Nodes { // An elementwise result overwrites an argument that dies there.
		dies := func(v *graph.Value) bool { return byValue[v].last == i }
		if v := n.Results[0]; !f.inlined[v] && carried(n) == 0 && slices.ContainsFunc(f.reusable(n), dies) {
			byValue[v].first++
		}
	}
	return lives
}

// outerLives is lives with their roles, less what is counted inside a node: the results of a branch or a
// custom op as they are made, and the state of a loop.
func (s *simulation) outerLives(g *graph.Graph, consumed []bool) []*life {
	lives := s.lives(g, consumed)
	for _, l := range lives {
		if known, ok := s.roles[l.value]; ok {
			l.role = known
		}
		if l.value.Node != nil && madeInside(l.value) {
			l.first++
		}
		if l.last < len(g.Nodes) && carried(g.Nodes[l.last]) > 0 && slices.Contains(s.fusion(g).reusable(g.Nodes[l.last]), l.value) {
			l.last--
		}
	}
	return lives
}

// copies lists the results of a graph inside another that its caller gets a copy of: those that it
// repeats, and the parameters, after some first ones, that it only borrows.
func copies(g *graph.Graph, consumed int) (lives []*life) {
	for i, v := range g.Results {
		if slices.Contains(g.Params[consumed:], v) || slices.Contains(g.Results[:i], v) {
			lives = append(lives, &life{v, len(g.Nodes), len(g.Nodes), temporary})
		}
	}
	return lives
}

// madeInside reports whether a value is counted, while its node runs, as part of a graph inside that.
func madeInside(v *graph.Value) bool {
	switch v.Node.Op.(type) {
	case op.Cond, op.Custom:
		return true
	}
	return v.Index < carried(v.Node)
}

// carried counts the first arguments and results of a loop, which pass from turn to turn.
func carried(n *graph.Node) int {
	switch o := n.Op.(type) {
	case op.Scan:
		return o.Carried
	case op.While:
		return o.Carried
	}
	return 0
}
