// Package pass takes a traced graph to the one that is run, predicted or measured. Its table lists the passes in
// order, and each is a package in this folder.
//
// The others here are transforms, which work on a function while it is traced, in whatever order the program nests
// them: autodiff, batch and plan. Their work shows in the table's first row. Package pipeline serves spmd.
package pass

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/place"
	"github.com/tlua/tlua/runtime/internal/pass/shardy"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// The names of the passes.
const (
	Trace    = "trace"
	Shardy   = "shardy"
	Simplify = "simplify"
	Place    = "place"
	SPMD     = "spmd"
)

type pass struct {
	name string
	// run may change its graph only if it comes after simplify, which makes the copy that the others work on.
	run func(ctx context.Context, g *graph.Graph, o Options) *graph.Graph
	// isNeeded, unless nil, says which programs go through it.
	isNeeded func(o Options) bool
	// check, unless nil, tests what the pass promises of each node.
	check func(n *graph.Node) error
}

var passes = [...]pass{
	// The program as it was recorded, with its gradients.
	{name: Trace, run: func(_ context.Context, g *graph.Graph, _ Options) *graph.Graph { return g }},
	// The layouts that XLA would choose, for a prediction of what it does. Like Shardy, it sees the program as written.
	{name: Shardy, run: runShardy, isNeeded: func(o Options) bool { return o.SPMD.AsXLA }},
	// Dead code, constants and common subexpressions. It drops what only gradients need, so it follows them.
	{name: Simplify, run: runSimplify},
	// A device for each value that is on no mesh. It follows simplify, so that dead code constrains nothing.
	{name: Place, run: runPlace, check: checkPlaced, isNeeded: func(o Options) bool { return o.Backend != nil }},
	// A layout for each value on a mesh, and the collectives between layouts.
	{name: SPMD, run: runSPMD, check: checkPartitioned},
}

// Names lists the passes in order.
func Names() []string { return list.Map(passes[:], func(p pass) string { return p.name }) }

// Options are what the passes need besides the graph.
type Options struct {
	// Backend is nil for a program that runs wholly on one device, and so needs no placing.
	Backend *hardware.Backend
	// Layouts replaces the layout of each visible parameter for which it has one. It may be short.
	Layouts []*mesh.Attr
	SPMD    spmd.Options
	// Constraints are added to a program that is laid out as by XLA.
	Constraints []shardy.Constraint
	// Last is the name of the last pass to run. Empty is all of them.
	Last string
	Debug
}

// Run applies the passes to a copy of g. It fails as [graph.Builder.Fail] does.
func Run(ctx context.Context, g *graph.Graph, o Options) *graph.Graph {
	for _, p := range passes {
		if p.isNeeded == nil || p.isNeeded(o) {
			g = p.run(ctx, g, o)
			o.inspect(ctx, p, g)
		}
		if p.name == o.Last {
			break
		}
	}
	return g
}

func runShardy(ctx context.Context, g *graph.Graph, o Options) *graph.Graph {
	return shardy.Pin(ctx, g, shardy.Options{Layouts: o.Layouts, Constraints: o.Constraints})
}

func runSimplify(ctx context.Context, g *graph.Graph, o Options) *graph.Graph {
	g = simplify.Graph(ctx, g)
	for i, layout := range o.Layouts {
		if layout != nil {
			graph.Visible(g, g.Params)[i].Attr = layout
		}
	}
	return g
}

func runPlace(ctx context.Context, g *graph.Graph, o Options) *graph.Graph {
	place.Plan(ctx, g, o.Backend)
	return g
}

func runSPMD(ctx context.Context, g *graph.Graph, o Options) *graph.Graph {
	return spmd.Partition(ctx, g, o.SPMD)
}

func checkPlaced(n *graph.Node) error {
	if i := slices.IndexFunc(n.Results, func(v *graph.Value) bool { return v.Device == "" }); i >= 0 {
		return fmt.Errorf("result %d has no device", i)
	}
	return nil
}

func checkPartitioned(n *graph.Node) error {
	if graph.Is[graph.Constraint](n.Op) || graph.Is[graph.OpenConstraint](n.Op) || graph.Is[graph.LayoutHint](n.Op) {
		return errors.New("a sharding annotation is left")
	}
	return nil
}
