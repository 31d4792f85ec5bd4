package bindings

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// builtin is the Go code behind a function of tl. It returns how many results it has pushed.
type builtin = func(c call) int

// functions maps names in tl to builtins.
type functions = map[string]builtin

// external lists the functions of tl that read or change something besides their arguments. A jitted function
// that calls one is traced on every call.
var external = []string{
	"define_chip", "json.load", "list_files", "load", "plot.heatmap", "plot.lines", "save", "stablehlo.load",
	"tokenizer.load", "use_backend",
}

// define puts functions in tl.
func (m *Module) define(all functions) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := withDeclaredArity("tl."+name, all[name])
		if slices.Contains(external, name) {
			f = unguarded(f)
		}
		m.set(name, m.function(name, f))
	}
}

// set puts a value in tl. A name like "random.seed" goes in a table of its own.
func (m *Module) set(name string, value lua.LValue) {
	group, member, isGrouped := strings.Cut(name, ".")
	if !isGrouped {
		m.tl.RawSetString(name, value)
		return
	}
	table, exists := m.tl.RawGetString(group).(*lua.LTable)
	if !exists {
		table = m.thread.CreateTable(0, 16)
		m.refuseUnknownNames(table, "tl."+group)
		m.tl.RawSetString(group, table)
	}
	table.RawSetString(member, value)
}

// refuseUnknownNames makes it an error to read a name that a table lacks.
func (m *Module) refuseUnknownNames(table *lua.LTable, owner string) {
	refuse := func(c call) int { return c.unknown("name in "+owner, c.Get(2), table) }
	meta := m.thread.CreateTable(0, 1)
	meta.RawSetString("__index", m.function("", refuse))
	table.Metatable = meta
}

// function makes a Lua function of f, which errors call name. Kept lists the Lua values that f refers to. As its
// upvalues, they count against a memory limit, and the guard of a jitted function can find them.
func (m *Module) function(name string, f builtin, kept ...lua.LValue) *lua.LFunction {
	fn := m.thread.NewClosure(func(L *lua.LState) int {
		if caller := m.thread; caller != L {
			defer func() { m.thread = caller }()
			m.thread = L
		}
		m.machine.Spend(L, stepsPerCall)
		return f(call{m, L, name})
	}, kept...)
	fn.Env = m.tl // By this the recorder trusts it to say what it reads.
	return fn
}

// distrust marks a function as one that may answer differently each time.
func (m *Module) distrust(fn *lua.LFunction) { fn.Env = m.thread.G.Global }

// unguarded returns f, but telling the recorder that no guard can check what it does.
func unguarded(f builtin) builtin {
	return func(c call) int {
		c.recorder.GiveUp("it calls " + cmp.Or(c.name, "a function that reads files"))
		return f(c)
	}
}

// refusal returns a builtin that only fails.
func refusal(message string) builtin { return func(c call) int { return c.fail("%s", message) } }
