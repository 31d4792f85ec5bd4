package spmd

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// Menu lists the ways in which ops can work on one mesh, for a planner to choose from. It has one
// pointer for each layout, so that they can be compared with ==.
type Menu struct {
	costs *costs
	Mesh  *mesh.Mesh
	// Exhaustive also splits what is down to single indices. Such a block is on one device of a group, and
	// reducing to one is quicker than to all.
	Exhaustive bool
}

// Way is the layouts in which a node takes its arguments, and those in which its results come out.
type Way struct{ Args, Results []*mesh.Attr }

// Equal compares two ways from one menu.
func (w Way) Equal(other Way) bool {
	return slices.Equal(w.Args, other.Args) && slices.Equal(w.Results, other.Results)
}

// Subject is a node, and each set of its arguments whose pending sum may pass through it.
type Subject struct {
	*graph.Node
	Carriers [][]bool
}

// NewMenu returns the menu for a mesh.
func NewMenu(m *mesh.Mesh) *Menu {
	c := newCosts()
	return &Menu{costs: c, Mesh: c.intern(m.Replicated(0)).Mesh()}
}

// Layout returns the menu's own pointer for a layout that uses no axis twice.
func (m *Menu) Layout(dims [][]int, partial []int, combiner mesh.Combiner) *mesh.Attr {
	return m.costs.attr(m.Mesh, dims, partial, combiner)
}

// Own returns the menu's own pointer for a layout of v. A plain tensor counts as replicated.
func (m *Menu) Own(v *graph.Value, attr *mesh.Attr) *mesh.Attr {
	if attr == nil {
		return m.Layout(make([][]int, v.Rank()), nil, mesh.Sum)
	}
	return m.Layout(attr.Splits(), attr.Partial(), attr.Combiner())
}

// Partition is [Partition] for a graph whose constraints leave no node a choice. It takes one sweep.
func (m *Menu) Partition(g *graph.Graph) *graph.Graph {
	defer func(rules map[*graph.Node]graph.Rule) { m.costs.rules = rules }(m.costs.rules)
	m.costs.rules = make(map[*graph.Node]graph.Rule, len(g.Nodes))
	return m.costs.partition(g, graph.Attrs(g.Params), Options{pinned: true})
}

// wishAsConstrained stands in for the first two sweeps.
func (p *partitioner) wishAsConstrained() {
	for _, n := range p.graph.Nodes {
		if o, ok := n.Op.(op.Shard); ok {
			p.wish(n.Args[0], p.intern(o.Attr))
		}
	}
}

func (m *Menu) factoring(n *graph.Node) factoring {
	return factoring{Rule: m.costs.rule(n), mesh: m.Mesh}
}

// Source returns the layout in which a cheap node needs its argument, to be made in a given one.
func (m *Menu) Source(n *graph.Node, to *mesh.Attr) *mesh.Attr {
	f := m.factoring(n)
	a, _ := f.project(to, f.Results[0])
	return m.Layout(f.dims(a, f.Args[0]), nil, mesh.Sum)
}

// Follow returns the way that keeps the splits of the arguments, those of the largest first. A pending
// sum passes if it can.
func (m *Menu) Follow(d Subject, given []*mesh.Attr) Way {
	if w, ok := m.ask(d.Node, given); ok {
		return w
	}
	f, order := m.factoring(d.Node), list.Range(0, len(given))
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(d.Args[j].Bytes(), d.Args[i].Bytes()) })
	joint := f.joint(list.Pick(given, order), list.Pick(f.Args, order))
	if w, ok := m.way(f, joint, m.carried(d, given)); ok {
		return w
	}
	if w, ok := m.way(f, joint, passing{}); ok {
		return w
	}
	w, _ := m.way(f, make(assignment, len(f.Factors)), passing{}) // It splits nothing.
	return w
}

// joint merges the splits of some tensors, of which the earlier have the say.
func (f factoring) joint(attrs []*mesh.Attr, factors [][]int) assignment {
	joint := make(assignment, len(f.Factors))
	for i, attr := range attrs {
		a, _ := f.project(attr, factors[i])
		joint, _ = refine(joint, a)
	}
	return joint
}

// carried returns the sum that can stay pending through a node. Terms of a scalar may be pending over
// different axes.
func (m *Menu) carried(d Subject, given []*mesh.Attr) passing {
	axes := mesh.SetOf(list.Map(given, (*mesh.Attr).Partial)...)
	if axes == 0 || slices.ContainsFunc(given, func(attr *mesh.Attr) bool { return attr.Combiner() != mesh.Sum }) {
		return passing{}
	}
	for _, carriers := range d.Carriers {
		if slices.EqualFunc(carriers, given, func(carries bool, attr *mesh.Attr) bool {
			own := mesh.SetOf(attr.Partial())
			return carries && (own == axes || d.Results[0].Rank() == 0) || !carries && own == 0
		}) {
			return passing{m.Layout(nil, axes.List(), mesh.Sum), carriers}
		}
	}
	return passing{}
}

// ask consults the rule of a custom op, if that is a function.
func (m *Menu) ask(n *graph.Node, given []*mesh.Attr) (w Way, ok bool) {
	if custom, is := n.Op.(op.Custom); is {
		w.Args, w.Results, ok = custom.Layouts(given)
	}
	return m.Adopt(n, w), ok
}

// Adopt returns a way of n with the menu's own pointers.
func (m *Menu) Adopt(n *graph.Node, w Way) (own Way) {
	for i, attr := range w.Args {
		own.Args = append(own.Args, m.Own(n.Args[i], attr))
	}
	for i, attr := range w.Results {
		own.Results = append(own.Results, m.Own(n.Results[i], attr))
	}
	return own
}

// way gives the layouts that follow from an assignment, unless the rule forbids it.
func (m *Menu) way(f factoring, a assignment, pending passing) (w Way, ok bool) {
	for factor, axes := range a {
		for n := range axes {
			if !f.allows(factor, axes[:n+1]) {
				return w, false
			}
		}
	}
	if mesh.SetOf(a...)&mesh.SetOf(pending.attr.Partial()) != 0 {
		return w, false
	}
	for i, factors := range f.Args {
		var partial []int
		if pending.attr != nil && pending.args[i] {
			partial = pending.attr.Partial()
		}
		w.Args = append(w.Args, m.Layout(f.dims(a, factors), partial, mesh.Sum))
	}
	w.Results, ok = m.costs.outcome(f, a, pending)
	return w, ok
}

// Around lists the ways that differ from w at most in the use of one mesh axis.
func (m *Menu) Around(d Subject, w Way, axis int) (ways []Way) {
	if _, ok := m.ask(d.Node, w.Args); ok {
		return m.aroundCustom(d.Node, w, axis)
	}
	f := m.factoring(d.Node)
	offer := func(a assignment, partial []int, carriers []bool) {
		var pending passing
		if len(partial) > 0 {
			pending = passing{m.Layout(nil, partial, mesh.Sum), carriers}
		}
		if other, ok := m.way(f, a, pending); ok {
			ways = append(ways, other)
		}
	}
	base := withoutAxis(f.joint(slices.Concat(w.Args, w.Results), slices.Concat(f.Args, f.Results)), axis)
	carriers := list.Map(w.Args, func(attr *mesh.Attr) bool { return len(attr.Partial()) > 0 })
	partial := list.Without(mesh.SetOf(list.Map(w.Args, (*mesh.Attr).Partial)...).List(), []int{axis})
	offer(base, partial, carriers)
	for _, a := range m.insertions(base, f.sizes(d.Node), axis) {
		offer(a, partial, carriers)
	}
	for _, other := range d.Carriers {
		if len(partial) == 0 || slices.Equal(other, carriers) {
			offer(base, append(slices.Clip(partial), axis), other)
		}
	}
	return ways
}

func withoutAxis(splits [][]int, axis int) [][]int {
	return list.Map(splits, func(axes []int) []int { return list.Without(axes, []int{axis}) })
}

// insertions puts a mesh axis at each place among some splits where there is something left to split.
func (m *Menu) insertions(splits [][]int, sizes []int, axis int) (all [][][]int) {
	for i, axes := range splits {
		for place := len(axes); place >= 0 && (m.Exhaustive || m.Mesh.Parts(axes) < sizes[i]); place-- {
			all = append(all, list.With(splits, i, slices.Insert(slices.Clone(axes), place, axis)))
		}
	}
	return all
}

// sizes returns the longest axis of each factor.
func (f factoring) sizes(n *graph.Node) []int {
	sizes, values := make([]int, len(f.Factors)), slices.Concat(n.Args, n.Results)
	for i, factors := range slices.Concat(f.Args, f.Results) {
		for axis, factor := range factors {
			if factor != graph.Whole {
				sizes[factor] = max(sizes[factor], values[i].Shape[axis])
			}
		}
	}
	return sizes
}

// maxQuestions bounds the layouts that a rule is asked about, for one mesh axis.
const maxQuestions = 128

// aroundCustom asks a rule that is a function about each use of a mesh axis by each argument.
func (m *Menu) aroundCustom(n *graph.Node, w Way, axis int) (ways []Way) {
	questions := [][]*mesh.Attr{list.Map(w.Args, func(attr *mesh.Attr) *mesh.Attr { return m.Layout(withoutAxis(attr.Splits(), axis), nil, mesh.Sum) })}
	for i, arg := range n.Args {
		earlier := questions[:min(len(questions), maxQuestions/len(n.Args))]
		for _, dims := range m.insertions(questions[0][i].Splits(), arg.Shape, axis) {
			for _, given := range earlier {
				questions = append(questions, list.With(given, i, m.Layout(dims, nil, mesh.Sum)))
			}
		}
	}
	for _, given := range questions {
		if other, _ := m.ask(n, given); !slices.ContainsFunc(ways, other.Equal) {
			ways = append(ways, other)
		}
	}
	return ways
}

// Talks reports whether a way makes the op itself exchange data.
func (m *Menu) Talks(n *graph.Node, w Way) bool {
	f := m.factoring(n)
	for factor, axes := range f.joint(slices.Concat(w.Args, w.Results), slices.Concat(f.Args, f.Results)) {
		if own := f.Factors[factor]; (own.Kind == graph.Exchanged || own.Halo) && m.Mesh.Parts(axes) > 1 {
			return true
		}
	}
	return false
}
