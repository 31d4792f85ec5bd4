package bindings

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/stdlib"
)

func inLibrary(chunk string) bool { return strings.HasPrefix(chunk, stdlib.ChunkPrefix) }

// passesBlame reports whether a chunk is a file of stdlib whose ops count as those of its caller's line.
func (m *Module) passesBlame(chunk string) bool {
	file, ours := strings.CutPrefix(chunk, stdlib.ChunkPrefix)
	isBlamed := slices.ContainsFunc(m.blamed, func(prefix string) bool { return strings.HasPrefix(file, prefix) })
	isMatrix := file == "models/blocks/linear.lua" // The line of the block that uses one says more.
	return ours && (!isBlamed || isMatrix)
}

// openLibrary makes each file NAME.lua of stdlib both tl.NAME and the module "tl.NAME". A file is
// compiled on first use, and is handed tl and a table of helpers that scripts do not see.
func (m *Module) openLibrary() {
	started := time.Now()
	m.define(functions{"clock": func(c call) int { return c.push(time.Since(started).Seconds()) }})
	m.distrust(m.tl.RawGetString("clock").(*lua.LFunction))
	m.helpers = m.newHelpers()

	names := baseNames(stdlib.Files, ".lua")
	index := m.function("", func(c call) int { return c.indexTL(names) })
	m.tl.Metatable = m.toLua(map[string]any{"__library": names, "__index": index})

	packages, ok := m.thread.GetGlobal("package").(*lua.LTable)
	if !ok { // A host's own state may have no require.
		return
	}
	preload := packages.RawGetString("preload")
	m.thread.SetField(preload, "tl", m.function("", func(c call) int { return c.push(m.tl) }))
	for _, name := range names {
		m.thread.SetField(preload, "tl."+name, m.function("", func(c call) int { return c.push(c.member(name)) }))
	}
}

// newHelpers returns the table that stdlib knows as host.
func (m *Module) newHelpers() lua.LValue {
	helper := func(f builtin) lua.LValue { return m.function("", f) }
	return m.toLua(map[string]any{
		"terminal": m.options.Terminal,
		"pipeline": m.function("pipeline", pipeline),
		"estimate": m.function("estimate", estimate),
		"parallel": m.function("search", parallel),
		"prices":   m.function("search", prices),
		"serving":  m.servingHelpers(),
		"data":     m.dataHelpers(),
		"describe": helper(func(c call) int { return c.push(c.describe(c.Get(1))) }),
		"callable": helper(func(c call) int { return c.push(c.isCallable(c.Get(1))) }),
		"strict":   helper(func(c call) int { return c.push(c.withOwnArity(c.CheckString(1), c.Get(2))) }),
		"load":     helper(func(c call) int { return c.push(c.library(c.CheckString(1))) }),
		"fail":     helper(func(c call) int { return c.current(c.CheckString(1)).fail("%s", c.CheckString(2)) }),
		"options":  helper(withDefaults),
		"unknown":  helper(unknownName),
		"takes":    helper(takes),
		"exists":   helper(unguarded(exists)),
		"stored":   helper(unguarded(stored)),

		"same_shape":   helper(sameShape),
		"model_folder": helper(unguarded(modelFolder)),
		"traced_key":   helper(tracedKey),
		"python_json":  helper(unguarded(pythonJSON)),
		"make_folder":  helper(unguarded(makeFolder)),
		"write_file":   helper(unguarded(writeFile)),
		"copy_file":    helper(unguarded(copyFile)),

		"backend_argument": helper(backendArgument),
		"fill_once":        helper(fillOnce),
		"fill_after_setup": helper(fillAfterSetup),

		"jit_for_shapes": m.function("jit", jitForShapes),
	})
}

// indexTL is the __index of tl, which loads the parts of stdlib and refuses any other name.
func (c call) indexTL(parts []string) int {
	name := luavm.ToString(c.LState, c.Get(2))
	if slices.Contains(parts, name) {
		return c.push(c.member(name))
	}
	if c.custom(name) != nil {
		c.fail("the custom op %q is not a name in tl; call tl.op(%[1]q), or what tl.define_op returned", name)
	}
	c.refuseForeign("tl", name)
	return c.done(spell.Unknown("name in tl", name, append(stringKeys(c.tl), parts...)))
}

// member returns tl[name] for a part of stdlib, and loads it if need be.
func (c call) member(name string) lua.LValue {
	if part := c.tl.RawGetString(name); part != lua.LNil {
		return part
	}
	key, module := lua.LString(name), c.library(name)
	var part lua.LValue
	c.forAllCalls(func() lua.LValue {
		if c.tl.RawGetString(name) == lua.LNil {
			c.machine.Set(c.tl, key, c.withOwnArity(name, module))
		}
		part = c.tl.RawGetString(name)
		return part
	})
	if c.tl.RawGetString(name) == lua.LNil { // The call has written to tl, and so has a copy of its own.
		c.machine.Set(c.tl, key, part)
	}
	c.recorder.Filled(c.tl, key)
	return part
}

// library returns the value of a file of stdlib, which runs only once.
func (c call) library(name string) lua.LValue {
	if c.loaded[name] == nil {
		text, err := fs.ReadFile(stdlib.Files, name+".lua")
		c.check(err)
		c.forAllCalls(func() lua.LValue {
			chunk, err := luavm.Load(c.LState, stdlib.ChunkPrefix+name+".lua", string(text))
			c.check(err)
			c.loaded[name] = c.invoke(chunk, c.tl, c.helpers)[0]
			return c.loaded[name]
		})
	}
	c.recorder.Hold(c.loaded[name])
	return c.loaded[name]
}

func baseNames(files fs.FS, extension string) []string {
	names, _ := fs.Glob(files, "*"+extension) // The pattern is valid.
	return list.Map(names, func(name string) string { return strings.TrimSuffix(name, extension) })
}

// unknownName is host.unknown(what, name, known), which returns a message with the nearest spelling. Known is a table
// with the names as its keys, or else a list of them.
func unknownName(c call) int {
	known := stringKeys(c.CheckTable(3))
	if known == nil {
		known = items(c.arg(3, "known"), input.text)
	}
	return c.push(spell.Unknown(c.CheckString(1), c.CheckString(2), known).Error())
}

// withDefaults is host.options(caller, options, defaults), which returns the two tables merged. An option must have the
// type of its default, unless that is false, which stands for any.
func withDefaults(c call) int {
	c = c.current(c.CheckString(1))
	defaults := c.CheckTable(3)
	c.readTable(defaults)
	keys := stringKeys(defaults)
	option, merged := c.arg(2, "the options").options(keys...), c.CreateTable(0, len(keys))
	for _, key := range keys {
		in, fallback := option(key), defaults.RawGetString(key)
		if in.given() && fallback != lua.LFalse && in.value.Type() != fallback.Type() {
			in.wrong("a " + fallback.Type().String())
		}
		merged.RawSetString(key, or(in, input.anything, fallback))
	}
	return c.push(merged)
}
