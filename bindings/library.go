package bindings

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/docs"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/stdlib"
)

// openLibrary makes each file NAME.lua of stdlib both tl.NAME and the module "tl.NAME". A file is
// compiled on first use, and is handed tl and a table of helpers that scripts do not see.
func (m *Module) openLibrary() {
	m.define(functions{
		"clock":  func(c call) int { return c.push(time.Since(c.started).Seconds()) },
		"manual": manual,
	})
	m.distrust(m.tl.RawGetString("clock").(*lua.LFunction))
	m.loaded = map[string]lua.LValue{}
	m.helpers = m.toLua(map[string]any{
		"terminal": m.options.Terminal,
		"pipeline": m.function("pipeline", pipeline),
		"estimate": m.function("estimate", estimate),
		"crew":     m.function("search", crew),
		"prices":   m.function("search", prices),
		"describe": m.function("", func(c call) int { return c.push(c.describe(c.Get(1))) }),
		"callable": m.function("", func(c call) int { return c.push(c.isCallable(c.Get(1))) }),
		"strict":   m.function("", func(c call) int { return c.push(c.withOwnArity(c.CheckString(1), c.Get(2))) }),
		"takes":    m.function("", takes),
		"exists":   m.function("", unguarded(exists)),
		"stored":   m.function("", unguarded(stored)),
		"load":     m.function("", func(c call) int { return c.push(c.library(c.CheckString(1))) }),
		"fail":     m.function("", func(c call) int { return c.current(c.CheckString(1)).fail("%s", c.CheckString(2)) }),
		"unknown": m.function("", func(c call) int {
			known := stringKeys(c.CheckTable(3)) // The names are the table's keys, or else its list.
			if known == nil {
				known = items(c.arg(3, "known"), input.text)
			}
			return c.push(spell.Unknown(c.CheckString(1), c.CheckString(2), known).Error())
		}),
		"options": m.function("", func(c call) int { return c.current(c.CheckString(1)).withDefaults(c.CheckTable(3)) }),
	})
	names := baseNames(stdlib.Files, ".lua")
	require := func(c call, name string) int {
		if m.tl.RawGetString(name) == lua.LNil {
			m.tl.RawSetString(name, c.withOwnArity(name, c.library(name)))
			m.recorder.Filled(m.tl, lua.LString(name))
		}
		return c.push(m.tl.RawGetString(name))
	}
	m.tl.Metatable = m.toLua(map[string]any{"__library": names, "__index": m.function("", func(c call) int {
		name := luavm.ToString(c.LState, c.Get(2))
		if !slices.Contains(names, name) {
			if m.custom(name) != nil {
				c.fail("the custom op %q is not a name in tl; call tl.op(%[1]q), or what tl.define_op returned", name)
			}
			c.refuseForeign("tl", name)
			c.check(spell.Unknown("name in tl", name, append(stringKeys(m.tl), names...)))
		}
		return require(c, name)
	})})
	if packages, ok := m.thread.GetGlobal("package").(*lua.LTable); ok {
		preload := packages.RawGetString("preload")
		m.thread.SetField(preload, "tl", m.function("", func(c call) int { return c.push(m.tl) }))
		for _, name := range names {
			m.thread.SetField(preload, "tl."+name, m.function("", func(c call) int { return require(c, name) }))
		}
	}
}

// library returns the value of a file of stdlib, which runs only once.
func (c call) library(name string) lua.LValue {
	if c.loaded[name] == nil {
		source, err := fs.ReadFile(stdlib.Files, name+".lua")
		c.check(err)
		chunk, err := luavm.Load(c.LState, libraryPrefix+name+".lua", string(source))
		c.check(err)
		c.recorder.Unobserved(func() { c.loaded[name] = c.invoke(chunk, c.tl, c.helpers)[0] })
	}
	c.recorder.Hold(c.loaded[name])
	return c.loaded[name]
}

func baseNames(files fs.FS, extension string) []string {
	names, _ := fs.Glob(files, "*"+extension) // The pattern is valid.
	return list.Map(names, func(name string) string { return strings.TrimSuffix(name, extension) })
}

// withDefaults checks argument 2, a table of options, against a table of defaults, and returns the two
// merged. An option must have the type of its default, unless that is false, which stands for any.
func (c call) withDefaults(defaults *lua.LTable) int {
	c.readTable(defaults)
	keys := stringKeys(defaults)
	option, merged := c.arg(2, "the options").options(keys...), c.CreateTable(0, len(keys))
	for _, key := range keys {
		value, in := defaults.RawGetString(key), option(key)
		if in.given() && value != lua.LFalse && in.value.Type() != value.Type() {
			in.wrong("a " + value.Type().String())
		}
		merged.RawSetString(key, or(in, func(in input) lua.LValue { return in.value }, value))
	}
	return c.push(merged)
}

// manual returns the text of one page of the manual, or of all.
func manual(c call) int {
	pages := baseNames(docs.Pages, ".md")
	if in := c.arg(1, "page"); in.given() && slices.Contains(pages, in.text()) {
		pages = []string{in.text()}
	} else if in.given() {
		c.check(spell.Unknown("page", in.text(), pages))
	}
	return c.push(strings.Join(list.Map(pages, func(page string) string {
		text, err := fs.ReadFile(docs.Pages, page+".md")
		c.check(err)
		return string(text)
	}), "\n"))
}
