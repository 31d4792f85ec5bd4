package bindings

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

func (m *Module) openRules() {
	defineClass(m, "sharding rule", methods[*client.Rule]{})
	m.define(functions{
		"spmd.rule": func(c call) int { return c.result(c.client.BuiltinRule(c.arg(1, "name").text())) },
		"spmd.factors": func(c call) int {
			option := c.arg(2, "options").options("whole", "reduce")
			return c.result(client.FactorRule(c.arg(1, "factors").text(), items(option("whole"), input.text), option("reduce").combiner()))
		},
		"spmd.infer": func(c call) int {
			args := c.from(2)
			needed, results, err := c.client.Infer(c.arg(1, "op").opName(), list.Map(args, c.toGo)...)
			c.check(err)
			return c.push(c.byArgument(args, needed), results)
		},
		"spmd.infer_backward": func(c call) int {
			args := c.from(3)
			needed, results, err := c.client.InferBackward(c.arg(1, "op").opName(), c.arg(2, "the results' dist-attrs").attrs(), list.Map(args, c.toGo)...)
			c.check(err)
			return c.push(c.byArgument(args, needed), results)
		},
		"spmd.verify": func(c call) int {
			counterexample, err := c.client.Verify(c.context(), client.VerifyOptions{}, c.arg(1, "op").opName(), list.Map(c.from(2), c.toGo)...)
			if c.check(err); counterexample == "" {
				return c.push(true)
			}
			c.warn(counterexample)
			return c.push(false, counterexample)
		},
	})
}

func (in input) opName() string {
	if o, ok := is[*customOp](in.value); ok {
		return o.Name()
	}
	if in.value.Type() != lua.LTString {
		in.wrong("the name of an op, or a custom op")
	}
	return in.text()
}

// attrs reads the dist-attrs of a tree, in order.
func (in input) attrs() []*mesh.Attr {
	return list.Map(in.c.flatten(in.value).leaves, func(leaf lua.LValue) *mesh.Attr {
		return as[*mesh.Attr](input{in.c, "each of " + in.name, leaf})
	})
}

// byArgument gives an entry for each argument with tensors: a dist-attr, or a list for a table.
func (c call) byArgument(args []lua.LValue, attrs []*mesh.Attr) (entries []any) {
	for _, arg := range args {
		count := len(c.gather(arg).arrays)
		if arg.Type() == lua.LTTable && count > 0 {
			entries = append(entries, attrs[:count])
		} else if count > 0 {
			entries = append(entries, attrs[0])
		}
		attrs = attrs[count:]
	}
	return entries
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
		inputs, outputs := firstTwo(m.invokeKept(f, list.Map(args, m.toLua)...))
		c := m.current("a sharding rule")
		return input{c, "its first result", inputs}.attrs(), input{c, "its second result", outputs}.attrs(), nil
	})
}
