package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

func (m *Module) openManual() {
	m.define(functions{
		"shard_map": shardMap,
		"spmd.check": func(c call) int {
			var out forest
			in := c.gather(c.from(2)...)
			results, err := c.client.Check(c.context(), c.rehearse(c.arg(1, "f").callable(), in, &out), in.arrays...)
			return c.deliver(out, results, err)
		},
	})
}

func shardMap(c call) int {
	body, in, out := c.arg(1, "body").callable(), c.arg(2, "the arguments' dist-attrs"), c.arg(3, "the results' dist-attrs")
	all := slices.Concat(in.attrs(), out.attrs())
	if len(all) == 0 {
		c.fail("give a dist-attr for each argument and for each result")
	}
	return c.push(c.function(c.name, func(c call) int {
		var results forest
		args := c.gather(c.from(1)...)
		arrays, err := c.client.ShardMap(c.context(), all[0].Mesh(), func(blocks []*client.Array) ([]*client.Array, []*mesh.Attr, error) {
			results = c.gather(c.invoke(body, c.with(args, blocks)...)...)
			return results.arrays, c.layoutsOf(results, out.value, "result"), nil
		}, c.layoutsOf(args, in.value, "argument"), args.arrays...)
		return c.deliver(results, arrays, err)
	}, body, in.value, out.value))
}

// layoutsOf gives each tensor of some values its dist-attr. Specs is a list with an entry for each
// value: a tree like it, or one dist-attr for all its tensors. For one value the list may be left out.
func (c call) layoutsOf(values forest, specs lua.LValue, what string) (attrs []*mesh.Attr) {
	entries := []lua.LValue{specs}
	if table, ok := specs.(*lua.LTable); ok && tables.LastIndex(table) > 0 && (len(values.trees) != 1 || tables.LastIndex(table) == 1) {
		c.readTable(table)
		entries = list.Map(list.Range(1, tables.LastIndex(table)+1), func(i int) lua.LValue { return tables.At(table, i) })
	}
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
		if entries[i].Type() != lua.LTTable {
			own = slices.Repeat(own, count)
		} else if difference := c.flatten(entries[i]).difference(t); difference != "" {
			c.fail("the tree of dist-attrs is not like %s %d: %s", what, i, difference)
		}
		attrs = append(attrs, own...)
	}
	return attrs
}
