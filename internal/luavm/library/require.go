package library

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
)

const defaultPath = "./?.lua;./?/init.lua"

// modules is require and the package table.
type modules struct {
	*Library
	settings *lua.LTable // the global package
	loading  map[string]bool
}

func (l *Library) openPackage() {
	L := l.machine.Main
	m := &modules{Library: l, settings: l.module("package", functions{"seeall": l.seeAll})}
	m.loading = map[string]bool{}
	loaders := L.CreateTable(2, 0)
	loaders.Append(L.NewFunction(m.findPreloaded))
	loaders.Append(L.NewFunction(m.findFile))
	path, _ := l.host.Getenv("LUA_PATH")
	path = strings.ReplaceAll(cmp.Or(path, defaultPath), ";;", ";"+defaultPath+";")
	const pathMarks = "\n;\n?\n!\n-" // the separator of templates, the wildcard, and two that only C modules use
	m.settings.RawSetString("config", lua.LString(string(filepath.Separator)+pathMarks))
	m.settings.RawSetString("cpath", lua.LString(""))
	m.settings.RawSetString("loaded", l.loaded)
	m.settings.RawSetString("loaders", loaders)
	m.settings.RawSetString("path", lua.LString(path))
	m.settings.RawSetString("preload", L.NewTable())
	l.add(L.Env, functions{"require": m.require, "module": m.declare})
}

func (m *modules) table(L *lua.LState, field string) *lua.LTable {
	t, ok := L.GetField(m.settings, field).(*lua.LTable)
	if !ok {
		machine.Errorf(L, "'package.%s' must be a table", field)
	}
	return t
}

// require differs from PUC's in that a module that failed may be tried again.
func (m *modules) require(L *lua.LState) int {
	name := checkString(L, 1)
	if module := L.GetField(m.loaded, name); lua.LVAsBool(module) {
		return give(L, module)
	}
	if m.loading[name] {
		machine.Errorf(L, "loop or previous error loading module '%s'", name)
	}
	loader := m.findLoader(L, name)
	m.loading[name] = true
	defer delete(m.loading, name)
	if module := machine.Call1(L, loader, lua.LString(name)); module != lua.LNil {
		m.setField(L, m.loaded, name, module)
	} else if L.GetField(m.loaded, name) == lua.LNil {
		m.setField(L, m.loaded, name, lua.LTrue)
	}
	return give(L, L.GetField(m.loaded, name))
}

func (m *modules) findLoader(L *lua.LState, name string) *lua.LFunction {
	loaders, tried := m.table(L, "loaders"), m.newBuilder(L)
	for i := 1; tables.At(loaders, i) != lua.LNil; i++ {
		switch found := machine.Call1(L, tables.At(loaders, i), lua.LString(name)).(type) {
		case *lua.LFunction:
			return found
		case lua.LString:
			tried.add(string(found))
		}
	}
	machine.Errorf(L, "module '%s' not found:%s", name, string(tried.value()))
	return nil
}

func (m *modules) findPreloaded(L *lua.LState) int {
	name := checkString(L, 1)
	if loader := L.GetField(m.table(L, "preload"), name); loader != lua.LNil {
		return give(L, loader)
	}
	return give(L, lua.LString(fmt.Sprintf("\n\tno field package.preload['%s']", name)))
}

// candidates lists the files that may hold a module: for "a.b", a/b.lua and a/b/init.lua beside the script,
// and then what package.path names.
func (m *modules) candidates(L *lua.LState, name string) (paths []string) {
	relative := strings.ReplaceAll(name, ".", string(filepath.Separator))
	if dir := m.ScriptDir; dir != "" {
		paths = []string{filepath.Join(dir, relative+".lua"), filepath.Join(dir, relative, "init.lua")}
	}
	templates, ok := machine.AsString(L.GetField(m.settings, "path"))
	if !ok {
		machine.Errorf(L, "'package.path' must be a string")
	}
	mostBytes := int64(len(templates)) * int64(len(relative)+1) // if every character is a wildcard
	m.machine.ReserveString(L, mostBytes)
	for template := range strings.SplitSeq(templates, ";") {
		if template != "" {
			paths = append(paths, strings.ReplaceAll(template, "?", relative))
		}
	}
	return paths
}

func (m *modules) findFile(L *lua.LState) int {
	name, tried := checkString(L, 1), m.newBuilder(L)
	for _, path := range m.candidates(L, name) {
		m.machine.Spend(L, stepsPerSystemCall)
		stream, err := m.openPath(L, path, readOnly)
		if err != nil {
			tried.add("\n\tno file '" + path + "'")
			continue
		}
		defer func() { _ = stream.Close() }()
		chunk, err := m.compileStream(L, path, stream)
		if err != nil {
			machine.Errorf(L, "error loading module '%s' from file '%s':\n\t%v", name, path, err)
		}
		return give(L, chunk)
	}
	return give(L, tried.value())
}

// declare is the function module.
func (m *modules) declare(L *lua.LState) int {
	name := checkString(L, 1)
	module, ok := L.GetField(m.loaded, name).(*lua.LTable)
	if !ok {
		const tableBytes = 512
		m.machine.ReserveString(L, int64(strings.Count(name, "."))*tableBytes)
		module = m.globalTable(L, name)
		m.setField(L, m.loaded, name, module)
	}
	if L.GetField(module, "_NAME") == lua.LNil {
		m.setField(L, module, "_M", module)
		m.setField(L, module, "_NAME", lua.LString(name))
		m.setField(L, module, "_PACKAGE", lua.LString(name[:strings.LastIndexByte(name, '.')+1]))
	}
	if caller, _ := machine.Level(L, 1); caller != nil && !caller.Fn.IsG {
		m.machine.BeforeChange(caller.Fn)
		caller.Fn.Env = module
	} else {
		machine.Errorf(L, "'module' not called from a Lua function")
	}
	for i := 2; i <= L.GetTop(); i++ {
		machine.Call1(L, L.Get(i), module)
	}
	return 0
}

// globalTable returns the table at a path such as "a.b", and makes those on the way that are missing.
func (m *modules) globalTable(L *lua.LState, path string) *lua.LTable {
	table := L.Env
	for name := range strings.SplitSeq(path, ".") {
		if table.RawGetString(name) == lua.LNil {
			m.machine.Set(table, lua.LString(name), L.CreateTable(0, 1))
		}
		inner, ok := table.RawGetString(name).(*lua.LTable)
		if !ok {
			machine.Errorf(L, "name conflict for module '%s'", path)
		}
		table = inner
	}
	return table
}

func (l *Library) setField(L *lua.LState, object lua.LValue, key string, value lua.LValue) {
	l.machine.BeforeAssignment(L, object)
	L.SetField(object, key, value)
}

func (l *Library) seeAll(L *lua.LState) int {
	module := check[*lua.LTable](L, 1)
	if module.Metatable == lua.LNil {
		l.machine.SetMetatable(module, L.CreateTable(0, 1))
	}
	l.setField(L, module.Metatable, "__index", L.Env)
	return 0
}
