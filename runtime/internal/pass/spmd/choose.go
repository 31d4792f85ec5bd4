package spmd

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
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
	// formula, unless nil, is partitioned in place of the op.
	formula graph.Composite
	// halo, unless nil, first replaces the first argument by each device's window of it.
	halo *collective.Exchange

	// bytes is what the choice moves, and devices is how many share its work.
	bytes   float64
	devices int
}

func (p *partitioner) choose(n *graph.Node, d direction) choice {
	switch o := n.Op.(type) {
	case op.Shard:
		return passThrough(p.intern(o.Attr))
	case op.Constrain:
		return passThrough(p.complete(n, o, d))
	case op.ShardLike:
		if p.varies(n.Args[0]) || p.varies(n.Args[1]) {
			return passThrough(p.settled(n.Args[:1])...)
		}
		return passThrough(p.settled(n.Args[1:])...)
	case op.ToBlocks:
		return choice{args: []*mesh.Attr{p.intern(o.Attr)}, results: []*mesh.Attr{p.ownValues(o.Attr, n.Results[0])}, op: o}
	case op.FromBlocks:
		blocks := p.ownValues(o.Attr, n.Args[0])
		if p.varies(n.Args[0]) { // Where the layout has replicas, the first device speaks for them.
			blocks = p.wider(blocks, p.layout(n.Args[0]))
		}
		return choice{args: []*mesh.Attr{blocks}, results: []*mesh.Attr{p.intern(o.Attr)}, op: o}
	case op.Barrier:
		c := passThrough(p.settled(n.Args)...)
		if d == backward { // What is recomputed has no say in how the forward pass keeps things.
			c.args = nil
		}
		return c
	case op.Transfer:
		if p.varies(n.Args[0]) {
			fail(n, "inside shard_map a tensor stays on its device; use tl.comm")
		}
		if o.From == o.To && !n.Args[0].IsCheap() {
			return passThrough(nil)
		}
		return plain(n)
	case op.Pipeline:
		return p.choosePipeline(n, o)
	case graph.Nested:
		return p.chooseControl(n)
	}
	m := p.meshOf(n)
	if m == nil {
		return plain(n)
	}
	if slices.ContainsFunc(n.Args, p.varies) {
		return p.chooseManual(n, m)
	}
	if custom, ok := n.Op.(op.Custom); ok {
		if needed, results, ok := custom.Layouts(p.onMesh(m, n.Args)); ok {
			return choice{args: list.Map(needed, p.intern), results: list.Map(results, p.intern), op: custom}
		}
	}
	f := factoring{p.rule(n), m, p.NoExchanges}
	passings := []passing{{}}
	if pending := p.passable(n); pending.attr != nil && d == forward {
		passings = []passing{pending, {}}
	}
	var choices []choice
	assignments := p.candidates(n, f, d)
	for _, pending := range passings {
		for _, a := range assignments {
			if c, ok := p.realise(n, f, a, pending); ok {
				choices = append(choices, c)
			}
		}
	}
	for i := 0; len(choices) > 1 && i < len(choices); i++ {
		choices[i].bytes += p.edgeBytes(n, choices[i])
	}
	return slices.MinFunc(choices, func(a, b choice) int { return cmp.Or(cmp.Compare(a.bytes, b.bytes), b.devices-a.devices) })
}

// complete fills the open axes of a constraint from the layout of its argument and the wishes of its users.
func (p *partitioner) complete(n *graph.Node, o op.Constrain, d direction) *mesh.Attr {
	m, dims := p.intern(o.Attr).Mesh(), slices.Clone(o.Attr.Splits())
	sources := append([]*mesh.Attr{p.layout(n.Args[0])}, p.wishes[n.Results[0]]...)
	if d == backward {
		slices.Reverse(sources)
	}
	for _, source := range sources {
		for axis, axes := range source.Splits() {
			for source.Mesh() == m && o.Open[axis] && len(dims[axis]) < len(axes) && list.IsPrefix(dims[axis], axes) {
				longer := axes[:len(dims[axis])+1]
				if (mesh.SetOf(dims...)|o.Replicated)&mesh.SetOf(longer[len(longer)-1:]) != 0 {
					break
				}
				dims[axis] = longer
			}
		}
	}
	return p.attr(m, dims, nil, mesh.Sum)
}

// plain computes a node once, on no mesh.
func plain(n *graph.Node) choice {
	c := choice{args: make([]*mesh.Attr, len(n.Args)), results: make([]*mesh.Attr, len(n.Results)), op: n.Op}
	if custom, ok := n.Op.(op.Custom); ok {
		c.formula = custom
	}
	return c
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
// wants its result split. Nil leaves the node plain. In a program with several meshes a plain value
// stays so, since it can then meet a value on any of them.
func (p *partitioner) meshOf(n *graph.Node) (m *mesh.Mesh) {
	for _, arg := range n.Args {
		if own := p.layout(arg).Mesh(); own != nil && own != m && !p.roams(arg) {
			if m != nil {
				fail(n, "its arguments are on different meshes, %v and %v; shard one onto the mesh of the other", m, own)
			}
			m = own
		}
	}
	for _, arg := range n.Args {
		m = cmp.Or(m, p.layout(arg).Mesh())
	}
	for _, v := range n.Results {
		if i := slices.IndexFunc(p.wishes[v], splits); m == nil && i >= 0 && !isCheap(n) && len(p.meshes) == 1 {
			m = p.wishes[v][i].Mesh()
		}
	}
	return m
}

// roams reports whether a value is one number, such as a norm over the stages of a pipeline. It may
// meet values on any mesh, as a plain one does.
func (p *partitioner) roams(v *graph.Value) bool {
	if isCheap(v.Node) && len(v.Node.Args) == 1 {
		return p.roams(v.Node.Args[0])
	}
	return v.Rank() == 0 && !p.varies(v)
}

func splits(attr *mesh.Attr) bool { return mesh.SetOf(attr.Splits()...) != 0 }

func ruleOf(n *graph.Node) graph.Rule {
	if shardable, ok := n.Op.(graph.Shardable); ok {
		return shardable.Rule(graph.Types(n.Args))
	}
	return graph.WholeRule(graph.Types(n.Args), graph.Types(n.Results))
}

// candidates lists the assignments worth pricing, in order of preference. Going forward, they keep
// every split that nothing disputes: the layout that the user asked for is the one that runs.
func (p *partitioner) candidates(n *graph.Node, f factoring, d direction) []assignment {
	var given, wishes, demands []assignment
	var displaced []int
	joint, agree := make(assignment, len(f.Factors)), true
	for i, arg := range n.Args {
		a, left := f.project(p.layout(arg), f.Args[i])
		refined, fits := refine(joint, a)
		given, joint, agree = append(given, a), refined, agree && fits
		displaced = append(displaced, list.Without(left, displaced)...)
	}
	p.contested = p.contested || !agree
	for i, v := range n.Results {
		for _, wish := range p.wishes[v] {
			if wish.Mesh() == f.mesh && !isCheap(n) {
				a, _ := f.project(wish, f.Results[i])
				if wishes = append(wishes, a); p.urgency[v] == leading {
					a, _ = refine(a, joint)
				}
				if p.urgency[v] > wished {
					demands, agree = append(demands, a), agree && a.refines(joint)
				}
			}
		}
	}
	if len(demands) > 0 && d == backward && p.constraintsLead {
		return demands[:1]
	}
	var all []assignment
	if _, mover := n.Op.(graph.Mover); d == backward || mover {
		all = slices.Clone(wishes)
	}
	all = append(all, joint)
	for _, wish := range wishes {
		refined, _ := refine(joint, wish)
		all = append(all, refined)
	}
	if !agree || len(displaced) > 0 {
		all = append(all, f.alternatives(f.undisputed(given, demands), slices.Concat(given, wishes), displaced)...)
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
