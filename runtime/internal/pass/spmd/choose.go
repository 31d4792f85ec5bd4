package spmd

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// lowering is one way to compute a node on the devices.
type lowering struct {
	// args holds the layout in which each argument is needed, and results those in which the results come out.
	args, results []*mesh.Attr
	// op computes the results from the arguments. Nil says that the results are the arguments.
	op graph.Op
	// formula, unless nil, is partitioned in place of op.
	formula graph.Composite
	// halo, unless nil, first replaces the first argument by each device's window of it.
	halo *collective.Exchange

	// bytes is what the busiest device receives for it, and devices is how many share its work.
	bytes   float64
	devices int
}

// savedLowering is a lowering that took long to find, and the layouts that it was found for.
type savedLowering struct {
	given []*mesh.Attr
	lowering
}

// identity only brings some arguments to the given layouts.
func identity(attrs ...*mesh.Attr) lowering { return lowering{args: attrs, results: attrs} }

// plain computes a node once, on no mesh.
func plain(n *graph.Node) lowering {
	l := lowering{op: n.Op, args: make([]*mesh.Attr, len(n.Args)), results: make([]*mesh.Attr, len(n.Results))}
	if custom, ok := n.Op.(graph.UserDefined); ok && !custom.HasCost() { // One with a cost must reach the simulator.
		l.formula = custom
	}
	return l
}

// choose returns the best lowering of a node, given what the sweeps know so far.
func (p *partitioner) choose(n *graph.Node, d direction) lowering {
	switch o := n.Op.(type) {
	case graph.Constraint:
		return identity(p.intern(o.Layout()))
	case graph.OpenConstraint:
		return identity(p.completeConstraint(n, o, d))
	case graph.LayoutHint:
		return identity(p.hintedLayout(n))
	case graph.ManualBoundary:
		return p.lowerManualBoundary(n, o)
	case graph.Barrier:
		return p.lowerBarrier(n, d)
	case graph.Effect:
		return p.lowerEffect(n, d)
	case graph.DeviceCopy:
		return p.lowerDeviceCopy(n, o)
	case graph.Staged:
		return p.lowerPipeline(n)
	case graph.Nested:
		return p.lowerControlFlow(n)
	}
	m := p.meshOf(n)
	if m == nil {
		return plain(n)
	}
	if slices.ContainsFunc(n.Args, p.isManual) {
		return p.lowerManual(n, m)
	}
	if custom, ok := n.Op.(graph.UserDefined); ok {
		onMesh := func(v *graph.Value) *mesh.Attr { return cmp.Or(p.layout(v), m.Replicated(v.Rank())) }
		if args, results, ok := custom.Layouts(list.Map(n.Args, onMesh)); ok {
			return lowering{op: custom, args: list.Map(args, p.intern), results: list.Map(results, p.intern)}
		}
	}
	return p.chooseByRule(n, meshRule{p.rule(n), m, p.NoExchanges}, d)
}

// chooseByRule returns the lowering that moves the fewest bytes, and among equals that which uses most devices.
func (p *partitioner) chooseByRule(n *graph.Node, r meshRule, d direction) lowering {
	// A pending reduction may be left for after the node, or done before it, which is the zero deferral.
	deferrals := []deferral{{}}
	if possible := p.deferrable(n); possible.attr != nil && d == forward {
		deferrals = []deferral{possible, {}}
	}
	shardings := p.candidates(n, r, d)
	var lowerings []lowering
	for _, deferred := range deferrals {
		for _, s := range graph.Each(p.ctx, shardings) {
			if l, ok := p.lower(n, r, s, deferred); ok {
				lowerings = append(lowerings, l)
			}
		}
	}
	if len(lowerings) == 1 {
		return lowerings[0]
	}
	for i, l := range lowerings {
		lowerings[i].bytes += p.reshardingBytes(n, l)
	}
	return slices.MinFunc(lowerings, func(a, b lowering) int {
		return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(b.devices, a.devices))
	})
}

// meshOf returns the mesh that a node runs on, or nil to leave it plain. That is the mesh of its sharded arguments
// or, if there are none, of a user that would like its result split.
func (p *partitioner) meshOf(n *graph.Node) (m *mesh.Mesh) {
	for _, arg := range n.Args {
		own := p.layout(arg).Mesh()
		if own == nil || own == m || p.isScalar(arg) {
			continue
		}
		if m != nil {
			fail(n, "its arguments are on different meshes, %v and %v; shard one onto the mesh of the other", m, own)
		}
		m = own
	}
	for _, arg := range n.Args { // Scalars have a say only where there is nothing else.
		m = cmp.Or(m, p.layout(arg).Mesh())
	}
	// In a program with several meshes a plain value stays plain, since it can then meet a value on any of them.
	if m != nil || isCheap(n) || len(p.meshes) != 1 {
		return m
	}
	for _, v := range n.Results {
		if i := slices.IndexFunc(p.requests[v], isSplit); i >= 0 {
			return p.requests[v][i].Mesh()
		}
	}
	return nil
}

// isScalar reports whether a value is one number or a broadcast of one, such as a gradient norm over the stages of a
// pipeline. It may meet values on any mesh, as a plain one does.
func (p *partitioner) isScalar(v *graph.Value) bool {
	if isCheap(v.Node) && len(v.Node.Args) == 1 {
		return p.isScalar(v.Node.Args[0])
	}
	return v.Rank() == 0 && !p.isManual(v)
}
