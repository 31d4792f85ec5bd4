// Package shardy lays a program out as XLA would. It propagates shardings as Shardy documents, makes the choices of
// XLA's partitioner, and writes the outcome into the graph as constraints, which leave package spmd no choice.
//
// Unlike spmd, Shardy counts no bytes. A split spreads to whichever tensor it reaches first, and stays there. So a
// weight that FSDP splits by columns can claim the mesh axis of the batch, which XLA then replicates.
package shardy

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

// Constraint gives some values a layout, as with_sharding_constraint on one line of a program does.
type Constraint struct {
	Values []*graph.Value
	Attr   *mesh.Attr
}

// Options change the program that is laid out.
type Options struct {
	// Layouts replaces the layout of each visible parameter for which it has one. It may be short.
	Layouts []*mesh.Attr
	// Constraints are added to those of the program.
	Constraints []Constraint
}

// Pin returns g with a constraint on every tensor. [Applies] must hold.
func Pin(ctx context.Context, g *graph.Graph, o Options) *graph.Graph {
	graph.CheckContext(ctx)
	p := newProgram(ctx, g, o)
	p.propagate()
	pinned := p.pin(g)
	for i, param := range g.Params {
		if t := p.tensors[param]; t != nil {
			pinned.Params[i].Attr = p.layout(t)
		}
	}
	return pinned
}

// Applies reports whether g is like a module of XLA's: on one mesh, and with no regions but loops and branches.
func Applies(g *graph.Graph) bool {
	meshes, isPlain := meshesOf(g)
	return isPlain && len(meshes) == 1
}

func meshesOf(g *graph.Graph) (meshes []*mesh.Mesh, hasOnlyControlFlow bool) {
	add := func(attr *mesh.Attr) {
		if attr != nil && !slices.ContainsFunc(meshes, attr.Mesh().Equal) {
			meshes = append(meshes, attr.Mesh())
		}
	}
	for _, param := range g.Params {
		add(param.Attr)
	}
	hasOnlyControlFlow = true
	g.EachNode(func(n *graph.Node) {
		if annotated, ok := n.Op.(graph.Annotated); ok {
			add(annotated.Layout())
		}
		if graph.Is[graph.Nested](n.Op) && !graph.Is[graph.ControlFlow](n.Op) {
			hasOnlyControlFlow = false
		}
	})
	return meshes, hasOnlyControlFlow
}
