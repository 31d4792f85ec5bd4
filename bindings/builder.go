package bindings

import (
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// luaClient is what tl.client returns: a backend, and whether programs may run on it.
type luaClient struct {
	backend     *client.Backend
	compileOnly bool
}

func (t *luaClient) String() string {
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

func (m *Module) openBuilders() {
	m.define(functions{
		"client":  newClient,
		"builder": func(c call) int { return c.newBuilder(c.arg(1, "name"), &luaClient{backend: c.client.Backend()}) },
	})
	defineClass(m, "client", methods[*luaClient]{
		"backend":  func(c call, t *luaClient) int { return c.push(t.backend) },
		"builder":  func(c call, t *luaClient) int { return c.newBuilder(c.arg(2, "name"), t) },
		"transfer": func(c call, _ *luaClient) int { return c.push(c.callOp("to", c.arg(2, "x").array(), "cpu:0")) },
		"compile":  compile,
		"execute":  execute,
	})
	defineClass(m, "builder", methods[*builder]{
		"constant":         func(c call, b *builder) int { return c.push(b.add(c, "tensor", c.goArgs(2)...)) },
		"is_constant":      func(c call, b *builder) int { return c.result(b.IsConstant(c.arg(2, "value").array())) },
		"rng_uniform":      rngUniform,
		"rng_normal":       rngNormal,
		"parameter":        parameter,
		"compute_constant": computeConstant,
		"build":            build,
	})
}

func newClient(c call) int {
	const local, compileOnly = "local", "compile_only"
	option := c.arg(1, "options").options("kind", "backend")
	kind := or(option("kind"), input.text, local)
	if kind != local && kind != compileOnly {
		c.check(spell.Unknown("kind of client", kind, []string{local, compileOnly}))
	}
	backend := or(option("backend"), input.backend, c.client.Backend())
	return c.push(&luaClient{backend, kind == compileOnly})
}

func compile(c call, t *luaClient) int {
	comp := as[*computation](c.arg(2, "computation"))
	e, err := comp.On(t.backend).Compile(c.context())
	return c.result(&executable{e, comp, t.compileOnly}, err)
}

func execute(c call, t *luaClient) int {
	c.checkRunnable(t.compileOnly)
	args := items(c.arg(3, "arguments"), input.anything)
	if e, ok := is[*executable](c.Get(2)); ok {
		return e.run(c, args)
	}
	return as[*computation](c.arg(2, "computation")).run(c, t.backend, args)
}

func (c call) newBuilder(name input, t *luaClient) int {
	b := c.client.NewBuilder(or(name, input.text, "computation")).On(t.backend)
	return c.push(&builder{b, t.compileOnly})
}

// add adds an op, and returns its first result.
func (b *builder) add(c call, name string, args ...any) *client.Array {
	results, err := b.Call(name, args...)
	c.check(err)
	return results[0]
}

func rngNormal(c call, b *builder) int {
	options := map[string]any{"mean": c.toGo(c.Get(2)), "std": c.toGo(c.Get(3)), "dtype": drawnDType(c).String()}
	return c.push(b.add(c, "random.normal", []int(c.arg(4, "shape").shape()), options))
}

func rngUniform(c call, b *builder) int {
	dtype, shape := drawnDType(c), []int(c.arg(4, "shape").shape())
	options := map[string]any{"low": c.toGo(c.Get(2)), "high": c.toGo(c.Get(3)), "dtype": dtype.String()}
	if !dtype.IsInteger() {
		return c.push(b.add(c, "random.uniform", shape, options))
	}
	options["dtype"] = "f64" // The bounds may be traced, which those of randint may not.
	reals := b.add(c, "random.uniform", shape, options)
	return c.push(b.add(c, "cast", b.add(c, "floor", reals), dtype.String()))
}

// drawnDType returns the dtype of a distribution's first parameter, which is f32 for a number.
func drawnDType(c call) tensor.DType {
	if a, ok := is[*client.Array](c.Get(2)); ok {
		return a.Type().DType
	}
	return tensor.F32
}

func parameter(c call, b *builder) int {
	number, t := c.arg(2, "number").int(), c.tensorType(3)
	name, attr := or(c.arg(5, "name"), input.text, ""), or(c.arg(6, "attr"), input.attr, nil)
	return c.result(b.Parameter(number, t, name, attr))
}

func computeConstant(c call, b *builder) int {
	layout := c.arg(3, "options").option("layout").ints()
	constant, err := b.ComputeConstant(c.context(), c.arg(2, "value").array())
	if err != nil || layout == nil {
		return c.result(constant, err)
	}
	return c.result(constant.StoredAs(layout))
}

func build(c call, b *builder) int {
	results := c.gather(c.from(2)...)
	comp, err := b.Build(results.arrays...)
	c.check(err)
	comp.Names.Results = results.arrayNames()
	return c.push(&computation{Computation: comp, results: results, compileOnly: b.compileOnly})
}
