package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

// shardingPlan is a plan that knows its arguments by their paths, and so fits any trees with those.
type shardingPlan struct {
	mesh *mesh.Mesh
	// args holds the layouts in each argument. A path may have * for every index of a list.
	args []map[string]client.PlannedArg
	ops  []client.PlannedOp
	// fields has the mesh and, if tl.plan made it, the report and the dist-attrs. Then f is its function.
	fields *lua.LTable
	f      lua.LValue
}

func (m *Module) openPlans() {
	m.define(functions{"plan": newPlan, "load_plan": loadPlan})
	var table *lua.LTable
	table = defineClass(m, "sharding plan", methods[*shardingPlan]{
		"apply": applyPlan,
		"__index": func(c call, p *shardingPlan) int {
			for _, from := range []*lua.LTable{table, p.fields} {
				if value := tables.Get(from, c.Get(2)); value != lua.LNil {
					return c.push(value)
				}
			}
			if key := c.Get(2); key == lua.LString("report") || key == lua.LString("attrs") {
				c.fail("a loaded plan has no function yet, and so no %v; use tl.simulate or tl.trace on plan:apply(f)", key)
			} else if key == lua.LString("mesh") {
				return 0
			}
			return c.unknown("field", c.Get(2), table, p.fields)
		},
	})
}

func newPlan(c call) int {
	f, option := c.arg(1, "f").callable(), c.arg(3, "options").options("mesh", "memory_limit")
	if !c.arg(2, "args").given() {
		c.arg(2, "args").wrong("a list of the function's arguments")
	}
	in := c.gather(items(c.arg(2, "args"), func(in input) lua.LValue { return in.value })...)
	o := client.PlanOptions{Mesh: or(option("mesh"), input.mesh, nil)}
	if limit := option("memory_limit"); limit.given() {
		if !(limit.number() >= 1) {
			limit.wrong("a positive number of bytes")
		}
		o.MemoryLimit = int64(min(limit.number(), 1<<62))
	}
	found, r, err := c.client.Plan(c.context(), o, c.rehearse(f, in, &forest{}), in.arrays...)
	c.check(err)
	c.report = r
	p, rest := &shardingPlan{mesh: found.Mesh, ops: found.Ops, f: f}, found.Args
	attrs := list.Map(in.trees, func(t tree) lua.LValue {
		layouts, paths := map[string]client.PlannedArg{}, t.paths()
		p.args = append(p.args, layouts)
		return t.rebuild(c.LState, func(i int, leaf lua.LValue) lua.LValue {
			if _, ok := is[*client.Array](leaf); !ok {
				return leaf
			}
			layouts[paths[i]], rest = rest[0], rest[1:]
			if layouts[paths[i]].Attr == nil {
				return lua.LFalse
			}
			return c.toLua(layouts[paths[i]].Attr)
		})
	})
	p.fields = c.toLua(map[string]any{"mesh": p.mesh, "report": r, "attrs": attrs}).(*lua.LTable)
	return c.push(p)
}

// mesh takes a mesh, or the text of one.
func (in input) mesh() *mesh.Mesh {
	if in.value.Type() != lua.LTString {
		return as[*mesh.Mesh](in)
	}
	m, err := mesh.Parse(in.text())
	in.c.check(err)
	return m
}

func applyPlan(c call, p *shardingPlan) int {
	f := p.f
	if in := c.arg(2, "f"); in.given() || f == nil {
		f = in.callable()
	}
	j := &jitted{f: f}
	return c.push(c.function("plan", func(c call) int {
		in := c.gather(c.from(1)...)
		plan := p.bind(c, in)
		arrays, err := c.client.LayOut(c.context(), plan, in.arrays...)
		c.check(err)
		return j.call(c, forest{in.trees, arrays}, plan)
	}, f, j.weight()))
}

// bind finds the layout of each tensor among some arguments.
func (p *shardingPlan) bind(c call, in forest) *client.Plan {
	bound := &client.Plan{Mesh: p.mesh, Ops: p.ops}
	for i, t := range in.trees {
		for k, path := range t.paths() {
			if _, ok := is[*client.Array](t.leaves[k]); !ok {
				continue
			}
			if i >= len(p.args) {
				c.fail("the plan is for %d arguments, got %d", len(p.args), len(in.trees))
			}
			names := []string{path, starred(path)}
			known := slices.IndexFunc(names, func(name string) bool { _, ok := p.args[i][name]; return ok })
			if known < 0 {
				c.fail("the plan has no layout for the tensor at %q in argument %d", path, i)
			}
			bound.Args = append(bound.Args, p.args[i][names[known]])
		}
	}
	return bound
}
