package bindings

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/client"
)

// computation is a program, and the structure of its results.
type computation struct {
	*client.Computation
	results forest
	// fixed lists the leaves of the arguments that tl.trace was given, other than tensors.
	fixed       []lua.LValue
	compileOnly bool
}

// executable is a computation compiled by a client.
type executable struct {
	*client.Executable
	source      *computation
	compileOnly bool
}

func (m *Module) openComputations() {
	defineClass(m, "computation", methods[*computation]{
		"parameters":  func(c call, comp *computation) int { return c.push(comp.Parameters()) },
		"partitioned": func(c call, comp *computation) int { return c.result(comp.Partitioned(c.context())) },
		"placement":   func(c call, comp *computation) int { return c.result(comp.Placement(c.context())) },
		"stablehlo":   func(c call, comp *computation) int { return c.result(comp.StableHLO(c.context())) },
		"__call": func(c call, comp *computation) int {
			c.checkRunnable(comp.compileOnly && !c.client.Tracing())
			return comp.run(c, comp.Backend(), c.from(2))
		},
	})
	defineClass(m, "executable", methods[*executable]{
		"__call": func(c call, e *executable) int { return e.run(c, c.from(2)) },
	})
}

func trace(c call) int {
	var out forest
	in := c.gather(c.from(2)...)
	comp, err := c.client.Trace(c.liftDryRun(c.arg(1, "f").callable(), in, &out), in.arrays...)
	c.check(err)
	comp.Names = client.Names{Parameters: in.arrayNames(), Results: out.arrayNames()}
	return c.push(&computation{Computation: comp, results: out.withoutValues(), fixed: in.otherLeaves()})
}

func (comp *computation) run(c call, backend *client.Backend, args []lua.LValue) int {
	results, err := comp.On(backend).Call(c.context(), comp.tensorsOf(c, args)...)
	return c.deliver(comp.results, results, err)
}

func (e *executable) run(c call, args []lua.LValue) int {
	c.checkRunnable(e.compileOnly)
	if c.client.Tracing() {
		return e.source.run(c, e.source.Backend(), args)
	}
	results, err := c.client.Execute(c.context(), e.Executable, e.source.tensorsOf(c, args)...)
	return c.deliver(e.source.results, results, err)
}

func (c call) checkRunnable(compileOnly bool) {
	if compileOnly {
		c.fail("a compile-only client cannot execute a computation; use a local one")
	}
}

// tensorsOf returns the tensors among some arguments. Any other leaves may be left out, but if they are given they
// must be those that are fixed in the computation.
func (comp *computation) tensorsOf(c call, args []lua.LValue) []*client.Array {
	in := c.gather(args...)
	for i, leaf := range in.otherLeaves() {
		if i >= len(comp.fixed) {
			c.fail("it takes only tensors, but was also given %s", c.describe(leaf))
		}
		if !sameLeaf(leaf, comp.fixed[i]) {
			c.fail("it was traced with %s, which is fixed in it, but is given %s; trace it with a tensor there",
				c.describe(comp.fixed[i]), c.describe(leaf))
		}
	}
	return in.arrays
}
