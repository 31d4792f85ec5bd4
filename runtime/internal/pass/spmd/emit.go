package spmd

import (
	"context"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/mesh"
)

// replica is a value in one layout.
type replica struct {
	attr *mesh.Attr
	// value is its name in the distributed graph, in the last sweep.
	value *graph.Value
	// gathered marks a copy with larger blocks than its source. Only its own phase may use it, so
	// that the backward pass gathers again instead of keeping every gathered weight alive.
	gathered bool
	phase    int
	// cause is the node that left a reduction pending, unless a constraint asked for that.
	cause *graph.Node
}

// emit computes a node as chosen. Before the last sweep it only notes the copies that this makes.
func (p *partitioner) emit(n *graph.Node, c choice) []*graph.Value {
	if p.out != nil {
		p.out.Origin = n.Origin
	}
	args := make([]*graph.Value, len(c.args))
	for i, attr := range c.args {
		args[i] = p.fetch(n.Args[i], attr)
	}
	switch {
	case p.out == nil:
		return make([]*graph.Value, len(n.Results))
	case c.op == nil:
		for i, arg := range args { // A constant is on no device until it is made on that of the result.
			if to := n.Results[i].Device; arg.Attr == nil && arg.IsCheap() && arg.Device != to {
				args[i] = p.apply(op.Transfer{From: to, To: to}, args[i:i+1], c.results[i:], n.Results[i:])[0]
			}
		}
		return args
	case c.halo != nil:
		args[0] = p.apply(*c.halo, args[:1], []*mesh.Attr{c.halo.To}, n.Results)[0]
		return p.apply(c.op, args, c.results, n.Results)
	case c.formula != nil:
		formula := simplify.Graph(context.TODO(), graph.Decomposition(c.formula, graph.Types(n.Args), n.Origin))
		return graph.Walk(p.partition(formula, c.args, Options{Results: c.results}), args, func(inner *graph.Node, args []*graph.Value) []*graph.Value {
			return p.apply(inner.Op, args, graph.Attrs(inner.Results), slices.Repeat(n.Results[:1], len(inner.Results)))
		})
	default:
		return p.apply(c.op, args, c.results, n.Results)
	}
}

// made records the results of a node. One that is its argument in another layout keeps that argument's
// copies, so that after a constraint that gathers, the backward pass can gather again.
func (p *partitioner) made(n *graph.Node, c choice, values []*graph.Value) {
	for i, v := range values {
		copies := []replica{{attr: c.results[i], value: v, cause: p.cause(n, c)}}
		if _, constraint := n.Op.(op.Shard); constraint && !isCheap(n.Args[i].Node) {
			copies[0], _ = p.nearest(n.Args[i], c.results[i])
			copies = append(copies, list.Filter(p.copies[n.Args[i]], func(r replica) bool {
				return r != copies[0] && len(r.attr.Partial()) == 0 && r.attr.Mesh() == c.results[i].Mesh()
			})...)
			copies[0].cause = nil
			copies[0].gathered = copies[0].gathered && slices.ContainsFunc(copies, func(r replica) bool { return !r.gathered })
		}
		p.copies[n.Results[i]] = copies
	}
}

// cause returns the node that is to blame if the results of n have a reduction pending: n, unless it
// only lets that of an argument pass.
func (p *partitioner) cause(n *graph.Node, c choice) *graph.Node {
	if _, asked := n.Op.(op.Shard); asked {
		return nil
	}
	if _, passes := n.Op.(graph.Linear); passes {
		for i, attr := range c.args {
			if earlier := p.copies[n.Args[i]][0]; len(attr.Partial()) > 0 && attr.Combiner() != mesh.Apart && len(earlier.attr.Partial()) > 0 && earlier.cause != nil {
				return earlier.cause
			}
		}
	}
	return n
}

// apply adds a node whose results have the given layouts, and the devices of some other values.
func (p *partitioner) apply(o graph.Op, args []*graph.Value, attrs []*mesh.Attr, placed []*graph.Value) []*graph.Value {
	results := p.out.Apply(o, args...)
	for i, v := range results {
		v.Attr, v.Device = attrs[i], placed[i].Device
	}
	return results
}

// nearest returns the copy of v from which a layout is cheapest to reach, and the way there.
func (p *partitioner) nearest(v *graph.Value, to *mesh.Attr) (source replica, route collective.Route) {
	route.Bytes = math.Inf(1)
	for _, r := range p.copies[v] {
		if r.gathered && r.phase != p.phase {
			continue
		}
		if r.attr == to {
			return r, collective.Route{}
		}
		if other := p.route(v.Type, r.attr, to); other.Bytes < route.Bytes {
			source, route = r, other
		}
	}
	return source, route
}

// remake returns the way to compute a cheap node straight into a layout, or as close as it can be.
func (p *partitioner) remake(n *graph.Node, to *mesh.Attr) choice {
	m := p.layout(n.Results[0]).Mesh()
	if _, shardable := n.Op.(graph.Shardable); !shardable || to == nil || m != nil && m != to.Mesh() || p.varies(n.Results[0]) {
		return p.choose(n, forward)
	}
	f := factoring{Rule: p.rule(n), mesh: to.Mesh()}
	a, _ := f.project(to, f.Results[0])
	c, _ := p.layOut(n, f, a, passing{})
	return c
}

// fetchBytes is what [partitioner.fetch] would move.
func (p *partitioner) fetchBytes(v *graph.Value, to *mesh.Attr) (bytes float64) {
	if !isCheap(v.Node) {
		_, route := p.nearest(v, to)
		return route.Bytes
	}
	c := p.remake(v.Node, to)
	for i, attr := range c.args {
		bytes += p.fetchBytes(v.Node.Args[i], attr)
	}
	return bytes + p.route(v.Type, c.results[0], to).Bytes
}

// fetch returns v in a layout.
func (p *partitioner) fetch(v *graph.Value, to *mesh.Attr) *graph.Value {
	var source replica
	var route collective.Route
	if isCheap(v.Node) {
		if i := slices.IndexFunc(p.copies[v][1:], func(r replica) bool { return r.attr == to && r.phase == p.phase }); i >= 0 {
			return p.copies[v][1+i].value
		}
		defer p.restoreOrigin()()
		c := p.remake(v.Node, to)
		source, route = replica{attr: c.results[0], value: p.emit(v.Node, c)[0]}, p.route(v.Type, c.results[0], to)
	} else if source, route = p.nearest(v, to); source.attr == to {
		return source.value
	}
	grows := to.Block(v.Shape, 0).Shape.Size() > source.attr.Block(v.Shape, 0).Shape.Size()
	made := replica{attr: to, value: p.travel(v, source, route), gathered: source.gathered || grows, phase: p.phase}
	p.copies[v] = append(p.copies[v], made)
	return made.value
}

func (p *partitioner) restoreOrigin() func() {
	if p.out == nil {
		return func() {}
	}
	origin := p.out.Origin
	return func() { p.out.Origin = origin }
}

// travel emits a route. A reduction is blamed on the op that left it pending, and any other move on
// the op that needs it.
func (p *partitioner) travel(v *graph.Value, source replica, route collective.Route) *graph.Value {
	if p.out == nil {
		return nil
	}
	defer p.restoreOrigin()()
	if cause := p.copies[v][0].cause; cause != nil && len(source.attr.Partial()) > 0 {
		p.out.Origin = cause.Origin
	}
	at := source.value
	for _, step := range route.Steps {
		_, to := step.Layouts()
		at = p.apply(step, []*graph.Value{at}, []*mesh.Attr{to}, []*graph.Value{v})[0]
	}
	return at
}
