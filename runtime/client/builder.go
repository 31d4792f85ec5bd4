package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/crosscheck"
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
	backend *Backend
	params  map[int]parameter
}

type parameter struct {
	value *graph.Value
	name  string
}

// NewBuilder starts a computation for the client's backend.
func (c *Client) NewBuilder(name string) *Builder {
	t := c.newTrace(graph.Origin{})
	t.captures = asConstant
	return &Builder{trace: t, name: name, backend: c.backend, params: map[int]parameter{}}
}

// On has the builder build for another backend, and returns it.
func (b *Builder) On(backend *Backend) *Builder {
	b.backend = cmp.Or(backend, b.backend)
	return b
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
	v := b.trace.Param(t, attr, "")
	b.params[number] = parameter{v, name}
	return b.trace.array(v), nil
}

// Call is [Client.Call] within the builder, for an op that may have no argument from it.
func (b *Builder) Call(name string, args ...any) ([]*Array, error) {
	defer b.trace.enter()()
	return b.trace.client.Call(context.Background(), name, args...)
}

// Build returns the computation of some results, and leaves the builder usable. The parameters must
// be numbered from 0 with no gap.
func (b *Builder) Build(results ...*Array) (comp *Computation, err error) {
	defer catch(&err)
	for i, number := range b.numbers() {
		if number != i {
			fail("builder %q has parameter %d but no parameter %d; they must be numbered from 0 with no gap",
				b.name, number, i)
		}
	}
	return &Computation{client: b.trace.client, backend: b.backend, graph: b.graphOf(results...)}, nil
}

func (b *Builder) numbers() []int { return slices.Sorted(maps.Keys(b.params)) }

// graphOf returns the graph of some results alone, with the parameters in the order of their numbers.
func (b *Builder) graphOf(results ...*Array) *graph.Graph {
	g := b.trace.Build(b.trace.values(results)...)
	params := list.Map(b.numbers(), func(number int) *graph.Value { return b.params[number].value })
	if g.Draws {
		params = slices.Insert(params, 0, g.Params[0])
	}
	g.Params, g.Nodes = params, g.Needed(b.trace.Context)
	return g
}

// IsConstant reports whether an array depends on no parameter and no random value. It computes nothing.
func (b *Builder) IsConstant(a *Array) (constant bool, err error) {
	defer catch(&err)
	return b.checkConstant(a) == nil, nil
}

// checkConstant returns an error that says what an array depends on, or nil.
func (b *Builder) checkConstant(a *Array) error {
	g := b.graphOf(a)
	cause := simplify.Dependencies(b.trace.Context, g)[graph.Visible(g, g.Results)[0]]
	if cause == nil {
		return nil
	}
	for number, p := range b.params {
		switch {
		case p.value != cause:
		case p.name == "":
			return fmt.Errorf("the value depends on parameter %d", number)
		default:
			return fmt.Errorf("the value depends on parameter %d (%s)", number, p.name)
		}
	}
	return errors.New("the value depends on a random value")
}

// ComputeConstant computes a constant array on the host, and leaves the builder usable.
func (b *Builder) ComputeConstant(ctx context.Context, a *Array) (result *Array, err error) {
	defer catch(&err)
	must(b.checkConstant(a))
	all := b.trace.Build(b.trace.value(a)).WithoutEffects()
	g := &graph.Graph{Nodes: all.Nodes, Results: graph.Visible(all, all.Results)}
	g.Nodes = g.Needed(ctx)

	c, device, model := b.trace.client, b.backend.Host, b.backend.HostModel
	host := &Backend{Name: "cpu", Kind: "cpu", Device: device, Host: device, Model: model, HostModel: model}
	comp := &Computation{client: c, graph: crosscheck.Unplaced(ctx, g)}
	x, err := c.Fetch(ctx, comp.compile(ctx, host, nil, spmd.Options{}).run(ctx, nil)[0])
	must(err)
	return &Array{signature: newSignature(a.typ, nil, hardware.HostName, b.backend), blocks: exec.Blocks{x}}, nil
}
