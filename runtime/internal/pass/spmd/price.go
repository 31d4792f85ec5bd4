package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// passing is a reduction that stays pending through a node. The zero value is none.
type passing struct {
	// attr gives its axes and its combiner, and args marks the arguments that carry it.
	attr *mesh.Attr
	args []bool
}

// passable returns the reduction that may stay pending through n. That of an argument with other
// users may not: it would then be done twice.
func (p *partitioner) passable(n *graph.Node) passing {
	linear, ok := n.Op.(graph.Linear)
	carries := list.Map(n.Args, func(v *graph.Value) bool { return len(p.layout(v).Partial()) > 0 })
	if !ok || !slices.Contains(carries, true) {
		return passing{}
	}
	first := p.layout(n.Args[slices.Index(carries, true)])
	if slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return sharded(p.layout(v)) && p.layout(v).Mesh() != first.Mesh() }) {
		return passing{}
	}
	axes, alike := mesh.SetOf(first.Partial()), true
	for i, arg := range n.Args {
		if attr := p.layout(arg); carries[i] {
			if p.uses[arg] > 1 || attr.Combiner() != first.Combiner() {
				return passing{}
			}
			axes, alike = axes|mesh.SetOf(attr.Partial()), alike && slices.Equal(attr.Partial(), first.Partial())
		}
	}
	if alike && linear.Commutes(n, carries, first.Combiner()) {
		return passing{first, carries}
	}
	// Any value can be made a pending one for free. For a scalar, such as a term of a global norm, that
	// is always worth it.
	if all := slices.Repeat([]bool{true}, len(n.Args)); n.Results[0].Rank() == 0 && !p.LeavePending && linear.Commutes(n, all, first.Combiner()) {
		return passing{p.attr(first.Mesh(), nil, axes.List(), first.Combiner()), all}
	}
	return passing{}
}

// realise makes a choice of an assignment, unless that is impossible. It counts the bytes of the op's
// own exchange.
func (p *partitioner) realise(n *graph.Node, f factoring, a assignment, pending passing) (c choice, ok bool) {
	if c, ok = p.layOut(n, f, a, pending); !ok {
		return c, false
	}
	mover, moves := n.Op.(graph.Mover)
	windowed, slides := n.Op.(graph.Windowed)
	switch factor := f.exchanged(a); {
	case moves && p.crossesBlocks(n, f, a):
		if c.args = p.settled(n.Args); pending.attr != nil {
			c.args = list.Map(n.Args, p.layout)
		}
		types := graph.Types(n.Args)
		exchange := collective.Exchange{Args: types, From: c.args, Result: n.Results[0].Type, To: c.results[0], Pieces: mover.Pieces(types)}
		c.op, c.bytes = exchange, collective.Worst(exchange)
	case factor >= 0:
		if c.formula, ok = n.Op.(graph.Composite); !ok {
			c.formula = n.Op.(graph.Blockwise).InBlocks(f.mesh.Parts(a[factor]))
		}
		c.bytes = p.statisticsBytes(n, f, a, factor)
	case slides:
		p.addHalo(&c, n, windowed, f)
	}
	return c, true
}

// edgeBytes is what it takes to bring the arguments to a choice, and its results to their users.
func (p *partitioner) edgeBytes(n *graph.Node, c choice) (bytes float64) {
	for i, arg := range n.Args {
		if first := slices.Index(n.Args, arg); first == i || c.args[first] != c.args[i] {
			bytes += p.fetchBytes(arg, c.args[i])
		}
	}
	for i, v := range n.Results {
		bytes += p.deliverBytes(v, c.results[i])
	}
	return bytes
}

// layOut gives the layouts that follow from an assignment, unless they would mix two reductions.
func (p *partitioner) layOut(n *graph.Node, f factoring, a assignment, pending passing) (c choice, ok bool) {
	c = choice{op: n.Op, devices: f.mesh.Parts(slices.Concat(a...))}
	if mesh.SetOf(a...) == 0 && !slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return sharded(p.layout(v)) }) {
		return plain(n), true
	}
	if mesh.SetOf(a...)&mesh.SetOf(pending.attr.Partial()) != 0 {
		return c, false
	}
	for i, arg := range n.Args {
		var partial []int
		if pending.attr != nil && pending.args[i] {
			partial = pending.attr.Partial()
		}
		attr := p.attr(f.mesh, f.dims(a, f.Args[i]), partial, pending.attr.Combiner())
		if p.layout(arg).Mesh() != f.mesh && !splits(attr) && partial == nil { // A plain tensor counts as replicated.
			attr = nil
		}
		c.args = append(c.args, attr)
	}
	c.results, ok = p.outcome(f, a, pending)
	return c, ok
}

// outcome gives the layouts of the results, unless they would mix two reductions.
func (c *costs) outcome(f factoring, a assignment, pending passing) (results []*mesh.Attr, ok bool) {
	for _, factors := range f.Results {
		partial, combiner := pending.attr.Partial(), pending.attr.Combiner()
		for factor, axes := range a {
			if own := f.Factors[factor]; own.Kind == graph.Reduced && len(axes) > 0 && !slices.Contains(factors, factor) {
				if len(partial) > 0 && own.Combiner != combiner {
					return nil, false
				}
				partial, combiner = slices.Concat(partial, axes), own.Combiner
			}
		}
		results = append(results, c.attr(f.mesh, f.dims(a, factors), partial, combiner))
	}
	return results, true
}

// exchanged returns a factor whose split makes devices talk, or -1.
func (f factoring) exchanged(a assignment) int {
	return slices.IndexFunc(list.Range(0, len(a)), func(factor int) bool {
		return f.Factors[factor].Kind == graph.Exchanged && f.mesh.Parts(a[factor]) > 1
	})
}

// crossesBlocks reports whether a mover shifts data along an axis that is split on either side.
func (p *partitioner) crossesBlocks(n *graph.Node, f factoring, a assignment) bool {
	return f.exchanged(a) >= 0 || slices.ContainsFunc(list.Range(0, len(n.Args)), func(i int) bool {
		own, _ := f.project(p.layout(n.Args[i]), f.Args[i])
		return f.exchanged(own) >= 0
	})
}

// statisticsBytes guesses what a composite moves when its rows are split: two all-reduces of a
// float for each row.
func (p *partitioner) statisticsBytes(n *graph.Node, f factoring, a assignment, factor int) float64 {
	rows := p.attr(f.mesh, f.dims(a, f.Args[0]), nil, mesh.Sum).Block(n.Args[0].Shape, 0).Shape
	rows[slices.Index(f.Args[0], factor)] = 1
	parts := float64(f.mesh.Parts(a[factor]))
	return 2 * 2 * (parts - 1) / parts * 4 * float64(rows.Size())
}

// deliverBytes is what it takes to give the users of v what they would like, starting from a layout.
func (p *partitioner) deliverBytes(v *graph.Value, attr *mesh.Attr) (bytes float64) {
	wishes := p.wishes[v]
	if len(wishes) == 0 && !p.LeavePending {
		wishes = []*mesh.Attr{p.intern(attr.Reduced())}
	}
	have := []*mesh.Attr{attr}
	for _, wish := range wishes {
		bytes += slices.Min(list.Map(have, func(from *mesh.Attr) float64 { return p.route(v.Type, from, wish).Bytes }))
		have = append(have, wish)
	}
	return bytes
}
