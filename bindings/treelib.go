package bindings

import (
	"slices"
	"strconv"
	"strings"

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
	f, trees := c.arg(1, "f").callable(), list.Map(c.from(2), c.flatten)
	if len(trees) == 0 {
		c.fail("a tree must follow the function")
	}
	for i, t := range trees[1:] {
		if difference := t.difference(trees[0]); difference != "" {
			c.fail("tree %d is not like the first: %s", i+2, difference)
		}
	}
	paths := trees[0].paths()
	return c.push(trees[0].rebuild(c.LState, func(i int, _ lua.LValue) lua.LValue {
		args := list.Map(trees, func(t tree) lua.LValue { return t.leaves[i] })
		if withPath {
			args = slices.Insert(args, 0, lua.LValue(lua.LString(paths[i])))
		}
		return append(c.invoke(f, args...), lua.LNil)[0]
	}))
}

func (c call) byPath(v lua.LValue) *lua.LTable {
	t := c.flatten(v)
	flat := c.CreateTable(0, len(t.leaves))
	for i, path := range t.paths() {
		if flat.RawGetString(path) != lua.LNil {
			c.fail("two leaves have the path %q", path)
		}
		flat.RawSetString(path, t.leaves[i])
	}
	return flat
}

// maxListed bounds the list index that one path can ask for, since a table makes room up to it.
const maxListed = 1 << 20

func unflatten(c call) int {
	flat, ok := c.Get(1).(*lua.LTable)
	if !ok {
		c.arg(1, "the argument").wrong("a table of leaves by path")
	}
	paths := slices.Sorted(slices.Values(stringKeys(flat)))
	if slices.Equal(paths, []string{""}) {
		return c.push(flat.RawGetString(""))
	}
	root := c.CreateTable(0, 0)
	c.Push(root) // On the stack it counts against a memory limit as it grows.
	made := map[lua.LValue]bool{}
	for _, path := range paths {
		table, steps := root, strings.Split(path, ".")
		for i, step := range steps {
			var key lua.LValue = lua.LString(step)
			if n, err := strconv.Atoi(step); err == nil && n >= 0 && n < maxListed && strconv.Itoa(n) == step {
				key = lua.LNumber(n + 1)
			}
			c.machine.ReserveKey(c.LState, table, key)
			c.machine.Spend(c.LState, stepsPerCall)
			switch child := table.RawGet(key); {
			case child != lua.LNil && (!made[child] || i == len(steps)-1):
				c.fail("%q is both a leaf and a table", strings.Join(steps[:i+1], "."))
			case i == len(steps)-1:
				table.RawSet(key, flat.RawGetString(path))
			case child == lua.LNil:
				child = c.CreateTable(0, 0)
				table.RawSet(key, child)
				made[child] = true
				fallthrough
			default:
				table = child.(*lua.LTable)
			}
		}
	}
	return 1
}
