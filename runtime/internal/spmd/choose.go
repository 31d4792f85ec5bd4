package spmd

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/op"
)

type direction bool

const (
	forward  direction = false
	backward direction = true
)

// choice is one way to compute a node.
type choice struct {
	// args holds the layout in which each argument is needed, and results those that come out.
	args, results []*mesh.Attr
	// op is what computes the results from there. Nil says that they are the arguments.
	op graph.Op
	// decompose says that the formula of a composite op is partitioned in its place.
	decompose bool

	// bytes is what the choice moves, and devices is how many share its work.
	bytes   float64
	devices int
}

func (p *partitioner) choose(n *graph.Node, d direction) choice {
	switch o := n.Op.(type) {
	case op.Shard:
		return passThrough(p.intern(o.Attr))
	case op.ShardLike:
		return passThrough(p.intern(p.layout(n.Args[1]).Reduced()))
	case op.Barrier:
		c := passThrough(p.settled(n.Args)...)
		if d == backward { // What is recomputed has no say in how the forward pass keeps things.
			c.args = nil
		}
		return c
	case op.Transfer:
		if o.From == o.To && !n.Args[0].IsCheap() {
			return passThrough(nil)
		}
		return plain(n)
	case graph.Nested:
		return p.chooseControl(n)
	}
	m := p.meshOf(n)
	if m == nil {
		return plain(n)
	}
	if custom, ok := n.Op.(op.Custom); ok {
		if needed, results, ok := custom.Layouts(p.onMesh(m, n.Args)); ok {
			return choice{args: list.Map(needed, p.intern), results: list.Map(results, p.intern), op: custom}
		}
	}
	f := factoring{ruleOf(n), m, p.NoExchanges}
	var best choice
	consider := func(c choice, ok bool) {
		if ok && (best.results == nil || cmp.Or(cmp.Compare(c.bytes, best.bytes), best.devices-c.devices) < 0) {
			best = c
		}
	}
	assignments := p.candidates(n, f, d)
	if pending := p.passable(n); pending != nil && d == forward {
		for _, a := range assignments {
			consider(p.price(n, f, a, pending))
		}
	}
	for _, a := range assignments {
		consider(p.price(n, f, a, nil))
	}
	return best
}

// plain computes a node once, on no mesh.
func plain(n *graph.Node) choice {
	_, custom := n.Op.(op.Custom)
	return choice{args: make([]*mesh.Attr, len(n.Args)), results: make([]*mesh.Attr, len(n.Results)), op: n.Op, decompose: custom}
}

// onMesh returns the layouts of some values, with plain ones as replicated.
func (p *partitioner) onMesh(m *mesh.Mesh, values []*graph.Value) []*mesh.Attr {
	return list.Map(values, func(v *graph.Value) *mesh.Attr { return cmp.Or(p.layout(v), m.Replicated(v.Rank())) })
}

func passThrough(attrs ...*mesh.Attr) choice { return choice{args: attrs, results: attrs} }

// settled returns the layouts of some values with no reduction pending.
func (p *partitioner) settled(values []*graph.Value) []*mesh.Attr {
	return list.Map(values, func(v *graph.Value) *mesh.Attr { return p.intern(p.layout(v).Reduced()) })
}

// meshOf returns the mesh of a node's sharded arguments or, if there are none, of a user that
// wants its result split. Nil leaves the node plain.
func (p *partitioner) meshOf(n *graph.Node) (m *mesh.Mesh) {
	for _, arg := range n.Args {
		own := p.layout(arg).Mesh()
		if m != nil && own != nil && own != m {
			fail(n, "its arguments are on different meshes, %v and %v; shard one onto the mesh of the other", m, own)
		}
		m = cmp.Or(m, own)
	}
	for _, v := range n.Results {
		if i := slices.IndexFunc(p.wishes[v], splits); m == nil && i >= 0 && !isCheap(n) {
			m = p.wishes[v][i].Mesh()
		}
	}
	return m
}

func splits(attr *mesh.Attr) bool { return setOf(attr.Dims()...) != 0 }

func ruleOf(n *graph.Node) graph.Rule {
	if shardable, ok := n.Op.(graph.Shardable); ok {
		return shardable.Rule(graph.Types(n.Args))
	}
	return graph.WholeRule(graph.Types(n.Args), graph.Types(n.Results))
}

// candidates lists the assignments worth pricing, in order of preference. Going forward, they keep
// every split on which the arguments agree: the layout that the user asked for is the one that runs.
func (p *partitioner) candidates(n *graph.Node, f factoring, d direction) []assignment {
	var given, wished []assignment
	var displaced []int
	joint, agree := make(assignment, len(f.Factors)), true
	for i, arg := range n.Args {
		if attr := p.layout(arg); splits(attr) {
			a, left := f.project(attr, f.Args[i])
			refined, fits := refine(joint, a)
			given, joint, agree = append(given, a), refined, agree && fits
			displaced = append(displaced, list.Without(left, displaced)...)
		}
	}
	for i, v := range n.Results {
		for _, wish := range p.wishes[v] {
			if wish.Mesh() == f.mesh && !isCheap(n) {
				a, _ := f.project(wish, f.Results[i])
				wished = append(wished, a)
			}
		}
	}
	var all []assignment
	_, mover := n.Op.(graph.Mover)
	if d == backward || mover {
		all = slices.Clone(wished)
	}
	all = append(all, joint)
	for _, wish := range wished {
		refined, _ := refine(joint, wish)
		all = append(all, refined)
	}
	if !agree || len(displaced) > 0 {
		all = append(all, f.alternatives(undisputed(given, len(f.Factors)), slices.Concat(given, wished), displaced)...)
	}
	return distinct(all)
}

func distinct(all []assignment) (kept []assignment) {
	for _, a := range all {
		if !slices.ContainsFunc(kept, func(b assignment) bool { return slices.EqualFunc(a, b, slices.Equal) }) {
			kept = append(kept, a)
		}
	}
	return kept
}

// passable returns the layout of an argument whose pending reduction may stay pending through n.
// One that has other users does not: it would then be reduced twice.
func (p *partitioner) passable(n *graph.Node) (pending *mesh.Attr) {
	linear, ok := n.Op.(graph.Linear)
	if !ok {
		return nil
	}
	which := make([]bool, len(n.Args))
	for i, arg := range n.Args {
		attr := p.layout(arg)
		if which[i] = len(attr.Partial()) > 0; !which[i] {
			continue
		}
		pending = cmp.Or(pending, attr)
		if p.uses[arg] > 1 || attr.Combiner() != pending.Combiner() || !slices.Equal(attr.Partial(), pending.Partial()) {
			return nil
		}
	}
	if pending == nil || !linear.Commutes(n, which, pending.Combiner()) {
		return nil
	}
	return pending
}

// price makes a choice of an assignment. Pending, unless nil, names a reduction to leave undone.
func (p *partitioner) price(n *graph.Node, f factoring, a assignment, pending *mesh.Attr) (c choice, ok bool) {
	if c, ok = p.layOut(n, f, a, pending); !ok {
		return c, false
	}
	if mover, ok := n.Op.(graph.Mover); ok && p.crossesBlocks(n, f, a) {
		if c.args = p.settled(n.Args); pending != nil {
			c.args = list.Map(n.Args, p.layout)
		}
		types := graph.Types(n.Args)
		exchange := collective.Exchange{Args: types, From: c.args, Result: n.Results[0].Type, To: c.results[0], Pieces: mover.Pieces(types)}
		c.op, c.bytes = exchange, collective.Worst(exchange)
	} else if factor := f.exchanged(a); factor >= 0 {
		c.decompose, c.bytes = true, p.statisticsBytes(n, f, a, factor)
	}
	for i, arg := range n.Args {
		if first := slices.Index(n.Args, arg); first == i || c.args[first] != c.args[i] {
			c.bytes += p.fetchBytes(arg, c.args[i])
		}
	}
	for i, v := range n.Results {
		c.bytes += p.deliverBytes(v, c.results[i])
	}
	return c, true
}

// layOut gives the layouts that follow from an assignment, unless they would mix two reductions.
func (p *partitioner) layOut(n *graph.Node, f factoring, a assignment, pending *mesh.Attr) (c choice, ok bool) {
	c = choice{op: n.Op, devices: f.mesh.Parts(slices.Concat(a...))}
	if setOf(a...) == 0 && !slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return sharded(p.layout(v)) }) {
		return plain(n), true
	}
	if setOf(a...)&setOf(pending.Partial()) != 0 {
		return c, false
	}
	for i, arg := range n.Args {
		var partial []int
		if len(p.layout(arg).Partial()) > 0 {
			partial = pending.Partial()
		}
		attr := p.attr(f.mesh, a.dims(f.Args[i]), partial, pending.Combiner())
		if p.layout(arg) == nil && !splits(attr) { // A plain tensor counts as replicated.
			attr = nil
		}
		c.args = append(c.args, attr)
	}
	for _, factors := range f.Results {
		partial, combiner := pending.Partial(), pending.Combiner()
		for factor, axes := range a {
			if own := f.Factors[factor]; own.Kind == graph.Reduced && len(axes) > 0 && !slices.Contains(factors, factor) {
				if len(partial) > 0 && own.Combiner != combiner {
					return c, false
				}
				partial, combiner = slices.Concat(partial, axes), own.Combiner
			}
		}
		c.results = append(c.results, p.attr(f.mesh, a.dims(factors), partial, combiner))
	}
	return c, true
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
	rows := p.attr(f.mesh, a.dims(f.Args[0]), nil, mesh.Sum).Block(n.Args[0].Shape, 0).Shape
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
