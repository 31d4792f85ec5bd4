package plan

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
)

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
		f.typ, m.forms[key] = f.value.String(), &f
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
