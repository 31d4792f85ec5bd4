package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// Func is a function that can be traced. It is called on the caller's goroutine.
type Func func(args []*Array) ([]*Array, error)

// trace is a program being recorded.
type trace struct {
	*graph.Builder
	client *Client
	// An array from outside becomes a hidden last parameter or, if embeds is set, a constant.
	embeds bool
	// rebinds says that each run is given the captured arrays anew. Otherwise their values are frozen.
	rebinds  bool
	captured []*Array
	hidden   map[*Array]*graph.Value
	// customs holds the version of each custom op that the program uses.
	customs map[*CustomOp]int
	// Unless nil, donated collects the parameters that are passed on to a call that donates them, and
	// trained those that a gradient is taken by.
	donated, trained map[*graph.Value]bool
	// inputs are the parameters that stand for the arguments.
	inputs []*graph.Value
	// planned says that a plan has chosen the layouts, so that advice on them is of no use.
	planned bool
	// backward is set while a custom op's gradient is traced.
	backward bool
}

func (c *Client) newTrace(origin graph.Origin) *trace {
	t := &trace{Builder: graph.NewBuilder(), client: c}
	t.Origin = origin
	c.supervise(t.Builder)
	return t
}

// param adds a parameter that is like an array.
func (t *trace) param(like *Array) *graph.Value {
	like.checkUsable()
	if v := like.value(); v != nil && like.rare.trace != t.client.active && !like.rare.trace.embeds {
		t.Use(v) // It fails, and says why.
	}
	return t.Param(like.typ, like.attr, like.device)
}

func (t *trace) array(v *graph.Value) *Array {
	return &Array{form: &form{typ: v.Type, attr: v.Attr}, rare: &rare{traced: v, trace: t}}
}

func (t *trace) arrays(values []*graph.Value) []*Array { return list.Map(values, t.array) }

// value returns an array as the trace knows it.
func (t *trace) value(a *Array) *graph.Value {
	if v := a.value(); v != nil {
		return t.Use(v)
	}
	a.checkUsable()
	if t.embeds {
		x, err := t.client.Fetch(context.Background(), a)
		must(err)
		v := t.Apply(op.Constant{Value: x})[0]
		if a.attr != nil {
			v = t.Apply(op.Shard{Attr: a.attr}, v)[0]
		}
		return v
	}
	if t.hidden[a] == nil {
		if t.hidden == nil {
			t.hidden = map[*Array]*graph.Value{}
		}
		t.hidden[a], t.captured = t.Param(a.typ, a.attr, a.device), append(t.captured, t.capture(a))
	}
	return t.Use(t.hidden[a])
}

// capture returns what the program keeps of an array from outside.
func (t *trace) capture(a *Array) *Array {
	if t.rebinds {
		return a
	}
	frozen := &Array{form: a.form} // It keeps the values even if the array is later donated.
	if a.Concrete() {
		frozen.blocks = t.client.read(a)
	}
	return frozen
}

func (t *trace) values(arrays []*Array) []*graph.Value {
	checkGiven(arrays...)
	return list.Map(arrays, t.value)
}

// maxDepth ends a runaway recursion while an error can still unwind it quickly.
const maxDepth = 200

// call runs a function on values of the trace.
func (t *trace) call(f Func, args []*graph.Value) []*graph.Value {
	if t.client.depth == maxDepth {
		t.Fail("traced functions are nested more than %d deep", maxDepth)
	}
	t.client.depth++
	defer func() { t.client.depth-- }()
	origin := t.Origin
	results, err := f(t.arrays(args))
	must(err)
	t.Origin = origin
	return t.values(results)
}

// enter makes t the trace that calls are staged in, until the function that it returns is called.
func (t *trace) enter() (leave func()) {
	leave = t.client.suspend()
	t.client.active = t
	return leave
}

// record traces a whole program, with parameters like the given arrays.
func (t *trace) record(args []*Array, body func(params []*graph.Value) []*graph.Value) *Computation {
	checkGiven(args...)
	t.inputs = list.Map(args, t.param)
	defer t.Close()
	defer t.enter()()
	g := t.Build(body(slices.Clone(t.inputs))...)
	return &Computation{client: t.client, graph: g, captured: t.captured, customs: t.customs, donated: t.donated}
}

// traceFor returns the trace that a call on some arrays belongs to, or nil if it runs at once.
func (c *Client) traceFor(args []*Array) *trace {
	checkGiven(args...)
	if i := slices.IndexFunc(args, func(a *Array) bool { return a.value() != nil }); c.active == nil && i >= 0 {
		return args[i].rare.trace
	}
	return c.active
}

// stage adds a call to the trace that it belongs to. Outside tracing it traces the call alone, and runs it.
func (c *Client) stage(ctx context.Context, name string, args []*Array, o spmd.Options, build func(t *trace) []*graph.Value) []*Array {
	if t := c.traceFor(args); t != nil {
		defer t.enter()()
		defer t.Within(ctx)()
		t.Origin = c.origin(name)
		t.Origin.Backward = t.backward
		return t.arrays(build(t))
	}
	t := c.newTrace(c.origin(name))
	defer t.Within(ctx)()
	return t.record(nil, func([]*graph.Value) []*graph.Value { return build(t) }).compileFor(ctx, nil, o).run(ctx, nil)
}

// Trace records f on arguments like the given ones, which may be abstract. It computes nothing.
func (c *Client) Trace(f Func, args ...*Array) (comp *Computation, err error) {
	defer c.finish("trace", &err)
	t := c.newTrace(c.origin("trace"))
	t.donated = map[*graph.Value]bool{}
	comp = t.record(args, func(params []*graph.Value) []*graph.Value { return t.call(f, params) })
	backend, _ := backendOf(slices.Concat(args, comp.captured))
	comp.backend = cmp.Or(backend, c.backend)
	return comp, nil
}
