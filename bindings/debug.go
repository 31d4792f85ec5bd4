package bindings

import (
	"slices"
	"strings"
	"weak"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
)

func (m *Module) openDebugging() {
	m.define(functions{
		"debug.print": func(c call) int { return c.watch(lua.LNil, c.from(1)) },
		"debug.callback": func(c call) int {
			return c.watch(c.arg(1, "f").callable(), c.from(2))
		},
		"debug.print_gradient": func(c call) int {
			return c.watchGradient(lua.LNil, lua.LString(c.arg(1, "label").text()), c.Get(2))
		},
		"debug.on_gradient": func(c call) int { return c.watchGradient(c.arg(1, "f").callable(), c.Get(2)) },
		"debug.stop_on_nan": stopOnNaN,
	})
}

// watcher is a call that a program makes as it runs.
type watcher struct {
	// f is nil for a print.
	f lua.LValue
	// args has the structure and the plain values of the arguments.
	args forest
}

func (c call) watch(f lua.LValue, args []lua.LValue) int {
	in := c.gather(args...)
	return c.done(c.client.Watch(c.context(), c.newWatcher(f, in), in.arrays...))
}

// watchGradient returns the last of the arguments, whose gradient f is to be given in its place.
func (c call) watchGradient(f lua.LValue, args ...lua.LValue) int {
	in := c.gather(args...)
	results, err := c.client.WatchGradient(c.context(), c.newWatcher(f, in), in.arrays...)
	c.check(err)
	return c.push(c.with(in, results)[len(args)-1])
}

func (c call) newWatcher(f lua.LValue, in forest) client.Watcher {
	w := &watcher{f, in.withoutValues()}
	for _, v := range w.values() {
		if !c.recorder.Defer(v) {
			c.fail("the function uses a table that is an argument of the jitted function, and would see only a copy; " +
				"pass it what it needs, or keep the table outside")
		}
	}
	if c.options.MemoryLimit > 0 {
		c.watchers = append(c.watchers, weak.Make(w))
	}
	m, name := c.Module, c.name
	return func(arrays []*client.Array) error {
		c := m.current(name)
		args := c.with(w.args, arrays)
		if w.f == lua.LNil {
			c.invoke(c.GetGlobal("print"), list.Map(args, c.spelledOut)...)
		} else {
			c.invokeKept(w.f, args...)
		}
		return nil
	}
}

// values lists what it keeps of the script's.
func (w *watcher) values() []lua.LValue { return append(w.args.otherLeaves(), w.f) }

// watched returns the values that only the watchers of programs refer to, which count against the memory limit.
func (m *Module) watched() (values []lua.LValue) {
	m.watchers = slices.DeleteFunc(m.watchers, func(pointer weak.Pointer[watcher]) bool {
		w := pointer.Value()
		if w != nil {
			values = append(values, w.values()...)
		}
		return w == nil
	})
	return values
}

// spelledOut returns a table that holds tensors as text, with a line for each leaf. Any other value stays as it is.
func (c call) spelledOut(v lua.LValue) lua.LValue {
	t := c.flatten(v)
	if t.root == nil || !slices.ContainsFunc(t.leaves, isTensor) {
		return v
	}
	lines := t.paths()
	for i, leaf := range t.leaves {
		lines[i] += " = " + luavm.ToString(c.LState, leaf)
	}
	return lua.LString(strings.Join(lines, "\n"))
}

func stopOnNaN(c call) int {
	isOn := or(c.arg(1, "on"), input.flag, true)
	includesInfinity := or(c.arg(2, "options").option("infinity"), input.flag, true)
	if c.client.Tracing() {
		c.fail("it applies to whole programs as they run; call it before the traced function")
	}
	switch {
	case !isOn:
		c.client.SetNaNStop(client.NoStop)
	case includesInfinity:
		c.client.SetNaNStop(client.StopOnNaNOrInfinity)
	default:
		c.client.SetNaNStop(client.StopOnNaN)
	}
	return 0
}
