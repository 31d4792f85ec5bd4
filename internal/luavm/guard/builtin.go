package guard

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// builtin notes what a standard function is about to read and write.
type builtin func(c builtinCall)

type builtinCall struct {
	*Recording
	site *site
	fn   *lua.LFunction
	args []lua.LValue
}

// findBuiltins returns the standard functions that answer the same when they are called again. Those that only
// write output are among them. Others, such as math.random, os.time and io.read, are not.
func findBuiltins(L *lua.LState) map[*lua.LFunction]builtin {
	found := map[*lua.LFunction]builtin{}
	add := func(note builtin, paths string) {
		for path := range strings.FieldsSeq(paths) {
			if fn, ok := lookUp(L.G.Global, path).(*lua.LFunction); ok && fn.IsG {
				found[fn] = note
			}
		}
	}
	add(func(builtinCall) {}, `assert error ipairs newproxy rawequal select tonumber type
		debug.getinfo debug.traceback
		io.flush io.type io.write io.stdout:flush io.stdout:write os.difftime coroutine.running coroutine.yield
		math.abs math.acos math.asin math.atan math.atan2 math.ceil math.cos math.cosh math.deg math.exp math.floor
		math.fmod math.frexp math.ldexp math.log math.log10 math.max math.min math.mod math.modf math.pow math.rad
		math.sin math.sinh math.sqrt math.tan math.tanh string.byte string.char string.find string.gfind
		string.gmatch string.len string.lower string.match string.rep string.reverse string.sub string.upper`)
	add(builtinCall.givesUp, `collectgarbage dofile getfenv loadfile setfenv io.lines io.open os.getenv
		debug.getlocal debug.getmetatable debug.getupvalue`)
	add(builtinCall.callsFirst, "pcall xpcall coroutine.create coroutine.wrap")
	add(builtinCall.resumes, "coroutine.resume coroutine.status")
	add(builtinCall.formats, "print tostring string.format")
	add(builtinCall.readsEntries, "next pairs table.foreach table.maxn")
	add(builtinCall.readsList, "table.foreachi")
	add(builtinCall.compiles, "load loadstring")
	add(builtinCall.concat, "table.concat")
	add(builtinCall.getMetatable, "getmetatable")
	add(builtinCall.getn, "table.getn")
	add(builtinCall.gsub, "string.gsub")
	add(builtinCall.insert, "table.insert")
	add(builtinCall.rawGet, "rawget")
	add(builtinCall.rawSet, "rawset")
	add(builtinCall.remove, "table.remove")
	add(builtinCall.require, "require")
	add(builtinCall.setMetatable, "setmetatable")
	add(builtinCall.sort, "table.sort")
	add(builtinCall.unpack, "unpack")
	return found
}

// lookUp follows a path such as "io.stdout:write" without running any metamethod.
func lookUp(v lua.LValue, path string) lua.LValue {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == ':' }) {
		if file, ok := v.(*lua.LUserData); ok {
			v = lookUp(file.Metatable, "__index")
		}
		table, ok := v.(*lua.LTable)
		if !ok {
			return lua.LNil
		}
		v = table.RawGetString(name)
	}
	return v
}

// arg returns an argument by its position from 1, as the manual of Lua counts.
func (c builtinCall) arg(position int) lua.LValue {
	if position > len(c.args) {
		return lua.LNil
	}
	return c.args[position-1]
}

// table returns the first argument, if it is a table.
func (c builtinCall) table() (*lua.LTable, bool) {
	t, ok := c.arg(1).(*lua.LTable)
	return t, ok
}

// givesUp is for a function that reads what no guard can check, though that does not change by itself.
func (c builtinCall) givesUp() { c.giveUp("it calls " + c.nameOf(c.fn)) }

func (c builtinCall) callsFirst() {
	if len(c.args) > 0 {
		c.call(c.site, c.args[0], c.args[1:])
	}
}

func (c builtinCall) resumes() { c.resume(c.arg(1)) }

// formats shows each argument by its __tostring, or else by its address.
func (c builtinCall) formats() {
	c.operate("__tostring", c.args...)
	for _, v := range c.args {
		if v.Type() != lua.LTUserData && c.isOutside(v) && c.metamethod(v, "__tostring") == lua.LNil {
			c.Pin(v)
		}
	}
}

func (c builtinCall) compiles() { c.hold(c.machine.Main.Env) }

func (c builtinCall) readsEntries() {
	if t, ok := c.table(); ok {
		c.readEntries(t)
	}
}

func (c builtinCall) readsList() { c.readRange(lua.LNil, lua.LNil) }
func (c builtinCall) concat()    { c.readRange(c.arg(3), c.arg(4)) }
func (c builtinCall) unpack()    { c.readRange(c.arg(2), c.arg(3)) }

// readRange reads the first argument between two indexes, which are 1 and its length unless given.
func (c builtinCall) readRange(from, to lua.LValue) {
	t, ok := c.table()
	if !ok || !c.isOutside(t) {
		return
	}
	if to == lua.LNil {
		to = c.read(partOf(t, length))
	}
	first, last := indexOr(from, 1), indexOr(to, 0)
	if first < 1 || last > tables.Length(t) { // The range may be vast, and the table is not.
		c.readEntries(t)
		return
	}
	for i := first; i <= last; i++ {
		c.read(elementOf(t, i))
	}
}

func indexOr(v lua.LValue, otherwise int) int {
	if number, ok := machine.AsNumber(v); ok {
		return int(number)
	}
	return otherwise
}

func (c builtinCall) getn() {
	if t, ok := c.table(); ok {
		c.read(partOf(t, length))
	}
}

func (c builtinCall) getMetatable() { c.metamethod(c.arg(1), "__metatable") }

func (c builtinCall) setMetatable() {
	if t, ok := c.table(); ok {
		c.write(partOf(t, metatable), nil)
	}
}

func (c builtinCall) rawGet() {
	if t, ok := c.table(); ok {
		c.read(fieldOf(t, c.arg(2)))
	}
}

func (c builtinCall) rawSet() {
	if t, ok := c.table(); ok && isValidKey(c.arg(2)) {
		c.write(fieldOf(t, c.arg(2)), nil)
	}
}

// gsub may look up any key in a table of replacements, and in those that it inherits from.
func (c builtinCall) gsub() {
	replacement := c.arg(3)
	for range lua.MaxTableGetLoop {
		t, ok := replacement.(*lua.LTable)
		if !ok {
			break
		}
		c.readEntries(t)
		replacement = c.metamethod(t, "__index")
	}
	c.call(nil, replacement, nil)
}

func (c builtinCall) insert() {
	t, ok := c.table()
	switch {
	case !ok:
	case len(c.args) > 2:
		c.rewrite(t, indexOr(c.arg(2), 1), tables.Length(t)+1)
	case c.isOutside(t):
		c.appendTo(t, nil)
	default:
		c.write(elementOf(t, tables.Length(t)+1), nil)
	}
}

func (c builtinCall) remove() {
	if t, ok := c.table(); ok {
		c.rewrite(t, indexOr(c.arg(2), tables.Length(t)), tables.Length(t))
	}
}

func (c builtinCall) sort() {
	if t, ok := c.table(); ok {
		c.rewrite(t, 1, tables.Length(t))
		for i := range tables.Length(t) {
			c.operate("__lt", elementOf(t, i+1).get())
		}
	}
}

// rewrite notes that some elements of a list are moved about.
func (c builtinCall) rewrite(t *lua.LTable, first, last int) {
	if _, isCopy := c.copies[t]; !isCopy && !c.isOutside(t) {
		return
	}
	if first < 1 && last > 0 {
		c.giveUp("it changes " + c.nameOf(t) + " before its first element")
	}
	c.read(partOf(t, length))
	for i := max(first, 1); i <= max(first, last); i++ {
		c.read(elementOf(t, i))
		c.write(elementOf(t, i), nil)
	}
}

// loading is a call of require. A module runs only once, so it counts as having been loaded before.
type loading struct {
	thread *lua.LState
	// depth is that of the frame that waits for it.
	depth  int
	module place
}

func (c builtinCall) require() {
	loaded, ok := c.machine.Main.G.Registry.RawGetString("_LOADED").(*lua.LTable)
	if !ok || c.site == nil {
		c.giveUp("it calls require from Go")
		return
	}
	c.hold(loaded)
	module := fieldOf(loaded, c.arg(1))
	if module.get() != lua.LNil {
		c.read(module)
		return
	}
	c.loading = &loading{c.site.thread, c.site.frame.Idx, module}
}

// finishLoading reports whether a site shows that require has returned, and if so goes on with the recording.
func (r *Recording) finishLoading(s *site) bool {
	l := r.loading
	if s.thread != l.thread || s.frame.Idx > l.depth {
		return false
	}
	r.loading = nil
	r.read(l.module)
	return true
}
