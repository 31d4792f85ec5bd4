package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/profile"
)

// Func is a function that can be traced. It is called on the caller's goroutine, and may use any array besides its
// arguments.
type Func func(args []*Array) ([]*Array, error)

// Trace records f on arguments like the given ones, which may be abstract. It computes nothing. Any other array that
// f uses is fixed in the computation.
func (c *Client) Trace(f Func, args ...*Array) (comp *Computation, err error) {
	defer c.finish("trace", &err)
	t := c.newTrace(c.origin("trace"))
	t.donated = valueSet{}
	comp = t.recordFunc(f, args)
	comp.backend, _ = comp.backendFor(args)
	return comp, nil
}

// Tracing reports whether a call on some arrays would be added to a trace, and not run.
func (c *Client) Tracing(args ...*Array) bool {
	return c.active != nil || slices.ContainsFunc(args, (*Array).Traced)
}

// InScope reports whether the function being traced can use or return a traced array.
func (c *Client) InScope(a *Array) bool {
	return c.active != nil && a.Traced() && c.active.CanUse(a.value())
}

// trace is a program being recorded.
type trace struct {
	*graph.Builder
	client *Client
	// inputs are the parameters that stand for the arguments.
	inputs []*graph.Value

	captures capturing
	// captured lists the arrays from outside that have become parameters, and parameterOf finds each one's.
	captured    []*Array
	parameterOf map[*Array]*graph.Value

	// customs holds the version of each custom op that the program uses.
	customs map[*customOp]int
	// Unless nil, donated collects the parameters that are passed on to a call that donates them, and
	// trained those that a gradient is taken by.
	donated, trained valueSet
	// predicted says that the program is only to be priced.
	predicted bool
	// planned says that a plan has chosen the layouts, so that advice on them is of no use.
	planned bool
	// imported names the first module of StableHLO that it calls, if any.
	imported string
	// backward is set while a custom op's gradient is traced.
	backward bool
}

type valueSet map[*graph.Value]bool

// marks returns whether each of some values is in the set.
func (set valueSet) marks(values []*graph.Value) []bool {
	return list.Map(values, func(v *graph.Value) bool { return set[v] })
}

// capturing says what becomes of an array that a traced function uses besides its arguments.
type capturing int

const (
	asFrozenParameter capturing = iota // a hidden last parameter, whose value the program keeps
	asParameter                        // one whose value each run is given anew
	asConstant
)

func (c *Client) newTrace(origin graph.Origin) *trace {
	t := &trace{Builder: graph.NewBuilder(), client: c}
	t.Origin = origin
	c.memoryLimit.Supervise(t.Builder, c.maxOps)
	return t
}

// recordFunc traces a whole program, with parameters like the given arrays.
func (t *trace) recordFunc(f Func, like []*Array) *Computation {
	return t.record(like, func(params []*graph.Value) []*graph.Value { return t.call(f, params) })
}

// record is recordFunc for a body that works on the graph itself.
func (t *trace) record(like []*Array, body func(params []*graph.Value) []*graph.Value) *Computation {
	checkGiven(like...)
	defer t.client.during(profile.Tracing)()
	caller := t.Origin.Op
	t.inputs = list.Map(like, t.parameterLike)
	defer t.Close()
	defer t.enter()()
	g := t.Build(body(slices.Clone(t.inputs))...)
	return &Computation{
		client: t.client, caller: caller, graph: g, captured: t.captured, customs: t.customs, donated: t.donated,
		imported: t.imported,
	}
}

func (t *trace) parameterLike(a *Array) *graph.Value {
	a.checkNotDonated()
	if a.Traced() {
		owner := a.extra.trace
		isBuilders := owner.captures == asConstant
		if hasEscaped := owner != t.client.active && !isBuilders; hasEscaped {
			t.Use(a.value()) // It fails, and says why.
		}
	}
	return t.Param(a.typ, a.attr, a.device)
}

// enter makes t the trace that calls are added to, until the function that it returns is called.
func (t *trace) enter() (leave func()) {
	leave = t.client.suspend()
	t.client.active = t
	return leave
}

// suspend stops tracing until the function that it returns is called.
func (c *Client) suspend() (resume func()) {
	active := c.active
	c.active = nil
	return func() { c.active = active }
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

func (t *trace) array(v *graph.Value) *Array {
	return &Array{signature: &signature{typ: v.Type, attr: v.Attr}, extra: &extra{value: v, trace: t}}
}

func (t *trace) arrays(values []*graph.Value) []*Array { return list.Map(values, t.array) }

func (t *trace) values(arrays []*Array) []*graph.Value {
	checkGiven(arrays...)
	return list.Map(arrays, t.value)
}

// value returns an array as the trace knows it.
func (t *trace) value(a *Array) *graph.Value {
	if a.Traced() {
		return t.Use(a.value())
	}
	a.checkNotDonated()
	if t.captures == asConstant {
		return t.client.constant(t.Builder, a)
	}
	if t.parameterOf[a] == nil {
		t.capture(a)
	}
	return t.Use(t.parameterOf[a])
}

// constant adds the values of a concrete array to a graph, with their layout.
func (c *Client) constant(b *graph.Builder, a *Array) *graph.Value {
	x, err := c.Fetch(b.Context, a)
	must(err)
	v := b.Apply(op.Constant{Value: x})[0]
	if a.attr == nil {
		return v
	}
	return b.Apply(op.Shard{Attr: a.attr}, v)[0]
}

func (t *trace) capture(a *Array) {
	if t.parameterOf == nil {
		t.parameterOf = map[*Array]*graph.Value{}
	}
	original := a
	if t.predicted {
		a = t.client.asPredicted(a)
	}
	t.parameterOf[original] = t.Param(a.typ, a.attr, a.device)
	if t.captures == asFrozenParameter && a.Concrete() {
		a = &Array{signature: a.signature, blocks: t.client.read(a)} // It keeps the values even if a is donated.
	}
	t.captured = append(t.captured, a)
}

// traceFor returns the trace that a call on some arrays belongs to, or nil if it runs at once.
func (c *Client) traceFor(args []*Array) *trace {
	checkGiven(args...)
	if c.active != nil {
		return c.active
	}
	for _, a := range args {
		if a.Traced() { // It is a builder's, or its trace has ended, which using it will report.
			if a.protected && a.extra.trace.captures == asConstant {
				fail("the value is from a builder that other calls share; make one in the call")
			}
			return a.extra.trace
		}
	}
	return nil
}

// stage adds a call to the trace that it belongs to. Outside tracing it traces the call alone, and runs it.
func (c *Client) stage(ctx context.Context, name string, args []*Array, build func(*trace) []*graph.Value) []*Array {
	return c.stageWith(ctx, name, args, spmd.Options{}, build)
}

// stageWith is stage with options for partitioning a call that runs alone.
func (c *Client) stageWith(
	ctx context.Context, name string, args []*Array, o spmd.Options, build func(*trace) []*graph.Value,
) []*Array {
	if t := c.traceFor(args); t != nil {
		defer t.enter()()
		defer t.Within(ctx)()
		t.Origin = c.origin(name)
		t.Origin.Backward = t.backward
		return t.arrays(build(t))
	}
	t := c.newTrace(c.origin(name))
	defer t.Within(ctx)()
	alone := t.record(nil, func([]*graph.Value) []*graph.Value { return build(t) })
	return alone.compileFor(ctx, nil, o).run(ctx, nil)
}
