package plan

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/internal/predict"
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

func newModel(o *outline, quotes *predict.Quotes, donated []bool) *model {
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
