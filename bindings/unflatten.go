package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
)

// maxGap is the longest run of missing numbers that is taken for layers without weights. In a PyTorch Sequential, four
// may follow a convolution: an activation, a pooling, a dropout and a flatten.
const maxGap = 4

func unflatten(c call) int {
	flat, ok := c.Get(1).(*lua.LTable)
	if !ok {
		c.arg(1, "the argument").wrong("a table of leaves by path")
	}
	c.readTable(flat)
	s, _ := c.structureOf(flat.Metatable)
	paths := c.pathsOf(flat)
	isLoneLeaf := slices.Equal(paths, []string{""}) && s.Keys[""] == nil
	if isLoneLeaf {
		return c.push(flat.RawGetString(""))
	}

	b := treeBuilder{call: c, isBranch: map[lua.LValue]bool{}}
	b.root = b.newBranch()
	c.Push(b.root) // On the stack it counts against a memory limit as it grows.
	for _, path := range paths {
		c.stopIfCancelled()
		b.setLeaf(s.keysOf(path), flat.RawGetString(path))
	}
	// Where the script has put a leaf in place of one of these tables, the leaf stays.
	for _, keys := range s.Empty {
		b.branchAt(keys)
	}
	for _, inner := range s.Flat {
		if table, reached := b.branchAt(inner.At); reached == len(inner.At) {
			table.Metatable = flatTag.new(c.LState, c.structureText(inner.Structure))
		}
	}
	if !s.Sparse {
		b.fillGaps()
	}
	return 1
}

// pathsOf returns the keys of a flat table, sorted.
func (c call) pathsOf(flat *lua.LTable) []string {
	var paths []string
	for key := range tables.All(flat) {
		paths = append(paths, input{c, "each key of a flat table", key}.text())
	}
	slices.Sort(paths)
	return paths
}

// treeBuilder makes the tables of a tree as keys lead through them.
type treeBuilder struct {
	call
	root *lua.LTable
	// branches lists the tables made so far. Any other table in the tree is a leaf that the script gave.
	branches []*lua.LTable
	isBranch map[lua.LValue]bool
}

func (b *treeBuilder) newBranch() *lua.LTable {
	table := b.CreateTable(0, 0)
	b.branches = append(b.branches, table)
	b.isBranch[table] = true
	return table
}

func (b *treeBuilder) put(table *lua.LTable, key, value lua.LValue) {
	b.machine.Spend(b.LState, stepsPerCall)
	b.machine.Set(table, key, value)
}

// branchAt follows keys from the root, making the tables that are missing. It stops short at a leaf, and returns the
// last table and how many keys led to it.
func (b *treeBuilder) branchAt(keys keyPath) (table *lua.LTable, reached int) {
	table = b.root
	for i, key := range keys {
		child := tables.Get(table, key)
		if child == lua.LNil {
			child = b.newBranch()
			b.put(table, key, child)
		}
		if !b.isBranch[child] {
			return table, i
		}
		table = child.(*lua.LTable)
	}
	return table, len(keys)
}

func (b *treeBuilder) setLeaf(keys keyPath, leaf lua.LValue) {
	table, reached := b.branchAt(keys[:len(keys)-1])
	if tables.Get(table, keys[reached]) != lua.LNil {
		b.fail("%q is both a leaf and a table", keys[:reached+1])
	}
	b.put(table, keys[reached], leaf)
}

// fillGaps puts an empty table where a list of tables skips a number. Files of other programs say nothing of a layer
// without weights, and ipairs would stop at the hole: "0.w" and "2.w" become { { w = x }, {}, { w = y } }.
func (b *treeBuilder) fillGaps() {
	for _, table := range b.branches {
		for _, index := range b.gapsOf(table) {
			b.put(table, lua.LNumber(index), b.CreateTable(0, 0))
		}
	}
}

// gapsOf returns the numbers that a list of tables skips, or none for a table that does not look like such a list.
func (b *treeBuilder) gapsOf(table *lua.LTable) (gaps []int) {
	var indices []int
	for key, value := range tables.All(table) {
		index, isNumber := key.(lua.LNumber)
		if !isNumber {
			continue
		}
		if !b.isBranch[value] {
			return nil
		}
		indices = append(indices, int(index))
	}
	slices.Sort(indices)
	previous := 0
	for _, index := range indices {
		if index < 1 || index-previous-1 > maxGap {
			return nil
		}
		for skipped := previous + 1; skipped < index; skipped++ {
			gaps = append(gaps, skipped)
		}
		previous = index
	}
	return gaps
}
