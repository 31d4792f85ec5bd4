package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Op is a custom op, which is made of other ops or has a kernel in Go. Its functions get the arguments of
// [Client.Call], and must do the same whenever they get the same, since a program keeps what they once did.
type Op struct {
	// Forward computes the results. With a sharding rule it sees one device's blocks, and is traced once for each
	// shape of block. Without one, the op runs on replicated arguments.
	Forward func(args []any) ([]*Array, error)
	// Kernel computes the results in Go, in place of Forward. It gets a *tensor.Tensor for each array, and fills
	// results that start as zeros. With a sharding rule those are one device's blocks. It may run on many goroutines at
	// once, and must neither change its arguments, keep a tensor, nor use the client.
	Kernel func(ctx context.Context, results []*tensor.Tensor, args []any) error
	// Results gives the types of a kernel's results, from abstract arrays. Nil is one, like the first array.
	Results func(args []any) ([]tensor.Type, error)
	// Gradient maps the gradients of the results to one for each array among the arguments, in order, with
	// nil for zero. It sees whole arrays. Without it, Forward is differentiated, and a kernel has no gradient.
	Gradient func(dy, results []*Array, args []any) ([]*Array, error)
	// Factors is the sharding rule, like "m k, k n -> m n". It names the axes of each array argument and each
	// result, with "..." for any leading ones, and axes of one name are split alike.
	Factors string
	// Whole lists the factors that must not be split.
	Whole []string
	// Reduce is what is pending on a result that lacks a factor which is split: "sum", "max", "min" or
	// "prod". Empty is "sum".
	Reduce string
	// Rule is a sharding rule of any kind, in place of those three.
	Rule *Rule
	// Cost has a prediction take the op as one kernel. It sees abstract arrays: one device's blocks, or the whole.
	// Without it, the ops of Forward are priced.
	Cost func(args []any) (OpCost, error)
}

// OpCost is the work of a custom op. The backend's cost model turns it into seconds.
type OpCost struct {
	// Flops is its arithmetic, in the dtype of its first array.
	Flops float64
	// Bytes is its memory traffic, or 0 for that of reading its arguments and writing its results once.
	Bytes float64
	// Vector says that the flops are not those of the matrix units.
	Vector bool
}

// customOp is the latest definition of a name.
type customOp struct {
	Op
	name string
	// version is new for each definition, so that a program can tell that it has another.
	version int
}

// DefineOp adds an op, or replaces the custom one of that name. [Client.Call] then takes the name, and
// a script finds it with tl.op(name). A built-in op of the same name is still a script's, and Call takes it as
// "tl.NAME". So a release that adds an op breaks no program.
func (c *Client) DefineOp(name string, o Op) error {
	if name == "" || strings.HasPrefix(name, op.Prefix) {
		return fmt.Errorf("%q cannot name a custom op: it is empty, or starts as a built-in op's full name does", name)
	}
	switch {
	case o.Forward == nil && o.Kernel == nil:
		return fmt.Errorf("op %q needs a Forward function or a Kernel", name)
	case o.Forward != nil && (o.Kernel != nil || o.Results != nil):
		return fmt.Errorf("op %q has a Forward function, and so takes neither a Kernel nor Results", name)
	case o.Kernel != nil:
		o.Forward = c.kernelForward(name, o)
	}
	sharding, err := o.rule()
	if err != nil {
		return fmt.Errorf("op %q: %w", name, err)
	}
	if c.customs[name] == nil {
		c.customs[name] = &customOp{name: name}
	}
	custom := c.customs[name]
	custom.Op = Op{Forward: o.Forward, Gradient: o.Gradient, Rule: sharding, Cost: o.Cost}
	c.opVersions++
	custom.version, c.latestOp = c.opVersions, c.opVersions
	return nil
}

// builtinName returns the name by which [Client.Call] means a built-in op.
func (c *Client) builtinName(name string) string {
	if c.customs[name] != nil {
		return op.Prefix + name
	}
	return name
}

// LookupOp returns the definition of a custom op, with any sharding rule in Rule, and any kernel as a Forward.
func (c *Client) LookupOp(name string) (o Op, defined bool) {
	if custom := c.customs[name]; custom != nil {
		return custom.Op, true
	}
	return Op{}, false
}

func (o Op) rule() (*Rule, error) {
	if o.Factors == "" && o.Whole == nil && o.Reduce == "" {
		return o.Rule, nil
	}
	if o.Rule != nil {
		return nil, errors.New("give either a Rule or Factors")
	}
	combiner, err := mesh.ParseCombiner(cmp.Or(o.Reduce, "sum"))
	if err != nil {
		return nil, err
	}
	return FactorRule(o.Factors, o.Whole, combiner)
}

// dependOn notes that the program depends on some versions of custom ops.
func (t *trace) dependOn(versions map[*customOp]int) {
	if t.customs == nil {
		t.customs = map[*customOp]int{}
	}
	maps.Copy(t.customs, versions)
}

// customCall is one call of a custom op. The passes ask it for more long after it was traced.
type customCall struct {
	Op
	caller *trace
	origin graph.Origin
	// args has abstract arrays in place of the caller's, which a program must not keep alive.
	args []any
	// traced holds the graph of Forward for each list of types.
	traced map[string]*graph.Graph
}

// apply adds a call to a trace, with the given values in place of the arrays among args.
func (o *customOp) apply(t *trace, args []any, values []*graph.Value) []*graph.Value {
	t.dependOn(map[*customOp]int{o: o.version})
	types := graph.Types(values)
	call := &customCall{o.Op, t, t.Origin, substitute(args, abstracts(types, nil)), map[string]*graph.Graph{}}
	resultTypes := graph.Types(call.forward(types).Results)

	node := op.CustomCall{Name: o.name, Trace: call.forward}
	if call.Gradient != nil {
		node.Gradient = call.backward
	}
	if call.Cost != nil {
		node.Cost = call.cost
	}
	switch {
	case call.Rule == nil:
	case call.Rule.factors != nil:
		factors, err := call.Rule.factors.For(types, resultTypes)
		if err != nil {
			t.Fail("%w", err)
		}
		node.Rule = &factors
	default:
		node.Layouts = func(attrs []*mesh.Attr) (needed, results []*mesh.Attr) {
			return call.layouts(abstracts(types, attrs), resultTypes)
		}
	}
	return t.Apply(op.NewCustom(node), values...)
}

// forward returns the graph of the op for arguments of some types: first the whole ones, and then any blocks.
func (call *customCall) forward(types []tensor.Type) *graph.Graph {
	key := fmt.Sprint(types)
	if g := call.traced[key]; g != nil {
		return g
	}
	t := call.caller.client.newTrace(call.origin)
	t.captures = asConstant
	t.OnBlocks = len(call.traced) > 0 || call.caller.OnBlocks
	f := func(arrays []*Array) ([]*Array, error) { return call.Forward(substitute(call.args, arrays)) }
	comp := t.recordFunc(f, abstracts(types, nil))
	if comp.graph.Draws {
		t.Fail("forward must not draw random values, which would differ with the sharding; pass them as arguments")
	}
	if comp.graph.Holds(op.Watches) {
		t.Fail("forward is one kernel of a device, and cannot print or call back; do that around the call, or in grad")
	}
	if len(copiesIn(comp.graph)) > 0 {
		t.Fail("forward runs where its arguments are, and cannot name a device; put tl.on_device around the call")
	}
	call.caller.dependOn(comp.customs)
	call.traced[key] = comp.graph
	return comp.graph
}

// backward adds the gradient of a node to the trace that is taking it.
func (call *customCall) backward(n *graph.Node, dy []*graph.Value) []*graph.Value {
	t := call.caller.client.active
	defer func(outer bool) { t.backward = outer }(t.backward)
	t.backward = true
	gradients, err := call.Gradient(t.arrays(dy), t.arrays(n.Results), substitute(call.args, t.arrays(n.Args)))
	must(err)
	t.Origin = n.Origin
	t.Origin.Backward = true
	if len(gradients) > len(n.Args) {
		t.Fail("grad returns %d gradients for %d tensor arguments", len(gradients), len(n.Args))
	}
	return list.Map(gradients, func(gradient *Array) *graph.Value {
		if gradient == nil {
			return nil
		}
		return t.value(gradient)
	})
}

// mostWork keeps the sums of a prediction finite.
const mostWork = 1e30

// cost asks the op what it costs on arguments of some types, and checks its answer.
func (call *customCall) cost(types []tensor.Type) graph.StatedCost {
	defer call.caller.client.suspend()()
	cost, err := call.Cost(substitute(call.args, abstracts(types, nil)))
	isAmount := func(work float64) bool { return work >= 0 && work <= mostWork } // NaN is not.
	if err == nil && (!isAmount(cost.Flops) || !isAmount(cost.Bytes)) {
		err = fmt.Errorf("its cost has %v flops and %v bytes; each must be from 0 to %g",
			cost.Flops, cost.Bytes, mostWork)
	}
	if err != nil {
		panic(&graph.Error{Origin: call.origin, Err: err})
	}
	return graph.StatedCost(cost)
}

// layouts asks a rule that is a function, and checks its answer.
func (call *customCall) layouts(arrays []*Array, resultTypes []tensor.Type) (needed, results []*mesh.Attr) {
	defer call.caller.client.suspend()()
	needed, results, err := call.Rule.function(substitute(call.args, arrays))
	if err == nil {
		err = checkRule(arrays, resultTypes, needed, results)
	}
	if err != nil {
		panic(&graph.Error{Origin: call.origin, Err: err})
	}
	return needed, results
}
