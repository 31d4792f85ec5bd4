package bindings

import (
	"context"
	"slices"
	"weak"

	lua "github.com/yuin/gopher-lua"
)

// What stdlib makes on first use, such as its own modules and a model's tokenizer, must outlast the rollback of a
// pool's call, and so must owe nothing to that call.

// forAllCalls runs f, whose work is done once. In a pool, that work and its result join the snapshot.
func (c call) forAllCalls(f func() lua.LValue) {
	snapshot := c.machine.Snapshot()
	if snapshot == nil {
		c.recorder.Unobserved(func() { f() })
		return
	}
	defer c.client.SaveSettings()()
	c.isolation.restoreSettings()
	c.recorder.Unobserved(func() { snapshot.Extend(c.LState, f) })
}

// fillOnce is host.fill_once(f), which calls a function of stdlib that makes something on its first use, and stores it.
// If the function is from a pool's set-up, later calls find what it has stored.
func fillOnce(c call) int {
	fill := c.CheckFunction(1)
	if !c.machine.Snapshot().Has(fill) || c.client.Tracing() || c.recorder.Recording() {
		c.invoke(fill)
		return 0
	}
	c.forAllCalls(func() lua.LValue {
		c.invoke(fill)
		return lua.LNil
	})
	return 0
}

// fillAfterSetup is host.fill_after_setup(f), which has a function like that of fill_once called before any snapshot.
func fillAfterSetup(c call) int {
	if c.machine.Snapshot() == nil {
		isGone := func(fill weak.Pointer[lua.LFunction]) bool { return fill.Value() == nil }
		c.isolation.unfilled = append(slices.DeleteFunc(c.isolation.unfilled, isGone), weak.Make(c.CheckFunction(1)))
	}
	return 0
}

func (i *isolation) fillAll() {
	for len(i.unfilled) > 0 { // One may add others.
		fill := i.unfilled[0].Value()
		i.unfilled = i.unfilled[1:]
		if fill != nil {
			// An encoder has nothing to generate with, for instance. A call that needs it gets the error.
			_ = i.try(context.Background(), "", func(c call) { c.invoke(fill) })
		}
	}
}
