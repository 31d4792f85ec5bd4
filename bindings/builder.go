package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// target is what tl.client returns: a backend, and whether programs may run on it.
type target struct {
	backend     *hardware.Backend
	compileOnly bool
}

func (t *target) String() string {
	if t.compileOnly {
		return "compile-only client of backend " + t.backend.Name
	}
	return "local client of backend " + t.backend.Name
}

type builder struct {
	*client.Builder
	compileOnly bool
}

func (b *builder) String() string { return "builder " + b.Name() }

// computation is a program, and the structure of its results.
type computation struct {
	*client.Computation
	results     forest
	compileOnly bool
	// names is what an export calls the parameters and the results.
	names client.Names
	// fixed lists the leaves of the arguments that tl.trace was given, other than tensors.
	fixed []lua.LValue
}

// executable is a computation compiled by a client.
type executable struct {
	*client.Executable
	source      *computation
	compileOnly bool
}

func (m *Module) openBuilders() {
	newBuilder := func(c call, t *target, name input) int {
		return c.push(&builder{c.client.NewBuilderFor(or(name, input.text, "computation"), t.backend), t.compileOnly})
	}
	m.define(functions{
		"client":  newTarget,
		"builder": func(c call) int { return newBuilder(c, &target{backend: c.client.Backend()}, c.arg(1, "name")) },
	})
	defineClass(m, "client", methods[*target]{
		"backend": func(c call, t *target) int { return c.push(t.backend) },
		"builder": func(c call, t *target) int { return newBuilder(c, t, c.arg(2, "name")) },
		"compile": func(c call, t *target) int {
			comp := as[*computation](c.arg(2, "computation"))
			e, err := comp.CompileFor(c.context(), t.backend)
			return c.result(&executable{e, comp, t.compileOnly}, err)
		},
		"execute": func(c call, t *target) int {
			c.checkRunnable(t.compileOnly)
			args := items(c.arg(3, "arguments"), func(in input) lua.LValue { return in.value })
			if e, ok := is[*executable](c.Get(2)); ok {
				return e.run(c, args)
			}
			return as[*computation](c.arg(2, "computation")).run(c, t.backend, args)
		},
		"transfer": func(c call, _ *target) int {
			results, err := c.client.Call(c.context(), "to", as[*client.Array](c.arg(2, "x")), hardware.HostName)
			return pushAll(c, results, err)
		},
	})
	defineClass(m, "executable", methods[*executable]{
		"__call": func(c call, e *executable) int { return e.run(c, c.from(2)) },
	})
	defineClass(m, "computation", methods[*computation]{
		"parameters":  func(c call, comp *computation) int { return c.push(comp.Parameters()) },
		"partitioned": func(c call, comp *computation) int { return c.result(comp.Partitioned(c.context())) },
		"placement":   func(c call, comp *computation) int { return c.result(comp.Placement(c.context())) },
		"stablehlo":   export,
		"__call": func(c call, comp *computation) int {
			c.checkRunnable(comp.compileOnly && !c.client.Tracing())
			return comp.run(c, comp.Backend(), c.from(2))
		},
	})
	m.openBuilderClass()
}

func newTarget(c call) int {
	option, kinds := c.arg(1, "options").options("kind", "backend"), []string{"local", "compile_only"}
	kind := or(option("kind"), input.text, kinds[0])
	if !slices.Contains(kinds, kind) {
		c.check(spell.Unknown("kind of client", kind, kinds))
	}
	return c.push(&target{or(option("backend"), input.backend, c.client.Backend()), kind == kinds[1]})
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
	given := in.otherLeaves()
	for i, leaf := range given {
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

func (comp *computation) run(c call, backend *hardware.Backend, args []lua.LValue) int {
	results, err := comp.CallOn(c.context(), backend, comp.tensorsOf(c, args)...)
	return c.deliver(comp.results, results, err)
}

func (e *executable) run(c call, args []lua.LValue) int {
	c.checkRunnable(e.compileOnly)
	if c.client.Tracing() {
		return e.source.run(c, e.source.Backend(), args)
	}
	results, err := e.Run(c.context(), e.source.tensorsOf(c, args)...)
	return c.deliver(e.source.results, results, err)
}

func (m *Module) openBuilderClass() {
	random := func(name, first, second string) func(c call, b *builder) int {
		return func(c call, b *builder) int {
			options := map[string]any{first: c.toGo(c.Get(2)), second: c.toGo(c.Get(3))}
			step := func(name string, args ...any) *client.Array {
				results, err := b.Call(name, args...)
				c.check(err)
				return results[0]
			}
			dtype, shape := tensor.F32, []int(c.arg(4, "shape").shape())
			if a, ok := is[*client.Array](c.Get(2)); ok {
				dtype = a.Type().DType
			}
			if options["dtype"] = dtype.String(); name != "random.uniform" || !dtype.IsInteger() {
				return c.push(step(name, shape, options))
			}
			options["dtype"] = "f64" // The bounds may be traced, which those of randint may not.
			return c.push(step("cast", step("floor", step(name, shape, options)), dtype.String()))
		}
	}
	defineClass(m, "builder", methods[*builder]{
		"rng_uniform": random("random.uniform", "low", "high"),
		"rng_normal":  random("random.normal", "mean", "std"),
		"constant": func(c call, b *builder) int {
			results, err := b.Call("tensor", list.Map(c.from(2), c.toGo)...)
			return pushAll(c, results, err)
		},
		"parameter": func(c call, b *builder) int {
			t := tensor.Type{Shape: c.arg(3, "shape").shape(), DType: or(c.arg(4, "dtype"), input.dtype, tensor.F32)}
			name, attr := or(c.arg(5, "name"), input.text, ""), or(c.arg(6, "attr"), as[*mesh.Attr], nil)
			return c.result(b.Parameter(c.arg(2, "number").int(), t, name, attr))
		},
		"is_constant": func(c call, b *builder) int { return c.result(b.IsConstant(as[*client.Array](c.arg(2, "value")))) },
		"compute_constant": func(c call, b *builder) int {
			layout := c.arg(3, "options").options("layout")("layout").ints()
			return c.result(b.ComputeConstantAs(c.context(), as[*client.Array](c.arg(2, "value")), layout))
		},
		"build": func(c call, b *builder) int {
			results := c.gather(c.from(2)...)
			comp, err := b.Build(results.arrays...)
			return c.result(&computation{Computation: comp, results: results, compileOnly: b.compileOnly, names: client.Names{Results: results.arrayPaths()}}, err)
		},
	})
}
