package bindings

import "github.com/tlua/tlua/runtime/client"

func (m *Module) openDomains() {
	m.define(functions{"domains": func(c call) int { return c.push(client.NewDomains()) }})
	domain := func(in input) *client.Domain {
		in.c.refuseLasting(in.value)
		return as[*client.Domain](in)
	}
	defineClass(m, "domain", methods[*client.Domain]{
		"__eq": func(c call, d *client.Domain) int { return c.push(d.Same(domain(c.arg(2, "other")))) },
	})
	defineClass(m, "set of domains", methods[*client.Domains]{
		"free":       func(c call, s *client.Domains) int { return c.push(s.Free()) },
		"for_value":  func(c call, s *client.Domains) int { return c.result(s.ForValue(c.arg(2, "value").array())) },
		"for_device": func(c call, s *client.Domains) int { return c.result(s.ForDevice(c.arg(2, "device").text())) },
		"for_callee": func(c call, s *client.Domains) int { return c.result(s.ForCallee(c.arg(2, "value").array())) },
		"func": func(c call, s *client.Domains) int {
			return c.push(s.Func(items(c.arg(2, "parameters"), domain), domain(c.arg(3, "result"))))
		},
		"unify": func(c call, s *client.Domains) int {
			return c.push(s.Unify(domain(c.arg(2, "a")), domain(c.arg(3, "b"))))
		},
		"device": func(c call, _ *client.Domains) int {
			return c.pushUnlessEmpty(domain(c.arg(2, "domain")).Device())
		},
	})
}
