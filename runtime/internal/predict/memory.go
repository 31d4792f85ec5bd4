package predict

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/report"
)

// listed is how many owners of a peak are named.
const listed = 8

// HighWater is the moment at which the fullest device holds most.
type HighWater struct {
	// Given is the part of Bytes that is in arguments.
	Bytes, Given, Capacity int64
	Memory                 report.Memory
	// Origin is the node that runs at that moment.
	Origin graph.Origin

	holdings []holding
}

// holding is the bytes that a device has of a value, or of as many copies as a loop has made.
type holding struct {
	value *graph.Value
	bytes int64
	role  role
}

func total(holdings []holding) (bytes int64) {
	for _, h := range holdings {
		bytes += h.bytes
	}
	return bytes
}

// Peak finds the high-water mark from the lifetimes of the stored values.
func Peak(_ context.Context, g *graph.Graph, backend *hardware.Backend, o Options) HighWater {
	s := newSimulation(g, backend, o)
	return s.highWater(s.usages(survey(g, backend).classes))
}

// usage is what a class of device holds at each node, and at the end: of the graph's own values, and
// inside the node.
type usage struct {
	class
	lives        []*life
	held, inside []int64
	peak         int64
	moment       int
}

func (s *simulation) usages(classes []class) []usage {
	s.roles = castOf(s.top, s.Options)
	lives := s.outerLives(s.top, s.Donated)
	return list.Map(classes, func(c class) usage { return s.usage(s.top, lives, c) })
}

func (s *simulation) usage(g *graph.Graph, lives []*life, c class) usage {
	u := usage{class: c, lives: lives, held: make([]int64, len(g.Nodes)+2), inside: make([]int64, len(g.Nodes)+1)}
	for _, l := range lives {
		bytes := c.bytes(l.value)
		u.held[l.first] += bytes
		u.held[l.last+1] -= bytes
	}
	for i := range u.inside {
		if u.held[i+1] += u.held[i]; i < len(g.Nodes) {
			u.inside[i] = total(s.inside(g.Nodes[i], c))
		}
		if u.held[i]+u.inside[i] > u.peak {
			u.peak, u.moment = u.held[i]+u.inside[i], i
		}
	}
	return u
}

// holdings lists what makes up the peak of a usage.
func (s *simulation) holdings(g *graph.Graph, u usage) (all []holding) {
	for _, l := range u.lives {
		if l.first <= u.moment && u.moment <= l.last {
			all = append(all, holding{l.value, u.bytes(l.value), l.role})
		}
	}
	if u.moment < len(g.Nodes) {
		all = append(all, s.inside(g.Nodes[u.moment], u.class)...)
	}
	return all
}

// highWater counts the host's memory only if the program uses no other device.
func (s *simulation) highWater(usages []usage) HighWater {
	h := HighWater{Capacity: s.backend.Model.Memory()}
	usages = slices.Clone(usages)
	for _, c := range s.contenders(list.Map(usages, func(u usage) class { return u.class })) {
		usages = append(usages, s.usage(s.top, usages[0].lives, c))
	}
	if usages[0].id == host && len(usages) == 1 {
		h.Capacity = s.backend.HostModel.Memory()
	} else if usages[0].id == host {
		usages = usages[1:]
	}
	u := slices.MaxFunc(usages, func(a, b usage) int { return cmp.Compare(a.peak, b.peak) })
	if h.Bytes, h.holdings = u.peak, s.holdings(s.top, u); len(s.top.Nodes) > 0 {
		h.Origin = s.top.Nodes[min(u.moment, len(s.top.Nodes)-1)].Origin
	}
	m := &h.Memory
	shares := []*int64{
		temporary: &m.Temporaries, result: &m.Results, activation: &m.Activations, gradient: &m.Gradients,
		argument: &m.Arguments, optimizer: &m.Optimizer, parameter: &m.Parameters,
	}
	for _, held := range h.holdings {
		if *shares[held.role] += held.bytes; held.value.Node == nil && held.role >= argument && slices.Contains(s.top.Params, held.value) {
			h.Given += held.bytes
		}
	}
	return h
}

// inside is the most that a node holds beyond what the graph around it counts.
func (s *simulation) inside(n *graph.Node, c class) []holding {
	switch o := n.Op.(type) {
	case pipeline.Op:
		if stage, ok := c.stage(o); ok {
			return s.inFlight(n, o, c)[stage]
		}
	case op.Cond:
		return larger(s.working(o.Then, nil, c), s.working(o.Else, nil, c))
	case op.While:
		state := n.Results[:o.Carried]
		return larger(s.working(o.Body, state, c), slices.Concat(s.entire(state, c), s.working(o.Test, nil, c)))
	case op.Scan:
		if o.Length == 0 {
			return s.entire(n.Results[:o.Carried], c)
		}
		return s.working(o.Body, n.Results[:o.Carried], c)
	case op.Custom:
		if position, ok := c.position(n.Results[0]); ok {
			_, blocks := n.Local(position)
			return s.working(spmd.Plain(context.TODO(), o, blocks, n.Origin), nil, class{})
		}
	}
	return nil
}

func (s *simulation) entire(values []*graph.Value, c class) []holding {
	return list.Map(values, func(v *graph.Value) holding { return holding{v, c.bytes(v), s.roles[v]} })
}

func larger(a, b []holding) []holding {
	if total(b) > total(a) {
		return b
	}
	return a
}

// site is a graph inside another, as a class of device runs it.
type site struct {
	graph *graph.Graph
	class class
}

// working is the most that a graph inside another holds of what it makes and of its first parameters, which
// it consumes. Those are blamed on some like values outside.
func (s *simulation) working(g *graph.Graph, consumed []*graph.Value, c class) []holding {
	return s.workingWith(g, consumed, c, func(lives []*life) []*life { return lives })
}

func (s *simulation) workingWith(g *graph.Graph, consumed []*graph.Value, c class, amend func([]*life) []*life) []holding {
	if _, ok := s.peaks[site{g, c}]; !ok {
		lives := slices.Delete(s.outerLives(g, slices.Repeat([]bool{true}, len(consumed))), len(consumed), len(g.Params))
		for i, v := range consumed {
			lives[i].value, lives[i].role = v, s.roles[v]
		}
		s.peaks[site{g, c}] = s.holdings(g, s.usage(g, amend(append(lives, copies(g, len(consumed))...)), c))
	}
	return s.peaks[site{g, c}]
}

// author returns the node that computes v, looking inside a scan; or nil for an argument.
func author(v *graph.Value) *graph.Node {
	if o, ok := v.Producer().(op.Scan); ok {
		inner := o.Body.Results[v.Index]
		if i := slices.Index(o.Body.Params[:o.Carried], inner); i >= 0 { // The turn before made it.
			inner = o.Body.Results[i]
		}
		return cmp.Or(author(inner), v.Node)
	}
	return v.Node
}

// Owners lists the calls whose values take most of the peak and, if asked, the kinds of argument.
func (h *HighWater) Owners(arguments bool) (owners []report.Value) {
	places := map[report.Value]int{}
	for _, held := range h.holdings {
		owner := report.Value{What: roleNames[held.role]}
		if n := author(held.value); n != nil {
			owner.What, owner.Where = fmt.Sprintf("%s from %s, %v", owner.What, n.Origin.Op, held.value.Block(0)), n.Origin.Where()
		} else if !arguments {
			continue
		}
		if _, ok := places[owner]; !ok {
			places[owner], owners = len(owners), append(owners, owner)
		}
		owners[places[owner]].Bytes += held.bytes
	}
	owners = slices.DeleteFunc(owners, func(v report.Value) bool { return v.Bytes == 0 })
	slices.SortStableFunc(owners, func(a, b report.Value) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return owners[:min(len(owners), listed)]
}
