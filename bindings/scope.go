package bindings

import lua "github.com/yuin/gopher-lua"

// maxScopeName is the length of the longest name of a scope, in bytes. Each op inside carries it into a report.
const maxScopeName = 100

// scope returns a function that does what f does, under a name that reports show.
func scope(c call) int {
	name, f := c.arg(1, "name").text(), c.arg(2, "f").callable()
	if name == "" || len(name) > maxScopeName {
		c.fail("the name must have 1 to %d bytes, got %d", maxScopeName, len(name))
	}
	return c.push(c.function(c.name, func(c call) int {
		var results []lua.LValue
		c.check(c.client.Scope(name, func() { results = c.invoke(f, c.from(1)...) }))
		return pushAll(c, results, nil)
	}, f))
}
