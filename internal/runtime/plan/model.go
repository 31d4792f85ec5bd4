package plan

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/runtime/simulate"
)

// model is what the search needs of a program on any mesh: a variable for each class of sites, links
// between those, and when each value is held.
type model struct {
	*outline
	variables []*variable
	// of gives the variable of each site.
	of       []*variable
	links    []*link
	holdings []holding
	// moments counts the nodes, those inside others included.
	moments int

	classes  map[class]*variable
	known    map[linkKey]*link
	forms    map[string]*form
	works    map[workKey]*work
	sketches map[*graph.Value]*sketch
	spans    map[*graph.Node]span
	// phases counts the turns between forward and backward code before each node.
	phases map[*graph.Node]int
	// read marks the values whose one kernel has been charged for them.
	read map[*graph.Value]bool
}

// class names a variable: that of some sites or, if shared is set, the layout that the users of one of
// their results share in one phase.
type class struct {
	number, result int
	shared         bool
	phase          int
	form           *form
}

// variable is one choice of a way.
type variable struct {
	*kind
	index int
	// turns says how often its sites do each kind of work.
	works []*work
	turns []float64
}

// work is a kind of site as a kernel. It reads its stored arguments, and launches unless it is fused into its user.
type work struct {
	reads    []int
	launches bool
}

type workKey struct {
	kind *kind
	text string
}

// link is some like uses.
type link struct {
	linkKey
	index int
	turns float64
}

type linkKey struct {
	from, to    *variable
	result, arg int
	form        *form
}

// form is all that the price of a link depends on, besides the layouts at its ends.
type form struct {
	value                  *graph.Value
	via                    []*graph.Node
	fromStacked, toStacked bool
	// early says that a gather can run ahead, late that a reduction can run behind, and fused that the
	// value is stored only if it moves.
	early, late, fused bool
	// looped says that it is inside a loop, where such collectives share their messages.
	looped bool
	// epilogue says that it is a product which its user finishes in the same kernel, unless it moves.
	epilogue bool
	// typ is the text of the value's type.
	typ string
}

// span is some moments, both ends included.
type span struct{ first, last int }

// holding is some memory that a link takes for a while.
type holding struct {
	link *link
	part part
	span
}

type part uint8

const (
	// kept is the value itself, terms is it before its reduction, and copied is it in its user's layout.
	kept part = iota
	terms
	copied
	parts
)

// sketch is a graph as the simulator sees it.
type sketch struct {
	simulate.Sketch
	graph *graph.Graph
	turns float64
	span
}

func newModel(o *outline, quotes *simulate.Quotes, donated []bool) *model {
	m := &model{
		outline: o, classes: map[class]*variable{}, known: map[linkKey]*link{}, forms: map[string]*form{},
		works: map[workKey]*work{}, sketches: map[*graph.Value]*sketch{}, spans: map[*graph.Node]span{}, phases: map[*graph.Node]int{},
		read: map[*graph.Value]bool{},
	}
	m.sketch(quotes, o.graph, quotes.Sketch(o.graph, 0, 0, donated), 1)
	classes, uses := o.classes(), map[*graph.Value][]*use{}
	var values []*graph.Value
	for _, u := range o.uses {
		if u.from.site != nil && (u.value.Rank() > 0 || u.from.site.pends) {
			if uses[u.value] == nil {
				values = append(values, u.value)
			}
			uses[u.value] = append(uses[u.value], u)
		}
	}
	// Messages travel best along the program, so a parameter comes just before its first user.
	m.of = make([]*variable, len(o.sites))
	var include func(s *site)
	include = func(s *site) {
		if m.of[s.index] != nil {
			return
		}
		for _, u := range s.inputs {
			if u != nil && u.from.site != nil && s.index >= len(o.graph.Params) {
				include(u.from.site)
				m.sharer(u, uses[u.value], classes)
			}
		}
		m.of[s.index] = m.variable(class{number: classes[s.index]}, s.kind)
		m.addWork(s)
	}
	for _, s := range slices.Concat(o.sites[len(o.graph.Params):], o.sites[:len(o.graph.Params)]) {
		include(s)
	}
	for _, v := range values {
		m.connect(uses[v], classes)
	}
	for i, p := range o.graph.Params {
		if uses[p] == nil {
			u := &use{from: o.sources[p], to: o.sources[p], value: p}
			m.hold(m.link(m.of[i], m.of[i], u, 0), kept, m.life(p))
		}
	}
	return m
}

func (m *model) sketch(quotes *simulate.Quotes, g *graph.Graph, own simulate.Sketch, turns float64) {
	s := &sketch{Sketch: own, graph: g, turns: turns, span: span{first: m.moments}}
	for _, p := range g.Params {
		m.sketches[p] = s
	}
	phase := 0
	for i, n := range g.Nodes {
		if i > 0 && n.Origin.Backward != g.Nodes[i-1].Origin.Backward {
			phase++
		}
		first := m.moments
		if scan, ok := n.Op.(op.Scan); ok {
			m.sketch(quotes, scan.Body, quotes.Sketch(scan.Body, scan.Carried, scan.Carried, nil), turns*float64(scan.Length))
		} else if nested, ok := n.Op.(graph.Nested); ok {
			for _, region := range nested.Regions() {
				m.sketch(quotes, region, quotes.Sketch(region, len(region.Params), len(region.Results), nil), turns)
			}
		}
		m.spans[n], m.phases[n], m.moments = span{first, m.moments}, phase, m.moments+1
		for _, v := range n.Results {
			m.sketches[v] = s
		}
	}
	s.last, m.moments = m.moments, m.moments+1
}

// during returns the moments of a node of a sketch or, if it is nil, the last one.
func (m *model) during(s *sketch, n *graph.Node) span {
	if n == nil {
		return span{s.last, s.last}
	}
	return m.spans[n]
}

// life returns the moments at which a value is stored. What a graph inside another is given counts outside.
func (m *model) life(v *graph.Value) span {
	s := m.sketches[v]
	life, stored := s.Lives[v]
	if !stored || v.Node == nil && s.graph != m.graph {
		return span{0, -1}
	}
	at := func(i int) span {
		if i >= len(s.graph.Nodes) {
			return m.during(s, nil)
		}
		return m.during(s, s.graph.Nodes[i])
	}
	return span{at(life[0]).first, at(life[1]).last}
}

func (m *model) variable(c class, k *kind) *variable {
	if m.classes[c] == nil {
		m.classes[c] = &variable{kind: k, index: len(m.variables)}
		m.variables = append(m.variables, m.classes[c])
	}
	return m.classes[c]
}

// stored reports whether a kernel reads v from memory.
func (m *model) stored(v *graph.Value) bool {
	if _, stored := m.sketches[v].Lives[v]; stored {
		return true
	}
	return v.Node.Cost().Class == hardware.Reindexing && !v.IsCheap() && m.stored(v.Node.Args[0])
}

func (m *model) addWork(s *site) {
	if s.fixed || s.stops() {
		return
	}
	_, launches := m.sketches[s.node.Results[0]].Lives[s.node.Results[0]]
	if !launches && s.Cost().Class == hardware.Reindexing {
		return
	}
	w := work{launches: launches}
	for i, arg := range s.node.Args {
		if m.stored(arg) && slices.Index(s.node.Args, arg) == i && !m.read[arg] {
			w.reads, m.read[arg] = append(w.reads, i), m.sketches[arg].ReadOnce[arg]
		}
	}
	key := workKey{s.kind, fmt.Sprint(w)}
	if m.works[key] == nil {
		m.works[key] = &w
	}
	v := m.of[s.index]
	if !slices.Contains(v.works, m.works[key]) {
		v.works, v.turns = append(v.works, m.works[key]), append(v.turns, 0)
	}
	v.turns[slices.Index(v.works, m.works[key])] += s.turns
}

// phase is the same for the uses of a value that one change of layout can serve. The backward pass
// gathers again, but nothing is reduced twice.
func (m *model) phase(u *use) int {
	nodes := m.sketches[u.value].graph.Nodes
	switch {
	case u.from.site.pends || len(nodes) == 0:
		return 0
	case u.user == nil:
		return m.phases[nodes[len(nodes)-1]]
	default:
		return m.phases[u.user]
	}
}

// sharer returns the variable for the layout in which several users share a value, or nil if u is alone.
func (m *model) sharer(u *use, all []*use, classes []int) *variable {
	if len(all) < 2 || !slices.ContainsFunc(all, func(other *use) bool { return other != u && m.phase(other) == m.phase(u) }) {
		return nil
	}
	c := class{classes[u.from.site.index], u.from.index, true, m.phase(u), m.form(form{value: u.value})}
	if m.classes[c] == nil {
		n := stopNode("shared", u.value, graph.Origin{})
		key := label(n)
		if m.kinds[key] == nil {
			m.kinds[key] = &kind{}
			m.kinds[key].Node = n
		}
		return m.variable(c, m.kinds[key])
	}
	return m.classes[c]
}

// connect links a value to its users.
func (m *model) connect(uses []*use, classes []int) {
	v := uses[0].value
	s, made := m.sketches[v], m.of[uses[0].from.site.index]
	shared := map[*variable]int{} // It holds the place of each sharer's copy among the holdings.
	for i, u := range uses {
		var first *link
		to, during := m.of[u.to.site.index], m.during(s, u.user)
		if sharer := m.sharer(u, uses, classes); sharer == nil {
			first = m.link(made, to, u, s.turns)
			m.hold(first, copied, during)
		} else {
			if _, known := shared[sharer]; !known {
				first, shared[sharer] = m.link(made, sharer, &use{from: u.from, value: v}, s.turns), len(m.holdings)
				m.hold(first, copied, during)
			}
			m.holdings[shared[sharer]].last = during.last
			if v.Rank() > 0 {
				m.hold(m.link(sharer, to, &use{to: u.to, value: v, via: u.via}, s.turns), copied, during)
			}
		}
		if i == 0 {
			m.hold(first, kept, m.life(v))
			if v.Node != nil {
				m.hold(first, terms, m.during(s, v.Node))
			}
		}
	}
}

func (m *model) hold(l *link, p part, s span) {
	if s.first <= s.last {
		m.holdings = append(m.holdings, holding{l, p, s})
	}
}

func (m *model) form(f form) *form {
	key := fmt.Sprint(f.value.Type, list.Map(f.via, func(n *graph.Node) graph.Op { return n.Op }), f.fromStacked, f.toStacked, f.early, f.late, f.fused, f.looped, f.epilogue)
	if m.forms[key] == nil {
		f.typ, m.forms[key] = f.value.Type.String(), &f
	}
	return m.forms[key]
}

func (m *model) link(from, to *variable, u *use, turns float64) *link {
	s := m.sketches[u.value]
	_, stored := s.Lives[u.value]
	key := linkKey{from, to, u.from.index, u.to.index, m.form(form{
		value: u.value, via: u.via, fromStacked: u.from.stacked, toStacked: u.to.stacked,
		early: !s.Follows[u.value], late: !s.Precedes[u.value], fused: !stored && u.value.Node.Cost().Class != hardware.Reindexing,
		looped: s.graph != m.graph, epilogue: u.from.site != nil && s.Epilogues[u.value],
	})}
	if m.known[key] == nil {
		m.known[key] = &link{linkKey: key, index: len(m.links)}
		m.links = append(m.links, m.known[key])
	}
	m.known[key].turns += turns
	return m.known[key]
}
