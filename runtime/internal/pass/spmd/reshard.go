package spmd

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// layoutCopy is a value in one layout.
type layoutCopy struct {
	attr *mesh.Attr
	// value is its name in the distributed graph. It is nil before the last sweep.
	value *graph.Value
	// gathered marks a copy with larger blocks than its source. Only the phase that made it may use it, so that the
	// backward pass gathers a weight again instead of keeping every gathered weight alive.
	gathered bool
	phase    int
	// pendingSince is the node that left a reduction pending, unless a constraint asked for that.
	pendingSince *graph.Node
}

// recordResults notes the first copy of each result of a node.
func (p *partitioner) recordResults(n *graph.Node, l lowering, emitted []*graph.Value) {
	if graph.Is[graph.Constraint](n.Op) {
		p.copies[n.Results[0]] = p.copiesAfterConstraint(n.Args[0], l.results[0], emitted[0])
		return
	}
	pendingSince := p.pendingSince(n, l)
	for i, v := range emitted {
		p.copies[n.Results[i]] = []layoutCopy{{attr: l.results[i], value: v, pendingSince: pendingSince}}
	}
}

// copiesAfterConstraint returns the copies of a constraint's result. They include the other copies of its argument, so
// that after a constraint that gathers a weight, the backward pass can gather it again from the shards.
func (p *partitioner) copiesAfterConstraint(arg *graph.Value, attr *mesh.Attr, emitted *graph.Value) []layoutCopy {
	if arg.IsCheap() {
		return []layoutCopy{{attr: attr, value: emitted}}
	}
	first, _ := p.nearestCopy(arg, attr)
	others := list.Filter(p.copies[arg], func(c layoutCopy) bool {
		return c != first && !isPending(c.attr) && c.attr.Mesh() == attr.Mesh()
	})
	canGatherAgain := slices.ContainsFunc(others, func(c layoutCopy) bool { return !c.gathered })
	first.gathered = first.gathered && canGatherAgain
	first.pendingSince = nil
	return append([]layoutCopy{first}, others...)
}

// pendingSince returns the node to blame if the results of n have a reduction pending. That is n, unless it only
// defers the reduction of an argument.
func (p *partitioner) pendingSince(n *graph.Node, l lowering) *graph.Node {
	if !graph.Is[graph.Linear](n.Op) {
		return n
	}
	for i, attr := range l.args {
		computed := p.copies[n.Args[i]][0]
		defers := isPending(attr) && attr.Combiner() != mesh.Apart && isPending(computed.attr)
		if defers && computed.pendingSince != nil {
			return computed.pendingSince
		}
	}
	return n
}

// nearestCopy returns the copy of v from which a layout is cheapest to reach, and the route from there.
func (p *partitioner) nearestCopy(v *graph.Value, to *mesh.Attr) (nearest layoutCopy, cheapest collective.Route) {
	cheapest.Bytes = math.Inf(1)
	for _, c := range p.copies[v] {
		if c.gathered && c.phase != p.phase {
			continue
		}
		if c.attr == to {
			return c, collective.Route{}
		}
		route := p.route(v.Type, c.attr, to)
		if route.Bytes < cheapest.Bytes {
			nearest, cheapest = c, route
		}
	}
	return nearest, cheapest
}

// reshard returns v in a layout, and makes that copy unless it exists.
func (p *partitioner) reshard(v *graph.Value, to *mesh.Attr) *graph.Value {
	if p.out != nil {
		userOrigin := p.out.Origin
		defer func() { p.out.Origin = userOrigin }()
	}
	if v.IsCheap() {
		return p.rematerialize(v, to)
	}
	source, route := p.nearestCopy(v, to)
	if source.attr == to {
		return source.value
	}
	return p.addCopy(v, source, route, to)
}

// rematerialize computes a cheap value in a layout, once for each phase.
func (p *partitioner) rematerialize(v *graph.Value, to *mesh.Attr) *graph.Value {
	for _, c := range p.copies[v][1:] { // The first only says what layout it would have.
		if c.attr == to && c.phase == p.phase {
			return c.value
		}
	}
	l := p.rematerialization(v.Node, to)
	source := layoutCopy{attr: l.results[0], value: p.emit(v.Node, l)[0]}
	return p.addCopy(v, source, p.route(v.Type, source.attr, to), to)
}

// rematerialization returns the lowering that computes a cheap node straight into a layout, or as close as it can.
func (p *partitioner) rematerialization(n *graph.Node, to *mesh.Attr) lowering {
	v := n.Results[0]
	m := p.layout(v).Mesh()
	changesMesh := m != nil && m != to.Mesh()
	if !graph.Is[graph.Shardable](n.Op) || to == nil || changesMesh || p.isManual(v) {
		return p.choose(n, forward)
	}
	r := meshRule{Rule: p.rule(n), mesh: to.Mesh()}
	s, _ := r.project(to, r.Results[0])
	l, _ := p.lowerLocally(n, r, s, deferral{}) // With nothing deferred it cannot fail.
	return l
}

// addCopy makes a new copy of v by the collectives of a route.
func (p *partitioner) addCopy(v *graph.Value, source layoutCopy, route collective.Route, to *mesh.Attr) *graph.Value {
	blockSize := func(attr *mesh.Attr) int { return attr.Block(v.Shape, 0).Shape.Size() }
	c := layoutCopy{attr: to, gathered: source.gathered || blockSize(to) > blockSize(source.attr), phase: p.phase}
	if p.out != nil {
		// A reduction is blamed on the op that left it pending, and any other collective on the op that needs it.
		if culprit := p.copies[v][0].pendingSince; culprit != nil && isPending(source.attr) {
			p.out.Origin = culprit.Origin
		}
		c.value = source.value
		for _, step := range route.Steps {
			_, attr := step.Layouts()
			c.value = p.applyOne(step, c.value, attr, v.Device)
		}
	}
	p.copies[v] = append(p.copies[v], c)
	return c.value
}

// isReshard reports whether a node of a distributed graph only changes the layout of its argument.
func isReshard(n *graph.Node) bool {
	switch o := n.Op.(type) {
	case collective.AllReduce:
		return true
	case collective.Exchange:
		return o.Pieces == nil
	}
	return false
}

// beforeReshards returns the value of a distributed graph that v is a resharded copy of, or else v.
func beforeReshards(v *graph.Value) *graph.Value {
	for v.Node != nil && isReshard(v.Node) {
		v = v.Node.Args[0]
	}
	return v
}

// gathers reports whether a collective leaves larger blocks than it found.
func gathers(n *graph.Node) bool { return n.Results[0].Block(0).Bytes() > n.Args[0].Block(0).Bytes() }
