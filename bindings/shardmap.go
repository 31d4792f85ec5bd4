package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

func (m *Module) openShardMap() { m.define(functions{"shard_map": shardMap}) }

func shardMap(c call) int {
	body := c.arg(1, "body").callable()
	inSpecs, outSpecs := c.arg(2, "the arguments' dist-attrs"), c.arg(3, "the results' dist-attrs")
	all := slices.Concat(inSpecs.attrs(), outSpecs.attrs())
	if len(all) == 0 {
		c.fail("give a dist-attr for each argument and for each result")
	}
	return c.push(c.function(c.name, func(c call) int {
		var out forest
		in := c.gather(c.from(1)...)
		perDevice := func(blocks []*client.Array) ([]*client.Array, []*mesh.Attr, error) {
			results, err := c.lift(body, in, &out)(blocks)
			return results, c.layoutsOf(out, outSpecs.value, "result"), err
		}
		layouts := c.layoutsOf(in, inSpecs.value, "argument")
		results, err := c.client.ShardMap(c.context(), all[0].Mesh(), perDevice, layouts, in.arrays...)
		return c.deliver(out, results, err)
	}, body, inSpecs.value, outSpecs.value))
}

// layoutsOf gives each tensor of some values its dist-attr. For the values x and { w = w, b = b }, and the specs
// { rows, whole }, it returns rows, whole and whole.
func (c call) layoutsOf(values forest, specs lua.LValue, what string) (attrs []*mesh.Attr) {
	entries := c.specPerValue(specs, len(values.trees))
	if len(entries) > max(len(values.trees), 1) {
		c.fail("%d dist-attrs are given for %d %ss", len(entries), len(values.trees), what)
	}
	for i, t := range values.trees {
		count := len(t.appendArrays(nil))
		if count == 0 {
			continue
		}
		if i >= len(entries) {
			c.fail("%s %d has no dist-attr", what, i)
		}
		own := input{c, "the dist-attrs", entries[i]}.attrs()
		if isOneForAll := entries[i].Type() != lua.LTTable; isOneForAll {
			own = slices.Repeat(own, count)
		} else if difference := c.flatten(entries[i]).difference(t); difference != "" {
			c.fail("the tree of dist-attrs is not like %s %d: %s", what, i, difference)
		}
		attrs = append(attrs, own...)
	}
	return attrs
}

// specPerValue returns the entries of a list of specs. For one value the list may be left out.
func (c call) specPerValue(specs lua.LValue, values int) (entries []lua.LValue) {
	table, isTable := specs.(*lua.LTable)
	if !isTable {
		return []lua.LValue{specs}
	}
	c.readTable(table)
	length := c.listLength(table)
	if isTheOneTree := length == 0 || values == 1 && length > 1; isTheOneTree {
		return []lua.LValue{specs}
	}
	for i := range length {
		entries = append(entries, tables.At(table, i+1))
	}
	return entries
}
