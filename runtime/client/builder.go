package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Builder builds a computation explicitly. Its arrays are traced, and [Client.Call] on any of them
// adds to it. A concrete array used beside them becomes a constant.
type Builder struct {
	trace   *trace
	name    string
	backend *hardware.Backend
	params  map[int]parameter
}

type parameter struct {
	value *graph.Value
	name  string
}

// NewBuilder starts a computation for the client's backend.
func (c *Client) NewBuilder(name string) *Builder { return c.NewBuilderFor(name, c.backend) }

// NewBuilderFor starts a computation for any backend.
func (c *Client) NewBuilderFor(name string, backend *hardware.Backend) *Builder {
	t := c.newTrace(graph.Origin{})
	t.embeds = true
	return &Builder{t, name, backend, map[int]parameter{}}
}

// Name returns the name that the builder was given.
func (b *Builder) Name() string { return b.name }

// Parameter declares a parameter. They may be declared in any order. Name and attr are optional.
func (b *Builder) Parameter(number int, t tensor.Type, name string, attr *mesh.Attr) (*Array, error) {
	if _, declared := b.params[number]; declared {
		return nil, fmt.Errorf("builder %q already has a parameter %d", b.name, number)
	}
	if number < 0 {
		return nil, fmt.Errorf("parameters are numbered from 0, got %d", number)
	}
	if err := checkLayout(t, attr); err != nil {
		return nil, err
	}
	b.params[number] = parameter{b.trace.Param(t, attr, ""), name}
	return b.trace.array(b.params[number].value), nil
}

// Call is [Client.Call] within the builder, for an op that may have no argument from it.
func (b *Builder) Call(name string, args ...any) ([]*Array, error) {
	defer b.trace.enter()()
	return b.trace.client.Call(context.Background(), name, args...)
}

// extract returns the graph of some results alone, with the given parameters.
func (b *Builder) extract(results []*Array, params []*graph.Value) *graph.Graph {
	g := b.trace.Build(b.trace.values(results)...)
	if g.Draws {
		params = append([]*graph.Value{g.Params[0]}, params...)
	}
	g.Params, g.Nodes = params, g.Needed(b.trace.Context)
	return g
}

func (b *Builder) declared() (numbers []int, values []*graph.Value) {
	numbers = slices.Sorted(maps.Keys(b.params))
	return numbers, list.Map(numbers, func(n int) *graph.Value { return b.params[n].value })
}

// obstacle says why an array is not constant, or returns nil.
func (b *Builder) obstacle(a *Array) error {
	numbers, params := b.declared()
	g := b.extract([]*Array{a}, params)
	cause := simplify.Dependencies(b.trace.Context, g)[graph.Visible(g, g.Results)[0]]
	i := slices.Index(params, cause)
	switch {
	case cause == nil:
		return nil
	case i < 0:
		return errors.New("the value depends on a random value")
	case b.params[numbers[i]].name != "":
		return fmt.Errorf("the value depends on parameter %d (%s)", numbers[i], b.params[numbers[i]].name)
	default:
		return fmt.Errorf("the value depends on parameter %d", numbers[i])
	}
}

// IsConstant reports whether an array depends on no parameter and no random value. It computes nothing.
func (b *Builder) IsConstant(a *Array) (constant bool, err error) {
	defer catch(&err)
	return b.obstacle(a) == nil, nil
}

// ComputeConstant computes a constant array on the host, and leaves the builder usable.
func (b *Builder) ComputeConstant(ctx context.Context, a *Array) (*Array, error) {
	return b.ComputeConstantAs(ctx, a, nil)
}

// ComputeConstantAs is [Builder.ComputeConstant] with an order in memory. Layout lists
// the axes from minor to major in which the result is stored, or is nil for row-major.
func (b *Builder) ComputeConstantAs(ctx context.Context, a *Array, layout []int) (result *Array, err error) {
	defer catch(&err)
	must(b.obstacle(a))
	if layout != nil && !slices.Equal(slices.Sorted(slices.Values(layout)), list.Range(0, a.typ.Rank())) {
		fail("layout %v must list each axis of %v once", tensor.Shape(layout), a.typ)
	}
	g := b.trace.Build(b.trace.value(a))
	g = &graph.Graph{Nodes: g.Nodes, Results: graph.Visible(g, g.Results)}
	g.Nodes = g.Needed(ctx)
	g = unplaced(ctx, g)
	c := b.trace.client
	host := &hardware.Backend{Name: "cpu", Kind: "cpu", Device: b.backend.Host, Host: b.backend.Host, Model: b.backend.HostModel, HostModel: b.backend.HostModel}
	e, err := (&Computation{client: c, graph: g}).compile(ctx, host, nil, spmd.Options{})
	must(err)
	x, err := c.Fetch(ctx, e.run(ctx, nil)[0])
	must(err)
	result = &Array{form: newForm(a.typ, nil, hardware.HostName, b.backend), blocks: exec.Blocks{x}}
	if layout != nil {
		result.blocks[0], result.rare = transposed(x, reversed(layout)), &rare{layout: slices.Clone(layout)}
	}
	return result, nil
}

// unplaced drops what says where the values of g are computed, which does not change them.
func unplaced(ctx context.Context, g *graph.Graph) *graph.Graph {
	return graph.Rebuild(ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		switch o := n.Op.(type) {
		case op.Transfer, op.Shard:
			return args
		case graph.Nested:
			regions := list.Map(o.Regions(), func(g *graph.Graph) *graph.Graph { return unplaced(ctx, g) })
			return b.Apply(o.WithRegions(regions), args...)
		}
		return b.Apply(n.Op, args...)
	})
}

// Build returns the computation of some results, and leaves the builder usable. The parameters must
// be numbered from 0 with no gap.
func (b *Builder) Build(results ...*Array) (comp *Computation, err error) {
	defer catch(&err)
	numbers, params := b.declared()
	for i, number := range numbers {
		if number != i {
			fail("builder %q has parameter %d but no parameter %d; they must be numbered from 0 with no gap", b.name, number, i)
		}
	}
	return &Computation{client: b.trace.client, backend: b.backend, graph: b.extract(results, params)}, nil
}
