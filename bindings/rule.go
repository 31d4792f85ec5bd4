package bindings

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/verify"
)

func (m *Module) openRules() {
	defineClass(m, "sharding rule", methods[*client.Rule]{})
	m.define(functions{
		"spmd.rule":           func(c call) int { return c.result(c.client.BuiltinRule(c.arg(1, "name").text())) },
		"spmd.factors":        factors,
		"spmd.infer":          infer,
		"spmd.infer_backward": inferBackward,
		"spmd.verify":         verifyOp,
		"spmd.check":          checkSharding,
	})
}

func factors(c call) int {
	option := c.arg(2, "options").options("whole", "reduce")
	whole, combiner := items(option("whole"), input.text), option("reduce").combiner()
	return c.result(client.FactorRule(c.arg(1, "factors").text(), whole, combiner))
}

func infer(c call) int {
	needed, results, err := c.client.Infer(c.context(), c.arg(1, "op").opName(), c.goArgs(2)...)
	c.check(err)
	return c.push(c.byArgument(c.from(2), needed), results)
}

func inferBackward(c call) int {
	name, wanted := c.arg(1, "op").opName(), c.arg(2, "the results' dist-attrs").attrs()
	needed, results, err := c.client.InferBackward(c.context(), name, wanted, c.goArgs(3)...)
	c.check(err)
	return c.push(c.byArgument(c.from(3), needed), results)
}

// byArgument gives an entry for each argument with tensors: a dist-attr, or a list for a table.
func (c call) byArgument(args []lua.LValue, attrs []*mesh.Attr) (entries []any) {
	for _, arg := range args {
		count := len(c.gather(arg).arrays)
		switch {
		case count == 0:
		case arg.Type() == lua.LTTable:
			entries = append(entries, attrs[:count])
		default:
			entries = append(entries, attrs[0])
		}
		attrs = attrs[count:]
	}
	return entries
}

func verifyOp(c call) int {
	name, in := c.arg(1, "op").opName(), c.gather(c.from(2)...)
	apply := func(arrays []*client.Array) ([]*client.Array, error) {
		return c.client.Call(c.context(), name, list.Map(c.with(in, arrays), c.toGo)...)
	}
	counterexample, err := verify.Sharding(c.context(), c.client, verify.Options{}, apply, in.arrays...)
	c.check(err)
	if counterexample == "" {
		return c.push(true)
	}
	counterexample = name + " " + counterexample
	c.warn(counterexample)
	return c.push(false, counterexample)
}

func checkSharding(c call) int {
	var out forest
	in := c.gather(c.from(2)...)
	results, err := c.client.Check(c.context(), c.liftDryRun(c.arg(1, "f").callable(), in, &out), in.arrays...)
	return c.deliver(out, results, err)
}

func (in input) opName() string {
	if o, ok := is[*customOp](in.value); ok {
		return o.name
	}
	if in.value.Type() != lua.LTString {
		in.wrong("the name of an op, or a custom op")
	}
	return in.text()
}

// rule takes a rule, a string of factors, or a function like tl.spmd.infer.
func (in input) rule() *client.Rule {
	if rule, ok := is[*client.Rule](in.value); ok {
		return rule
	}
	if in.value.Type() == lua.LTString {
		rule, err := client.FactorRule(in.text(), nil, mesh.Sum)
		in.c.check(err)
		return rule
	}
	m, f := in.c.Module, in.callable()
	return client.FuncRule(func(args []any) (needed, results []*mesh.Attr, err error) {
		answers := m.invokeKept(f, list.Map(args, m.toLua)...)
		c := m.current("a sharding rule")
		needed = input{c, "its first result", nth(answers, 0)}.attrs()
		results = input{c, "its second result", nth(answers, 1)}.attrs()
		return needed, results, nil
	})
}
