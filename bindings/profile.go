package bindings

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/report"
)

func (m *Module) openProfiles() {
	m.define(functions{"profile": profile})
	defineReport[*report.Profile](m, "profile")
}

// profile returns the profile of a call, and then its results.
func profile(c call) int {
	f, args := c.arg(1, "f").callable(), c.from(2)
	var results []lua.LValue
	p, err := c.client.Profile(func() { results = c.invoke(f, args...) })
	c.check(err)
	c.lastProfile = p
	return c.push(p) + pushAll(c, results, nil)
}

// LastProfile returns the result of the latest tl.profile, or nil.
func (m *Module) LastProfile() *report.Profile { return m.lastProfile }

// profileBytes is about what a profile takes, nearly all of which is in its lists.
func profileBytes(p *report.Profile) int64 {
	const itemBytes = 300
	items := len(p.Lines) + len(p.Calls)
	for _, lane := range p.Timeline {
		items += len(lane.Events)
	}
	return int64(items) * itemBytes
}
