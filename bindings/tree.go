package bindings

import (
	"cmp"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
)

// tree is nested tables taken apart. Whatever is not a table is a leaf.
type tree struct {
	// root is nil for a lone leaf.
	root   *branch
	leaves []lua.LValue
}

// branch is a table, with its keys in the order of [compareKeys]. A nil child is a leaf.
type branch struct {
	keys     []lua.LValue
	children []*branch
	meta     lua.LValue
}

// flatten takes { b = x, a = { y, z } } apart into its tables and the leaves y, z and x.
func (c call) flatten(v lua.LValue) tree {
	var t tree
	budget := maxEntries
	t.root = c.takeApart(v, &t.leaves, 0, &budget)
	return t
}

// takeApart appends the leaves of v. The budget is how many more entries the whole tree may have.
func (c call) takeApart(v lua.LValue, leaves *[]lua.LValue, depth int, budget *int) *branch {
	table, ok := v.(*lua.LTable)
	if !ok {
		c.checkText(v, depth, budget)
		*leaves = append(*leaves, v)
		return nil
	}
	c.readTable(table)
	b := &branch{meta: table.Metatable}
	for key := range tables.All(table) {
		c.stopIfCancelled()
		if key.Type() != lua.LTNumber && key.Type() != lua.LTString {
			c.fail("the keys of a tree are numbers and strings, but one is %s", c.describe(key))
		}
		b.keys = append(b.keys, key)
	}
	c.checkSize(depth, budget, len(b.keys))
	slices.SortFunc(b.keys, compareKeys)
	b.children = list.Map(b.keys, func(key lua.LValue) *branch {
		c.stopIfCancelled()
		before := len(*leaves)
		child := c.takeApart(tables.Get(table, key), leaves, depth+1, budget)
		pathsWithKey := max(len(*leaves)-before, 1)
		for range pathsWithKey {
			c.checkText(key, depth+1, budget)
		}
		return child
	})
	return b
}

// compareKeys puts numbers before strings, and each in ascending order.
func compareKeys(x, y lua.LValue) int {
	xNumber, xIsNumber := x.(lua.LNumber)
	yNumber, yIsNumber := y.(lua.LNumber)
	switch {
	case xIsNumber && yIsNumber:
		return cmp.Compare(xNumber, yNumber)
	case xIsNumber:
		return -1
	case yIsNumber:
		return 1
	default:
		return cmp.Compare(x.(lua.LString), y.(lua.LString))
	}
}

// rebuild returns new tables like those of t, with each leaf replaced.
func (t tree) rebuild(L *lua.LState, replace func(i int, leaf lua.LValue) lua.LValue) lua.LValue {
	machine := luavm.Of(L)
	nextLeaf := 0
	var build func(b *branch) lua.LValue
	build = func(b *branch) lua.LValue {
		if b == nil {
			i := nextLeaf
			nextLeaf++
			return replace(i, t.leaves[i])
		}
		numbers := 0
		for numbers < len(b.keys) && b.keys[numbers].Type() == lua.LTNumber {
			numbers++
		}
		table := L.CreateTable(numbers, len(b.keys)-numbers)
		table.Metatable = b.meta
		for k, key := range b.keys {
			machine.Set(table, key, build(b.children[k]))
		}
		return table
	}
	return build(t.root)
}

// paths names each leaf, like "blocks.0.q". Lists count from 0 there, as in other frameworks' files.
func (t tree) paths() (paths []string) {
	var walk func(b *branch, path []string)
	walk = func(b *branch, path []string) {
		if b == nil {
			paths = append(paths, strings.Join(path, "."))
			return
		}
		for k, key := range b.keys {
			walk(b.children[k], append(path, pathName(key)))
		}
	}
	walk(t.root, nil)
	return paths
}

// pathName is how a key appears in a path.
func pathName(key lua.LValue) string {
	if index, ok := key.(lua.LNumber); ok {
		return (index - 1).String()
	}
	return key.String()
}

// forest is a list of values, such as the arguments of a call, with its tensors listed apart.
type forest struct {
	trees  []tree
	arrays []*client.Array
}

func (c call) gather(values ...lua.LValue) forest {
	f := forest{trees: list.Map(values, c.flatten)}
	for _, t := range f.trees {
		f.arrays = t.appendArrays(f.arrays)
	}
	return f
}

func (t tree) appendArrays(arrays []*client.Array) []*client.Array {
	for _, leaf := range t.leaves {
		if a, ok := is[*client.Array](leaf); ok {
			arrays = append(arrays, a)
		}
	}
	return arrays
}

// with returns the values again, with other tensors in place of their own.
func (m *Module) with(f forest, arrays []*client.Array) []lua.LValue {
	return list.Map(f.trees, func(t tree) lua.LValue {
		return t.rebuild(m.thread, func(_ int, leaf lua.LValue) lua.LValue {
			if !isTensor(leaf) {
				return leaf
			}
			next := arrays[0]
			arrays = arrays[1:]
			return m.toLua(next)
		})
	})
}

// difference says how the structure of t differs from that of like, or returns "".
func (t tree) difference(like tree) string {
	if sameKeys(t.root, like.root) { // This is only quicker than comparing the paths.
		return ""
	}
	own, other := t.paths(), like.paths()
	name := func(path string) string { return cmp.Or(path, "(the root)") }
	if slices.Equal(own, other) {
		return ""
	}
	missing, extra := list.Without(other, own), list.Without(own, other)
	switch {
	case len(missing) > 0:
		return "it lacks the leaf " + name(missing[0])
	case len(extra) > 0:
		return "it has an extra leaf " + name(extra[0])
	default:
		return "its keys are of other types"
	}
}

// sameKeys reports whether two branches have the same keys at every level.
func sameKeys(x, y *branch) bool {
	if x == nil || y == nil {
		return x == y
	}
	return slices.Equal(x.keys, y.keys) && slices.EqualFunc(x.children, y.children, sameKeys)
}
