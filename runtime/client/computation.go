package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// Computation is a finished program, from [Client.Trace] or [Builder.Build].
type Computation struct {
	client  *Client
	backend *hardware.Backend
	// The parameters of graph are the random stream if it draws, the visible ones, and the captured arrays.
	graph    *graph.Graph
	captured []*Array
	customs  map[*CustomOp]int
	// donated holds the parameters that are passed on to a call that donates them.
	donated map[*graph.Value]bool
	// compiled holds the last executable that Call made, and key what it was made for.
	compiled *Executable
	key      string
}

func (comp *Computation) params() []*graph.Value {
	return graph.Visible(comp.graph, comp.graph.Params[:len(comp.graph.Params)-len(comp.captured)])
}

// Backend returns the backend that the computation was made for.
func (comp *Computation) Backend() *hardware.Backend { return comp.backend }

// Parameters returns an abstract array like each parameter.
func (comp *Computation) Parameters() []*Array {
	return list.Map(comp.params(), func(p *graph.Value) *Array { return &Array{form: newForm(p.Type, p.Attr, "", nil)} })
}

// String lists the program as it was traced.
func (comp *Computation) String() string { return comp.graph.String() }

// compile runs the passes. Args, unless nil, gives the layouts of parameters that declare none.
func (comp *Computation) compile(
	ctx context.Context, backend *hardware.Backend, args []*Array, o spmd.Options,
) (e *Executable, err error) {
	defer graph.Catch(&err)
	c, layouts := comp.client, make([]*mesh.Attr, len(args))
	for i, a := range args {
		layouts[i] = cmp.Or(comp.params()[i].Attr, a.attr)
	}
	g := c.runPasses(ctx, comp.graph, pass.Options{Backend: backend, Layouts: layouts, SPMD: o})
	return &Executable{client: c, source: comp, captured: comp.captured, backend: backend, current: c.backend, graph: g}, nil
}

// runPasses is [pass.Run] with the client's own checks and dumps.
func (c *Client) runPasses(ctx context.Context, g *graph.Graph, o pass.Options) *graph.Graph {
	o.Debug = c.debug
	return pass.Run(ctx, g, o)
}

// compileFor compiles for the backend of the arguments that the program was traced on.
func (comp *Computation) compileFor(ctx context.Context, args []*Array, o spmd.Options) *Executable {
	current := comp.client.backend
	backend, decided := backendOf(slices.Concat(args, comp.captured))
	e, err := comp.compile(ctx, cmp.Or(backend, current), nil, o)
	if err != nil && !decided && backend != current { // Host tensors may go to the current backend's devices.
		e, err = comp.compile(ctx, current, nil, o)
	}
	must(err)
	return e
}

// Compile prepares the computation to run on many goroutines.
func (comp *Computation) Compile(ctx context.Context) (*Executable, error) {
	return comp.CompileFor(ctx, comp.backend)
}

// CompileFor is [Computation.Compile] for any backend.
func (comp *Computation) CompileFor(ctx context.Context, backend *hardware.Backend) (e *Executable, err error) {
	defer catch(&err)
	must(ctx.Err())
	if e, err = comp.compile(ctx, backend, nil, spmd.Options{}); err != nil {
		return nil, err
	}
	if err := e.prepare(ctx, owner); err != nil {
		return nil, err
	}
	return e, nil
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

// Call runs the computation or, under tracing, makes it part of the trace. It compiles only once for like
// arguments. An argument is sharded as its parameter declares, but a plain one is never moved to another device.
func (comp *Computation) Call(ctx context.Context, args ...*Array) ([]*Array, error) {
	return comp.CallOn(ctx, comp.backend, args...)
}

// CallOn is [Computation.Call] on any backend.
func (comp *Computation) CallOn(ctx context.Context, backend *hardware.Backend, args ...*Array) (results []*Array, err error) {
	c := comp.client
	defer c.finish("computation", &err)
	comp.checkTypes(args)
	for i, p := range comp.params() {
		if v := args[i].value(); v != nil && comp.donated[p] && args[i].rare.trace.donated != nil {
			args[i].rare.trace.donated[v] = true
		}
	}
	args = comp.laidOut(ctx, args)
	if c.traceFor(args) != nil {
		return c.stage(ctx, "computation", args, spmd.Options{}, func(t *trace) []*graph.Value {
			t.use(comp.customs)
			whole := graph.Region{Graph: comp.graph, Captured: t.values(comp.captured)}
			return t.Call(whole, t.values(args), func(operands []*graph.Value) []*graph.Value { return t.Inline(comp.graph, operands) })
		}), nil
	}
	key := string(appendForms(nil, args))
	if comp.compiled == nil || comp.key != key || comp.compiled.backend != backend {
		e, err := comp.compile(ctx, backend, args, spmd.Options{})
		must(err)
		comp.compiled, comp.key = e, key
	}
	comp.compiled.checkArguments(args)
	return comp.compiled.run(ctx, args), nil
}

// laidOut returns the arguments, each sharded as its parameter declares.
func (comp *Computation) laidOut(ctx context.Context, args []*Array) []*Array {
	args = slices.Clone(args)
	for i, p := range comp.params() {
		if p.Attr != nil && !p.Attr.Equal(args[i].attr) {
			sharded, err := comp.client.Call(ctx, "shard", args[i], p.Attr)
			must(err)
			args[i] = sharded[0]
		}
	}
	return args
}

func appendForms(key []byte, arrays []*Array) []byte {
	for _, a := range arrays {
		key = append(key, a.key...)
	}
	return key
}

// Partitioned lists the program of one device, with its collectives.
func (comp *Computation) Partitioned(ctx context.Context) (text string, err error) {
	defer catch(&err)
	e, err := comp.compile(ctx, comp.backend, nil, spmd.Options{})
	must(err)
	return e.graph.String(), nil
}

// Placement says where a computation's plain values are, and what is copied between devices.
type Placement struct {
	Parameters, Results []string
	Copies              []Copy
}

// Copy is a value crossing from one device to another.
type Copy struct {
	From, To string
	// Where is the script line that allows it.
	Where string
}

// Placement plans the devices of the computation.
func (comp *Computation) Placement(ctx context.Context) (p Placement, err error) {
	defer catch(&err)
	g := comp.client.runPasses(ctx, comp.graph, pass.Options{Backend: comp.backend, Last: pass.Place})
	deviceOf := func(v *graph.Value) string { return newForm(v.Type, v.Attr, v.Device, comp.backend).device }
	params := graph.Visible(g, g.Params)[:len(comp.params())]
	return Placement{list.Map(params, deviceOf), list.Map(graph.Visible(g, g.Results), deviceOf), copies(g)}, nil
}

func copies(g *graph.Graph) (all []Copy) {
	for _, n := range g.Nodes {
		switch o := n.Op.(type) {
		case op.Transfer:
			if o.From != o.To {
				all = append(all, Copy{o.From, o.To, n.Origin.Where()})
			}
		case graph.Nested:
			all = append(all, slices.Concat(list.Map(o.Regions(), copies)...)...)
		}
	}
	return all
}
