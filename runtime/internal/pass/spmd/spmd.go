// Package spmd gives every value of a graph a layout, and inserts the collectives that make each
// other node computable from a device's own blocks.
//
// It sweeps the graph three times. Going forward, each node takes the layout that its arguments
// suggest. Going backward, each node says what it would like of its arguments, given what its users
// would like of it. Going forward again, each node chooses with both in view, and is emitted.
// Bytes moved settle a choice only where the layouts of the arguments and the constraints disagree.
//
// Each such choice sees only its neighbours. So if any arguments disagree, the sweeps run a second
// time with the constraints leading the way back, and the program that moves less is kept.
package spmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Options say what may be assumed and left undone.
type Options struct {
	// LeavePending lets results keep a pending reduction, as those of an eager op do.
	LeavePending bool
	// NoExchanges keeps whole each axis that an op could split only by an exchange of its own.
	NoExchanges bool
	// Results, unless nil, fixes the layouts of the results.
	Results []*mesh.Attr
	// terms numbers the results that are terms of a longer sum, and so may as well stay pending.
	terms []int
	// pinned says that constraints leave no node a choice, so that one sweep is enough.
	pinned bool
}

// Partition returns the distributed form of a simplified graph, whose parameters carry their
// layouts. It fails as [graph.Builder.Fail] does.
func Partition(_ context.Context, g *graph.Graph, o Options) *graph.Graph {
	return newCosts().partitionProgram(g, o)
}

func (c *costs) partitionProgram(g *graph.Graph, o Options) *graph.Graph {
	for _, attr := range slices.Concat(graph.Attrs(g.Params), o.Results, constraints(g)) {
		c.intern(attr)
	}
	return c.partition(g, graph.Attrs(g.Params), o)
}

// Plain returns the formula of a composite, ready to run on one device.
func Plain(ctx context.Context, o graph.Composite, args []tensor.Type, origin graph.Origin) *graph.Graph {
	return Partition(ctx, simplify.Graph(ctx, graph.Decomposition(o, args, origin)), Options{})
}

// partitioner holds what the sweeps know about one graph.
type partitioner struct {
	*costs
	Options
	graph *graph.Graph
	uses  map[*graph.Value]int
	// wishes lists the layouts in which the users of a value would like it.
	wishes map[*graph.Value][]*mesh.Attr
	// urgency says how directly the wishes for a value come from a user's own constraint.
	urgency map[*graph.Value]urgency
	// copies lists the layouts in which a value exists so far. The first is the one it was made in.
	copies  map[*graph.Value][]replica
	regions map[*graph.Node]regionChoice

	// constraintsLead has the backward sweep take a constraint's layout upstream whatever that costs.
	// contested says that the arguments of some node have disagreed, which is the only licence for that.
	constraintsLead, contested bool

	// phase counts the turns between forward and backward code.
	phase    int
	backward bool
	// out is nil until the last sweep.
	out *graph.Builder
}

type urgency uint8

const (
	// wished can only add splits to those of a node's arguments.
	wished urgency = iota
	// leading can also move one.
	leading
	// demanded can also undo one, and so have devices repeat the work of the last heavy op before a constraint.
	demanded
)

func (c *costs) partition(g *graph.Graph, params []*mesh.Attr, o Options) *graph.Graph {
	params, o.Results = list.Map(params, c.intern), slices.Clone(o.Results)
	for i, attr := range o.Results {
		o.Results[i] = c.intern(attr)
	}
	first := &partitioner{costs: c, Options: o, graph: g, uses: g.Uses(context.TODO())}
	best := first.run(params)
	if first.contested && !o.pinned && constraints(g) != nil {
		second := &partitioner{costs: c, Options: o, graph: g, uses: first.uses, constraintsLead: true}
		if other := second.run(params); traffic(other) < traffic(best) {
			best = other
		}
	}
	return best
}

func (p *partitioner) run(params []*mesh.Attr) *graph.Graph {
	g := p.graph
	p.wishes, p.urgency, p.regions = map[*graph.Value][]*mesh.Attr{}, map[*graph.Value]urgency{}, map[*graph.Node]regionChoice{}
	for i, attr := range p.Results {
		p.wish(g.Results[i], attr)
	}
	if p.pinned {
		p.wishAsConstrained()
	} else if len(g.Nodes) > 1 && len(p.meshes) > 0 {
		p.sweepForward(params)
		p.sweepBackward()
	}
	p.out = graph.NewBuilder()
	p.sweepForward(params)
	out := p.out.Build(list.Map(list.Range(0, len(g.Results)), p.result)...)
	out.Nodes, out.Draws = schedule(dropUnusedStacks(out)), g.Draws
	if p.authors != nil {
		p.authors[out] = p
	}
	return out
}

func sharded(attr *mesh.Attr) bool { return attr != nil }

// constraints returns the layouts that the nodes of g, or of a graph inside it, name.
func constraints(g *graph.Graph) (attrs []*mesh.Attr) {
	for _, n := range g.Nodes {
		switch o := n.Op.(type) {
		case op.Shard:
			attrs = append(attrs, o.Attr)
		case op.Constrain:
			attrs = append(attrs, o.Attr)
		case op.ToBlocks:
			attrs = append(attrs, o.Attr)
		case op.FromBlocks:
			attrs = append(attrs, o.Attr)
		case graph.Nested:
			attrs = append(attrs, slices.Concat(list.Map(o.Regions(), constraints)...)...)
		}
	}
	return attrs
}

func (p *partitioner) sweepForward(params []*mesh.Attr) {
	p.copies, p.phase, p.backward = make(map[*graph.Value][]replica, len(p.uses)), 0, false
	for i, param := range p.graph.Params {
		first := replica{attr: params[i]}
		if p.out != nil {
			first.value = p.out.Param(param.Type, params[i], param.Device)
		}
		p.copies[param] = []replica{first}
	}
	for _, n := range p.graph.Nodes {
		if n.Origin.Backward != p.backward {
			p.phase, p.backward = p.phase+1, n.Origin.Backward
		}
		c := p.choose(n, forward)
		if isCheap(n) { // It is made when a user asks, in the layout that the user wants.
			p.copies[n.Results[0]] = []replica{{attr: c.results[0]}}
			continue
		}
		p.made(n, c, p.emit(n, c))
	}
}

func (p *partitioner) sweepBackward() {
	for v, copies := range p.copies {
		p.copies[v] = []replica{{attr: copies[0].attr}}
	}
	for _, n := range slices.Backward(p.graph.Nodes) {
		if isCheap(n) {
			for _, wish := range p.wishes[n.Results[0]] {
				for i, attr := range p.remake(n, wish).args {
					p.wish(n.Args[i], attr)
				}
			}
			continue
		}
		passed := p.urgency[n.Results[0]]
		if _, constraint := n.Op.(op.Shard); constraint {
			passed = demanded
		} else if !isLight(n) && p.constraintsLead {
			passed = min(passed, leading)
		} else if !isLight(n) {
			passed = wished
		}
		for i, attr := range p.choose(n, backward).args {
			p.wish(n.Args[i], attr)
			p.urgency[n.Args[i]] = max(p.urgency[n.Args[i]], passed)
		}
	}
}

func (p *partitioner) wish(v *graph.Value, attr *mesh.Attr) {
	if !slices.Contains(p.wishes[v], attr) {
		p.wishes[v] = append(p.wishes[v], attr)
	}
}

// result returns a result of the graph in its final layout.
func (p *partitioner) result(i int) *graph.Value {
	v := p.graph.Results[i]
	attr := p.layout(v)
	if v.Node != nil {
		p.out.Origin = v.Node.Origin
		if !asked(v) && !p.LeavePending {
			attr = p.intern(attr.Reduced())
		}
	}
	if p.Results != nil {
		attr = p.Results[i]
	}
	if pending := p.layout(v); slices.Contains(p.terms, i) && pending.Combiner() == mesh.Sum {
		attr = p.attr(attr.Mesh(), attr.Splits(), list.Without(pending.Partial(), slices.Concat(attr.Splits()...)), mesh.Sum)
	}
	return p.fetch(v, attr)
}

// asked reports whether the user has named the layout of a value.
func asked(v *graph.Value) bool {
	switch v.Node.Op.(type) {
	case op.Shard, op.FromBlocks:
		return true
	}
	return false
}

// layout is the layout that a value was made in.
func (p *partitioner) layout(v *graph.Value) *mesh.Attr { return p.copies[v][0].attr }

func isCheap(n *graph.Node) bool { return n != nil && n.Results[0].IsCheap() }

func fail(n *graph.Node, format string, args ...any) {
	panic(&graph.Error{Origin: n.Origin, Err: fmt.Errorf(format, args...)})
}
