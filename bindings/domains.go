package bindings

import (
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/place"
)

func (m *Module) openDomains() {
	m.define(functions{"domains": func(c call) int { return c.push(place.NewDomains()) }})
	domain := as[*place.Domain]
	defineClass(m, "domain", methods[*place.Domain]{
		"__eq": func(c call, d *place.Domain) int { return c.push(d.Same(domain(c.arg(2, "other")))) },
	})
	defineClass(m, "set of domains", methods[*place.Domains]{
		"free":      func(c call, s *place.Domains) int { return c.push(s.ForDevice(place.Device{})) },
		"for_value": func(c call, s *place.Domains) int { return c.push(s.ForValue(c.arg(2, "value").traced())) },
		"for_device": func(c call, s *place.Domains) int {
			d, err := place.ParseDevice(c.arg(2, "device").text())
			return c.result(s.ForDevice(d), err)
		},
		"for_callee": func(c call, s *place.Domains) int {
			v := c.arg(2, "value").traced()
			if v.Node == nil {
				c.fail("the value must be the result of an op, but is a parameter")
			}
			return c.result(s.ForCallee(v.Node))
		},
		"func": func(c call, s *place.Domains) int {
			return c.push(s.Func(items(c.arg(2, "parameters"), domain), domain(c.arg(3, "result"))))
		},
		"unify": func(c call, s *place.Domains) int {
			return c.push(s.Unify(domain(c.arg(2, "a")), domain(c.arg(3, "b"))))
		},
		"device": func(c call, _ *place.Domains) int {
			if d := domain(c.arg(2, "domain")).Device(); d != (place.Device{}) {
				return c.push(d.String())
			}
			return c.push(nil)
		},
	})
}

func (in input) traced() *graph.Value {
	v := as[*client.Array](in).Traced()
	if v == nil {
		in.wrong("a value of a builder or a trace")
	}
	return v
}
