package client

import (
	"fmt"
	"maps"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Forward computes a custom op from other ops. Its arguments are those of [Client.Call]. With a
// sharding rule it sees one device's blocks, and is traced once for each shape of block.
type Forward func(args []any) ([]*Array, error)

// Gradient maps the gradients of a custom op's results to one for each array among its arguments,
// in order. Nil is zero. It sees whole arrays.
type Gradient func(dy, results []*Array, args []any) ([]*Array, error)

// CustomOp is an op that a user has defined. [Client.Call] takes its name. Each of its parts can be
// set at any time, and jitted functions that use it are then traced again.
type CustomOp struct {
	name     string
	forward  Forward
	gradient Gradient
	rule     *Rule
	version  int
}

// DeclareOp registers a name. If the name was defined before, that op is reset and returned.
func (c *Client) DeclareOp(name string) (*CustomOp, error) {
	if _, err := op.Lookup(name); err == nil || name == "" {
		return nil, fmt.Errorf("%q cannot name a custom op: it must be a new name, not a built-in op's", name)
	}
	custom := c.customs[name]
	if custom == nil {
		custom = &CustomOp{}
		c.customs[name] = custom
	}
	*custom = CustomOp{name: name, version: custom.version + 1}
	return custom, nil
}

// Op returns the custom op with a name, or nil.
func (c *Client) Op(name string) *CustomOp { return c.customs[name] }

// Name returns the name that the op was defined with.
func (o *CustomOp) Name() string { return o.name }

// Rule returns the op's sharding rule, or nil.
func (o *CustomOp) Rule() *Rule { return o.rule }

// SetForward says what the op computes.
func (o *CustomOp) SetForward(f Forward) { o.forward, o.version = f, o.version+1 }

// SetGradient gives the op a gradient of its own. Without one, its forward function is differentiated.
func (o *CustomOp) SetGradient(g Gradient) { o.gradient, o.version = g, o.version+1 }

// SetRule says how the op is sharded. Without a rule it runs on replicated arguments.
func (o *CustomOp) SetRule(r *Rule) { o.rule, o.version = r, o.version+1 }

func (o *CustomOp) apply(t *trace, args []any, values []*graph.Value) []*graph.Value {
	if o.forward == nil {
		t.Fail("the op has no forward function yet")
	}
	t.use(map[*CustomOp]int{o: o.version})
	def, types, origin := *o, graph.Types(values), t.Origin
	args = substitute(args, abstracts(types, make([]*mesh.Attr, len(types)))) // The program must not keep them alive.
	call := op.CustomCall{Name: o.name, Trace: def.tracer(t, args)}
	results := graph.Types(call.Trace(types).Results)
	if def.gradient != nil {
		call.Gradient = func(n *graph.Node, dy []*graph.Value) []*graph.Value { return def.differentiate(t.client, n, dy, args) }
	}
	if def.rule != nil && def.rule.factors != nil {
		rule, err := def.rule.factors.rule(types, results)
		if err != nil {
			t.Fail("%w", err)
		}
		call.Rule = &rule
	} else if def.rule != nil {
		call.Layouts = func(attrs []*mesh.Attr) (needed, made []*mesh.Attr) {
			defer t.client.suspend()()
			needed, made, err := def.rule.layouts(args, types, results, attrs)
			if err != nil {
				panic(&graph.Error{Origin: origin, Err: err})
			}
			return needed, made
		}
	}
	return t.Apply(op.NewCustom(call), values...)
}

// use notes that the program depends on some versions of custom ops.
func (t *trace) use(versions map[*CustomOp]int) {
	if t.customs == nil {
		t.customs = map[*CustomOp]int{}
	}
	maps.Copy(t.customs, versions)
}

// tracer returns a function that traces the forward function of one call, once for each list of types.
func (o *CustomOp) tracer(caller *trace, args []any) func([]tensor.Type) *graph.Graph {
	traced, origin := map[string]*graph.Graph{}, caller.Origin
	return func(types []tensor.Type) *graph.Graph {
		key := fmt.Sprint(types)
		if traced[key] != nil {
			return traced[key]
		}
		t := caller.client.newTrace(origin)
		t.embeds, t.OnBlocks = true, len(traced) > 0 || caller.OnBlocks // The whole is traced first.
		blocks := list.Map(types, func(typ tensor.Type) *Array { return &Array{form: &form{typ: typ}} })
		comp := t.record(blocks, func(params []*graph.Value) []*graph.Value {
			return t.call(func(arrays []*Array) ([]*Array, error) { return o.forward(substitute(args, arrays)) }, params)
		})
		if comp.graph.Draws {
			t.Fail("forward must not draw random values, which would differ with the sharding; pass them as arguments")
		}
		if len(copies(comp.graph)) > 0 {
			t.Fail("forward runs where its arguments are, and cannot name a device; put tl.on_device around the call")
		}
		caller.use(comp.customs)
		traced[key] = comp.graph
		return comp.graph
	}
}

func (o *CustomOp) differentiate(c *Client, n *graph.Node, dy []*graph.Value, args []any) []*graph.Value {
	t, origin := c.active, n.Origin
	defer func(backward bool) { t.backward = backward }(t.backward)
	t.backward = true
	gradients, err := o.gradient(t.arrays(dy), t.arrays(n.Results), substitute(args, t.arrays(n.Args)))
	must(err)
	t.Origin, t.Origin.Backward = origin, true
	if len(gradients) > len(n.Args) {
		t.Fail("grad returns %d gradients for %d tensor arguments", len(gradients), len(n.Args))
	}
	return list.Map(gradients, func(g *Array) *graph.Value {
		if g == nil {
			return nil
		}
		return t.value(g)
	})
}
