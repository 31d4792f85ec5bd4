package plan

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// pinning writes the way of each site into the graph as constraints, so that the result is an ordinary
// program. A value is constrained on both sides of each change of layout, and elsewhere needs no constraint.
type pinning struct {
	*outline
	board *board
	ways  []*way
	// moved marks the values that some user needs in another layout.
	moved map[*graph.Value]bool
	made  map[constrained]*graph.Value
}

type constrained struct {
	value *graph.Value
	attr  *mesh.Attr
}

// pin returns the graph with a way for each site.
func (o *outline) pin(b *board, ways []*way) *graph.Graph {
	p := pinning{o, b, ways, map[*graph.Value]bool{}, map[constrained]*graph.Value{}}
	for _, u := range o.uses {
		if p.moves(u) || u.user != nil && u.to.site.stops() {
			p.moved[u.value] = true
		}
	}
	return p.rewrite(o.graph)
}

func (p *pinning) madeIn(from end) *mesh.Attr {
	return p.board.stack(p.ways[from.site.index].Results[from.index], from.stacked)
}

func (p *pinning) neededIn(to end) *mesh.Attr {
	return p.board.stack(p.ways[to.site.index].Args[to.index], to.stacked)
}

func (p *pinning) moves(u *use) bool {
	return u.from.site != nil && p.madeIn(u.from) != p.board.behind(u.via, p.neededIn(u.to))
}

func (p *pinning) rewrite(g *graph.Graph) *graph.Graph {
	b := graph.NewBuilder()
	params := list.Map(g.Params, func(v *graph.Value) *graph.Value {
		if from := p.sources[v]; g == p.graph && !from.site.plain() {
			return b.Param(v.Type, p.madeIn(from), v.Device)
		}
		return b.Param(v.Type, v.Attr, v.Device)
	})
	results := graph.Walk(g, params, func(n *graph.Node, args []*graph.Value) []*graph.Value { return p.node(b, n, args) })
	for i, u := range p.exits[g] {
		b.Origin = originOf(g.Results[i])
		results[i] = p.deliver(b, u, results[i])
	}
	pinned := b.Build(results...)
	pinned.Draws = g.Draws
	return pinned
}

func (p *pinning) node(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
	b.Origin = n.Origin
	for i, u := range p.args[n] {
		args[i] = p.deliver(b, u, args[i])
	}
	o := n.Op
	if _, open := o.(op.Constrain); open {
		return args
	}
	if nested, ok := o.(graph.Nested); ok && !p.own[n.Results[0]] {
		o = nested.WithRegions(list.Map(nested.Regions(), p.rewrite))
	}
	results := b.Apply(o, args...)
	for i, v := range n.Results {
		if from := p.sources[v]; from.site != nil && !from.site.fixed && (p.moved[v] || !p.board.implied(p.ways[from.site.index])) {
			results[i] = p.constrain(b, results[i], p.madeIn(from))
		}
	}
	return results
}

// deliver constrains a value for one use, unless it would arrive like that anyway.
func (p *pinning) deliver(b *graph.Builder, u *use, v *graph.Value) *graph.Value {
	if u == nil {
		return v
	}
	to := u.to.site
	switch {
	case to.plain() && to.stops() && u.user == nil && v.Rank() == 0, to.fixed && !to.stops():
		return v
	case p.moves(u):
		if origin := originOf(u.value); origin.Backward == b.Origin.Backward && len(p.madeIn(u.from).Partial()) > 0 {
			defer func(own graph.Origin) { b.Origin = own }(b.Origin)
			b.Origin = origin // A reduction is blamed on the op that left it pending.
		}
	case v.Rank() == 0, !to.stops() && (!v.IsCheap() || p.board.implied(p.ways[to.index])):
		return v
	}
	return p.constrain(b, v, p.neededIn(u.to))
}

func (p *pinning) constrain(b *graph.Builder, v *graph.Value, attr *mesh.Attr) *graph.Value {
	if known, ok := v.Producer().(op.Shard); ok && known.Attr == attr {
		return v
	}
	key := constrained{v, attr}
	if p.made[key] == nil {
		p.made[key] = b.Apply(op.Shard{Attr: attr}, v)[0]
	}
	return p.made[key]
}

// implied reports whether the layouts of the stored arguments alone make the partitioner take a way.
func (b *board) implied(w *way) bool {
	if w.followed == nil {
		given := slices.Clone(w.Args)
		for i, arg := range w.kind.Args {
			if arg.IsCheap() {
				given[i] = b.Own(arg, nil)
			}
		}
		w.followed = &spmd.Way{}
		*w.followed = b.Follow(w.kind.Subject, given)
	}
	return w.Equal(*w.followed) && !w.carries()
}
