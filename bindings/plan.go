package bindings

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

// shardingPlan is a plan that knows its arguments by their paths, and so fits any trees with those.
type shardingPlan struct {
	mesh *mesh.Mesh
	args []layoutsByPath
	ops  []client.PlannedOp
	// fields has the mesh and, if tl.plan made it, the report and the dist-attrs. Then f is its function.
	fields *lua.LTable
	f      lua.LValue
}

// layoutsByPath holds the layouts of the tensors in one argument. A path may have * for every index of a list.
type layoutsByPath map[string]client.PlannedArg

func (m *Module) openPlans() {
	m.define(functions{"plan": newPlan, "load_plan": loadPlan})
	var planMethods *lua.LTable
	planMethods = defineClass(m, "sharding plan", methods[*shardingPlan]{
		"apply":   applyPlan,
		"__index": func(c call, p *shardingPlan) int { return p.index(c, planMethods) },
	})
}

func (p *shardingPlan) index(c call, planMethods *lua.LTable) int {
	key := c.Get(2)
	for _, table := range []*lua.LTable{planMethods, p.fields} {
		if value := tables.Get(table, key); value != lua.LNil {
			return c.push(value)
		}
	}
	switch key {
	case lua.LString("mesh"): // A function on one device has none.
		return 0
	case lua.LString("report"), lua.LString("attrs"):
		c.fail("a loaded plan has no function yet, and so no %v; use tl.simulate or tl.trace on plan:apply(f)", key)
	}
	return c.unknown("field", key, planMethods, p.fields)
}

func newPlan(c call) int {
	f, args, options := c.arg(1, "f").callable(), c.arg(2, "args"), c.arg(3, "options").planOptions()
	if !args.given() {
		args.wrong("a list of the function's arguments")
	}
	in := c.gather(items(args, input.anything)...)
	found, r, err := c.client.Plan(c.context(), options, c.liftDryRun(f, in, &forest{}), in.arrays...)
	c.check(err)
	c.lastReport = r

	p, layouts := &shardingPlan{mesh: found.Mesh, ops: found.Ops, f: f}, found.Args
	var attrs []lua.LValue // Trees like the arguments, with a dist-attr or false in place of each tensor.
	for _, t := range in.trees {
		byPath, paths := layoutsByPath{}, t.paths()
		p.args = append(p.args, byPath)
		attrs = append(attrs, t.rebuild(c.LState, func(i int, leaf lua.LValue) lua.LValue {
			if !isTensor(leaf) {
				return leaf
			}
			layout := layouts[0]
			layouts = layouts[1:]
			byPath[paths[i]] = layout
			if layout.Attr == nil {
				return lua.LFalse
			}
			return c.toLua(layout.Attr)
		}))
	}
	p.fields = c.toLua(map[string]any{"mesh": p.mesh, "report": r, "attrs": attrs}).(*lua.LTable)
	return c.push(p)
}

func (in input) planOptions() client.PlanOptions {
	option := in.options("mesh", "memory_limit")
	o := client.PlanOptions{Mesh: or(option("mesh"), input.mesh, nil)}
	if bound := option("memory_limit"); bound.given() {
		bytes := bound.number()
		if bytes < 1 || math.IsNaN(bytes) {
			bound.wrong("a positive number of bytes")
		}
		o.MemoryLimit = int64(min(bytes, 1<<62))
	}
	return o
}

func applyPlan(c call, p *shardingPlan) int {
	j := &jitted{f: p.f}
	if other := c.arg(2, "f"); other.given() || p.f == nil {
		j.f = other.callable()
	}
	return c.push(c.function("plan", func(c call) int {
		values := c.from(1)
		in := c.gather(values...)
		plan := p.bind(c, in)
		arrays, err := c.client.LayOut(c.context(), plan, in.arrays...)
		c.check(err)
		return j.call(c, values, forest{in.trees, arrays}, plan)
	}, j.f, j.weight()))
}

// bind finds the layout of each tensor among some arguments.
func (p *shardingPlan) bind(c call, in forest) *client.Plan {
	bound := &client.Plan{Mesh: p.mesh, Ops: p.ops}
	for number, path := range in.arrayPaths() {
		if number >= len(p.args) {
			c.fail("the plan is for %d arguments, got %d", len(p.args), len(in.trees))
		}
		layout, known := p.args[number][path]
		if !known {
			layout, known = p.args[number][starred(path)]
		}
		if !known {
			c.fail("the plan has no layout for the tensor at %q in argument %d", path, number)
		}
		bound.Args = append(bound.Args, layout)
	}
	return bound
}
