package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/memory"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/profile"
	"github.com/tlua/tlua/runtime/mesh"
)

// Computation is a finished program, from [Client.Trace], [Builder.Build] or [Client.ReadStableHLO].
type Computation struct {
	// Names is what StableHLO calls the parameters and results.
	Names Names

	client  *Client
	backend *Backend
	// caller names what traced it, such as "jit" or an eager op. It may be empty.
	caller string
	// The parameters of graph are the random stream if it draws, the declared ones, and the captured arrays.
	graph    *graph.Graph
	captured []*Array
	customs  map[*customOp]int // the version of each custom op that it uses
	// donated holds the parameters that are passed on to a call that donates them.
	donated valueSet
	// imported names the module of StableHLO that it is, or the first that it calls, if any.
	imported string

	// compiled is the last executable that Call made, for arguments with the signatures in compiledFor.
	compiled    *Executable
	compiledFor string
	// moved is the last result of On.
	moved *Computation
}

// Names lists those of a computation's parameters and results. One that a list does not reach is called by its number.
type Names struct{ Parameters, Results []string }

// Backend returns the backend that the computation runs on.
func (comp *Computation) Backend() *Backend { return comp.backend }

// On returns the same computation for another backend.
func (comp *Computation) On(backend *Backend) *Computation {
	if backend == nil || backend == comp.backend {
		return comp
	}
	if comp.moved == nil || comp.moved.backend != backend {
		moved := *comp
		moved.backend, moved.compiled, moved.moved = backend, nil, nil
		comp.moved = &moved
	}
	return comp.moved
}

// Parameters returns an abstract array like each parameter.
func (comp *Computation) Parameters() []*Array { return list.Map(comp.params(), abstractLike) }

func (comp *Computation) params() []*graph.Value {
	g := comp.graph
	return graph.Visible(g, g.Params[:len(g.Params)-len(comp.captured)])
}

// String lists the program as it was traced.
func (comp *Computation) String() string { return comp.graph.String() }

// Partitioned lists the program of one device, with its collectives.
func (comp *Computation) Partitioned(ctx context.Context) (text string, err error) {
	defer catch(&err)
	return comp.compile(ctx, comp.backend, nil, spmd.Options{}).graph.String(), nil
}

// Compile prepares the computation to run on many goroutines.
func (comp *Computation) Compile(ctx context.Context) (_ *Executable, err error) {
	defer catch(&err)
	must(ctx.Err())
	e := comp.compile(ctx, comp.backend, nil, spmd.Options{})
	if err := e.prepare(ctx, memory.Owner); err != nil {
		return nil, err
	}
	return e, nil
}

// Call runs the computation or, under tracing, makes it part of the trace. It compiles again only for other
// layouts. An argument is sharded as its parameter declares, but a plain one is never moved to another device.
func (comp *Computation) Call(ctx context.Context, args ...*Array) (results []*Array, err error) {
	c := comp.client
	defer c.finish("computation", &err)
	comp.checkTypes(args)
	comp.passOnDonations(args)
	args = comp.layOut(ctx, args)
	if c.Tracing(args...) {
		return c.stage(ctx, "computation", args, func(t *trace) []*graph.Value { return t.inline(comp, args) }), nil
	}
	key := string(appendSignatures(nil, args))
	if comp.compiled == nil || comp.compiledFor != key || comp.compiled.nanStop != c.nanStop {
		comp.compiled = comp.compile(ctx, comp.backend, args, spmd.Options{})
		comp.compiledFor = key
	}
	comp.compiled.checkArguments(args)
	return comp.compiled.run(ctx, args), nil
}

func (t *trace) inline(comp *Computation, args []*Array) []*graph.Value {
	t.dependOn(comp.customs)
	t.imported = cmp.Or(t.imported, comp.imported)
	whole := graph.Region{Graph: comp.graph, Captured: t.values(comp.captured)}
	return t.Call(whole, t.values(args), func(operands []*graph.Value) []*graph.Value {
		return t.Inline(comp.graph, operands)
	})
}

func (comp *Computation) checkTypes(args []*Array) {
	checkGiven(args...)
	params := comp.params()
	if len(args) != len(params) {
		fail("the computation takes %d arguments, got %d", len(params), len(args))
	}
	for i, p := range params {
		if !args[i].typ.Equal(p.Type) {
			fail("argument %d is %v, but the computation takes %v", i, args[i].typ, p.Type)
		}
	}
}

// passOnDonations tells the trace of each traced argument if the computation donates it.
func (comp *Computation) passOnDonations(args []*Array) {
	for i, p := range comp.params() {
		if a := args[i]; comp.donated[p] && a.Traced() && a.extra.trace.donated != nil {
			a.extra.trace.donated[a.value()] = true
		}
	}
}

// layOut returns the arguments, each sharded as its parameter declares.
func (comp *Computation) layOut(ctx context.Context, args []*Array) []*Array {
	defer comp.client.UseBackend(comp.client.backend)
	comp.client.UseBackend(comp.backend)
	args = slices.Clone(args)
	for i, p := range comp.params() {
		if p.Attr != nil && !p.Attr.Equal(args[i].attr) {
			args[i] = comp.client.mustCall(ctx, "shard", args[i], p.Attr)
		}
	}
	return args
}

// backendFor returns the backend of some arguments and of the captured arrays or, if none has one, the client's.
// Arrays on the host go to the client's backend if the program names a mesh or a device. Their own is then left.
func (comp *Computation) backendFor(args []*Array) (backend, left *Backend) {
	arrays, current := slices.Concat(args, comp.captured), comp.client.backend
	own, decided := backendOf(arrays)
	if decided || own == nil || own == current {
		return cmp.Or(own, current), nil
	}
	isTooWide := func(a *Array) bool { return a.backend != nil && checkMesh(a.attr.Mesh(), current) != nil }
	if comp.graph.Holds(namesDevices) && !slices.ContainsFunc(arrays, isTooWide) {
		return current, own
	}
	return own, nil
}

func namesDevices(o graph.Op) bool {
	annotated, isAnnotated := o.(graph.Annotated)
	return isAnnotated && annotated.Layout() != nil || graph.Is[graph.Staged](o) || graph.Is[graph.DeviceCopy](o)
}

// compileFor compiles for the backend of the arguments that the program was traced on.
func (comp *Computation) compileFor(ctx context.Context, args []*Array, o spmd.Options) *Executable {
	backend, left := comp.backendFor(args)
	if left == nil {
		return comp.compile(ctx, backend, nil, o)
	}
	e, err := comp.tryCompile(ctx, backend, o)
	if err != nil { // The program may name a device that only the arrays' own backend has.
		e, _ = comp.tryCompile(ctx, left, o)
	}
	if e == nil {
		must(err)
	}
	return e
}

func (comp *Computation) tryCompile(ctx context.Context, backend *Backend, o spmd.Options) (e *Executable, err error) {
	defer graph.Catch(&err)
	return comp.compile(ctx, backend, nil, o), nil
}

// compile runs the passes. Args, unless nil, gives the layouts of parameters that declare none.
func (comp *Computation) compile(ctx context.Context, backend *Backend, args []*Array, o spmd.Options) *Executable {
	layouts := make([]*mesh.Attr, len(args))
	for i, a := range args {
		layouts[i] = cmp.Or(comp.params()[i].Attr, a.attr)
	}
	c, options := comp.client, pass.Options{Backend: backend, Layouts: layouts, SPMD: o}
	return &Executable{
		client:         c,
		source:         comp,
		captured:       comp.captured,
		backend:        backend,
		defaultBackend: c.backend,
		options:        options,
		nanStop:        c.nanStop,
		graph:          c.runPasses(ctx, comp.graph, options),
	}
}

// runPasses is [pass.Run] with the client's own checks and dumps.
func (c *Client) runPasses(ctx context.Context, g *graph.Graph, o pass.Options) *graph.Graph {
	defer c.during(profile.Compiling)()
	o.Debug = c.debug
	return pass.Run(ctx, g, o)
}
