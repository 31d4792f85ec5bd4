package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
)

func (m *Module) openTrees() {
	m.define(functions{
		"tree.map":           func(c call) int { return c.mapTrees(false) },
		"tree.map_with_path": func(c call) int { return c.mapTrees(true) },
		"tree.leaves":        func(c call) int { return c.push(c.flatten(c.Get(1)).leaves) },
		"tree.flatten":       func(c call) int { return c.push(c.byPath(c.Get(1))) },
		"tree.unflatten":     unflatten,
	})
}

func (c call) mapTrees(withPath bool) int {
	f := c.arg(1, "f").callable()
	trees := list.Map(c.from(2), c.flatten)
	if len(trees) == 0 {
		c.fail("a tree must follow the function")
	}
	for i, t := range trees[1:] {
		if difference := t.difference(trees[0]); difference != "" {
			c.fail("tree %d is not like the first: %s", i+2, difference)
		}
	}
	var paths []string
	if withPath {
		paths = trees[0].paths()
	}
	return c.push(trees[0].rebuild(c.LState, func(i int, _ lua.LValue) lua.LValue {
		args := list.Map(trees, func(t tree) lua.LValue { return t.leaves[i] })
		if withPath {
			args = slices.Insert(args, 0, lua.LValue(lua.LString(paths[i])))
		}
		results := c.invoke(f, args...)
		if len(results) == 0 {
			return lua.LNil
		}
		return results[0]
	}))
}
