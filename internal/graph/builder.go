package graph

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Limits on a program, far above real use, so that a runaway trace ends in an error.
const (
	maxNodes   = 4 << 20
	maxNesting = 100
)

// Builder records nodes. Nodes go to the innermost open region, and values from the regions around
// it are captured as they are used. A Builder is for one goroutine.
type Builder struct {
	// Context is that of the call in progress. Once it is done, adding a node fails.
	Context context.Context
	// Origin is given to each new node and to each failure.
	Origin Origin
	// OnBlocks says that the values are one device's blocks. One of those may be empty where the whole
	// is not, so the largest of no elements is then no error.
	OnBlocks bool
	// Admit, unless nil, may refuse each node before it is added.
	Admit func(n *Node) error
	// Manual is nil except inside shard_map.
	Manual *Manual

	root, top *frame // the outermost graph, and the innermost open region
	nodes     int
}

// frame is a graph under construction.
type frame struct {
	builder  *Builder
	parent   *frame
	depth    int
	closed   bool
	params   []*Value
	nodes    []*Node
	captured []*Value          // values of the parent, matching the last params
	inner    map[*Value]*Value // what each value from outside is called here

	// streamIn and streamOut are the state of the random stream, as it comes in and as it now is. They are nil until
	// something is drawn.
	streamIn, streamOut *Value
}

// NewBuilder returns a builder with an empty graph.
func NewBuilder() *Builder {
	b := &Builder{Context: context.Background()}
	b.root = &frame{builder: b}
	b.top = b.root
	return b
}

// Within sets the builder's context until the function that it returns is called. The values of a graph keep its
// builder alive, and must not keep the context of a call that is over.
func (b *Builder) Within(ctx context.Context) (leave func()) {
	outer := b.Context
	b.Context = ctx
	return func() { b.Context = outer }
}

// Param adds a parameter to the outermost graph.
func (b *Builder) Param(t tensor.Type, attr *mesh.Attr, device string) *Value {
	v := b.root.param(t)
	v.Attr, v.Device = attr, device
	return v
}

// Apply adds a node and returns its results.
func (b *Builder) Apply(op Op, args ...*Value) []*Value {
	CheckContext(b.Context)
	n := &Node{Op: op, Args: list.Map(args, b.Use), Origin: b.Origin}
	types, err := op.Infer(Types(args))
	if err != nil {
		b.Fail("%w", err)
	}
	b.nodes++
	if b.nodes > maxNodes {
		b.Fail("the program has more than %d ops; use tl.scan for long loops", maxNodes)
	}
	varying := func(int) mesh.AxisSet { return 0 }
	if b.Manual != nil {
		varying = b.Manual.align(op, n.Args)
	}
	if b.Admit != nil {
		if err := b.Admit(n); err != nil {
			b.Fail("%w", err)
		}
	}
	n.Results = make([]*Value, len(types))
	for i, t := range types {
		if err := t.Shape.Check(); err != nil {
			b.Fail("%w", err)
		}
		n.Results[i] = &Value{Type: t, Node: n, Index: i, Varying: varying(i), frame: b.top}
	}
	b.top.nodes = append(b.top.nodes, n)
	return slices.Clone(n.Results)
}

// Use returns v as the innermost open region knows it.
func (b *Builder) Use(v *Value) *Value {
	switch {
	case v.frame.closed:
		b.Fail("a traced value (%v) is used after its trace ended; return it from the traced function instead", v.Type)
	case v.frame == b.top:
		return v
	case v.frame.builder != b:
		b.Fail("a value (%v) of one builder or trace is used in another", v.Type)
	}
	if v.IsCheap() && b.top.inner[v] == nil { // It is computed again inside, and not captured.
		b.top.inner[v] = b.Apply(v.Node.Op, v.Node.Args...)[v.Index]
	}
	return b.top.capture(v)
}

// CanUse reports whether [Builder.Use] would accept a value.
func (b *Builder) CanUse(v *Value) bool { return !v.frame.closed && v.frame.builder == b }

func (f *frame) param(t tensor.Type) *Value {
	v := &Value{Type: t, frame: f}
	f.params = append(f.params, v)
	return v
}

func (f *frame) paramLike(like *Value) *Value {
	v := f.param(like.Type)
	v.Varying = like.Varying
	return v
}

// capture makes a value from outside a parameter of f, and of each region on the way in.
func (f *frame) capture(v *Value) *Value {
	if v.frame == f {
		return v
	}
	if f.inner[v] == nil {
		f.captured = append(f.captured, f.parent.capture(v))
		f.inner[v] = f.paramLike(v)
	}
	return f.inner[v]
}

// Stream returns the state of the random stream, a 0-d U64. Asking makes it a hidden parameter and
// result of the innermost open region.
func (b *Builder) Stream() *Value {
	f := b.top
	if f.streamIn == nil {
		f.streamIn = &Value{Type: tensor.Type{DType: tensor.U64}, frame: f}
		f.streamOut = f.streamIn
	}
	return f.streamOut
}

// SetStream replaces the state of the random stream.
func (b *Builder) SetStream(state *Value) {
	b.Stream()
	b.top.streamOut = b.Use(state)
}

// Build returns the innermost open graph as it stands. The builder stays usable.
func (b *Builder) Build(results ...*Value) *Graph {
	f := b.top
	g := &Graph{Results: list.Map(results, b.Use)}
	g.Params, g.Nodes = slices.Clone(f.params), slices.Clip(f.nodes)
	if f.streamIn != nil {
		g.Draws = true
		g.Params = slices.Insert(g.Params, 0, f.streamIn)
		g.Results = slices.Insert(g.Results, 0, f.streamOut)
	}
	return g
}

// Close makes any further use of the builder's values an error.
func (b *Builder) Close() { b.root.closed = true }

// Inline adds the nodes of g, which keep their origins, and returns its results.
func (b *Builder) Inline(g *Graph, args []*Value) []*Value {
	defer func(origin Origin) { b.Origin = origin }(b.Origin)
	backward := b.Origin.Backward
	return Walk(g, args, func(n *Node, args []*Value) []*Value {
		b.Origin = n.Origin
		b.Origin.Backward = n.Origin.Backward || backward
		results := b.Apply(n.Op, args...)
		CopyTags(results, n.Results)
		return results
	})
}

// Region is a graph that was traced inside another.
type Region struct {
	*Graph
	// Captured lists the values from outside that it used. They match its last parameters.
	Captured []*Value
}

// Region traces body as a graph of its own, with parameters like the given values.
func (b *Builder) Region(params []*Value, body func(params []*Value) []*Value) Region {
	if b.top.depth == maxNesting {
		b.Fail("transforms and control flow are nested more than %d deep", maxNesting)
	}
	f := &frame{builder: b, parent: b.top, depth: b.top.depth + 1, inner: map[*Value]*Value{}}
	origin := b.Origin
	defer func() {
		f.closed = true
		b.top, b.Origin = f.parent, origin
	}()
	b.top = f
	g := b.Build(body(list.Map(params, f.paramLike))...)
	return Region{g, f.captured}
}

// Call hands apply all the operands of r: the random stream if r draws, then args, then what r
// captured. It takes the stream back off the results.
func (b *Builder) Call(r Region, args []*Value, apply func(operands []*Value) []*Value) []*Value {
	if !r.Draws {
		return apply(slices.Concat(args, r.Captured))
	}
	results := apply(slices.Concat([]*Value{b.Stream()}, args, r.Captured))
	b.SetStream(results[0])
	return results[1:]
}

// Rebuild returns a graph with the parameters of g, in which each node is replaced by what visit
// adds to the builder, and from which unused nodes are dropped.
func Rebuild(ctx context.Context, g *Graph, visit func(b *Builder, n *Node, args []*Value) []*Value) *Graph {
	b := NewBuilder()
	defer b.Within(ctx)()
	params := list.Map(g.Params, func(p *Value) *Value { return b.Param(p.Type, p.Attr, p.Device) })
	rebuilt := b.Build(Walk(g, params, func(n *Node, args []*Value) []*Value {
		CheckContext(ctx)
		b.Origin = n.Origin
		results := visit(b, n, args)
		CopyTags(results, n.Results)
		return results
	})...)
	rebuilt.Nodes, rebuilt.Draws = rebuilt.Needed(ctx), g.Draws
	return rebuilt
}

// Decomposition returns the formula of a composite as a graph of its own.
func Decomposition(op Composite, args []tensor.Type, origin Origin) *Graph {
	b := NewBuilder()
	b.Origin = origin
	g := b.Build(op.Decompose(b, list.Map(args, b.root.param))...)
	g.Nodes = g.Needed(b.Context)
	return g
}
