package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

// remedyDepth is how many ops may lie between a parameter and a collective that it is blamed for.
const remedyDepth = 6

// Remedy is a layout for a parameter.
type Remedy struct {
	Param int
	Attr  *mesh.Attr
}

// Adviser finds layouts of the parameters of a partitioned graph that would make a collective needless.
type Adviser struct {
	costs *costs
	graph *graph.Graph
	users map[*graph.Value][]*graph.Node
}

// NewAdviser indexes a partitioned graph.
func NewAdviser(g *graph.Graph) *Adviser {
	a := &Adviser{newCosts(), g, map[*graph.Value][]*graph.Node{}}
	for _, n := range g.Nodes {
		for _, arg := range n.Args {
			a.users[arg] = append(a.users[arg], n)
		}
	}
	return a
}

// Remedies returns layouts that together remove a collective, or nil if it knows none. They add no
// other, as long as the ops around keep their present choices.
func (a *Adviser) Remedies(n *graph.Node) []Remedy {
	if !isReshard(n) {
		return nil
	}
	end := n.Results[0]
	for len(a.users[end]) == 1 && isReshard(a.users[end][0]) && a.users[end][0].Results[0].Attr != nil {
		end = a.users[end][0].Results[0]
	}
	var remedies []Remedy
	if !a.arrange(n.Args[0], end.Attr, n, remedyDepth, &remedies) {
		return nil
	}
	return remedies
}

// arrange reports whether v can come out in a layout with no traffic, for the sake of one user.
func (a *Adviser) arrange(v *graph.Value, want *mesh.Attr, user *graph.Node, depth int, remedies *[]Remedy) bool {
	n := v.Node
	switch {
	case !a.moves(v, v.Attr, want):
		return true
	case len(want.Partial()) > 0 || !want.Mesh().Equal(v.Attr.Mesh()) || depth == 0 || a.disturbs(v, want, user):
		return false
	case n == nil:
		remedy := Remedy{slices.Index(a.graph.Params, v), want}
		if i := slices.IndexFunc(*remedies, func(r Remedy) bool { return r.Param == remedy.Param }); i >= 0 {
			return (*remedies)[i].Attr.Equal(want)
		}
		*remedies = append(*remedies, remedy)
		return true
	case isReshard(n):
		return a.arrange(n.Args[0], want, n, depth, remedies)
	}
	if _, shardable := n.Op.(graph.Shardable); !shardable || len(n.Results) > 1 {
		return false
	}
	f := factoring{ruleOf(n), want.Mesh(), true}
	assigned, displaced := f.project(want, f.Results[0])
	// Undoing the split of a whole layer would remove its all-reduce, but is no advice, and changes what
	// is best for the ops before it.
	if mesh.SetOf(v.Attr.Partial())&^mesh.SetOf(assigned...) != 0 && slices.ContainsFunc(n.Args, isComputed) {
		return false
	}
	for i, arg := range n.Args {
		needed, err := f.mesh.Attr(f.dims(assigned, f.Args[i]), nil, mesh.Sum)
		if err != nil || len(displaced) > 0 || !a.arrange(arg, needed, n, depth-1, remedies) {
			return false
		}
	}
	return true
}

func isComputed(v *graph.Value) bool {
	for v.Node != nil && isReshard(v.Node) {
		v = v.Node.Args[0]
	}
	return v.Node != nil
}

func (a *Adviser) moves(v *graph.Value, from, to *mesh.Attr) bool {
	return a.costs.route(v.Type, a.costs.intern(from), a.costs.intern(to)).Bytes > 0
}

// disturbs reports whether another user of v would need data moved if v had a new layout.
func (a *Adviser) disturbs(v *graph.Value, layout *mesh.Attr, user *graph.Node) bool {
	return slices.ContainsFunc(a.users[v], func(other *graph.Node) bool {
		needed := v.Attr
		if isReshard(other) {
			needed = other.Results[0].Attr
		}
		return other != user && a.moves(v, layout, needed)
	})
}
