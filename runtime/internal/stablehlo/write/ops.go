package write

import (
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// graph writes the nodes of g.
func (b *block) graph(g *graph.Graph, args []*operand) []*operand {
	outer := b.origin
	results := graph.Walk(g, args, func(n *graph.Node, args []*operand) []*operand {
		b.origin = n.Origin
		b.must(b.ctx.Err())
		return b.node(n, args)
	})
	b.origin = outer
	return results
}

// node writes the ops that care where their values are, and sends any other to where its arguments are.
func (b *block) node(n *graph.Node, args []*operand) []*operand {
	switch o := n.Op.(type) {
	case graph.Conditional:
		return b.conditional(n, o, args)
	case graph.Looping:
		return b.loop(n, o.Loop(), args)
	case graph.Barrier:
		return b.barrier(n, args)
	case graph.ManualBoundary:
		if o.Enters() {
			return []*operand{b.toBlocks(args[0], o.Layout())}
		}
		return []*operand{b.fromBlocks(args[0], o.Layout())}
	case graph.DeviceCopy: // XLA has no host among its devices, so every plain tensor is on all of them.
		return args
	case graph.Constraint:
		return []*operand{{outside: b.constrain(b.whole(args[0]), o.Layout())}}
	case graph.OpenConstraint, graph.LayoutHint: // They are written as the layout that our partitioner makes of them.
		layout := b.layouts[n.Results[0]]
		if args[0].isPerDevice() || layout == nil {
			return args[:1]
		}
		return []*operand{{outside: b.constrain(b.whole(args[0]), layout)}}
	}
	if permuted, ok := b.permute(n, args); ok {
		return []*operand{permuted}
	}
	if slices.ContainsFunc(args, (*operand).isPerDevice) {
		return b.onEachDevice(n, args)
	}
	return operands(b.pinned(n, b.compute(n, b.wholes(args))))
}

// compute writes a node that only computes.
func (b *block) compute(n *graph.Node, args []value) []value {
	types := graph.Types(n.Results)
	hasElements := slices.ContainsFunc(types, func(t tensor.Type) bool { return t.Shape.Size() > 0 })
	if !hasElements {
		return list.Map(types, func(t tensor.Type) value { return b.full(t, 0) })
	}
	if o, ok := n.Op.(graph.Checking); ok {
		b.check(n, o, args)
	}
	if o, ok := n.Op.(graph.Expandable); ok {
		expansion := o.Expansion(typesOf(args))
		if expansion != nil {
			return b.formula(n, expansion, args)
		}
	}
	if result, ok := b.primitive(n, args); ok {
		return []value{result}
	}
	composite, ok := n.Op.(graph.Composite)
	if !ok {
		b.fail("%s cannot be written as StableHLO", n.Op.Name())
	}
	if results := b.composite(n, composite, args); results != nil {
		return results
	}
	return b.formula(n, composite, args)
}

// formula writes a formula in place of a node. That of a custom op may hold loops and constraints.
func (b *block) formula(n *graph.Node, f graph.Composite, args []value) []value {
	g := simplify.Graph(b.ctx, graph.Decomposition(f, typesOf(args), n.Origin))
	if !b.inManual {
		for i, p := range g.Params {
			p.Attr = b.layouts[n.Args[i]].Reduced()
		}
		layouts, _ := spmd.Layouts(b.ctx, g)
		maps.Copy(b.layouts, layouts)
	}
	return b.wholes(b.graph(g, operands(args)))
}

// primitive writes an op without a formula, and reports whether it could. The ops that it names take several of
// StableHLO's, or care around XLA.
func (b *block) primitive(n *graph.Node, args []value) (result value, ok bool) {
	t := n.Results[0].Type
	splatted := func() []value { return list.Map(args, func(x value) value { return b.splat(x, t.Shape) }) }
	switch o := n.Op.(type) {
	case op.Pointwise:
		return b.pointwise(o, splatted()...), true
	case op.Select:
		return b.native(o, splatted()...), true
	case graph.Native:
		return b.native(o, args...), true
	case graph.Literal:
		return b.constant(o.Literal()), true
	case graph.Mover:
		return b.move(t, o.Pieces(typesOf(args)), b.copiedForSlice(n, args)), true
	case op.Reduce:
		return b.reduce(o, t, args[0]), true
	case op.CumSum:
		return b.cumSum(o, args[0]), true
	case op.ArgSort:
		return b.argSort(o, t, args[0]), true
	case op.Dot:
		return b.dot(o, t, args[0], args[1]), true
	case op.Conv:
		return b.convInSafeLayout(n, o, args[0], args[1]), true
	case op.Gather:
		return b.gather(o.Indexing, t, args[0], args[1]), true
	case op.ScatterAdd:
		updates, indices := b.safeToScatter(n, o.Indexing, args, evenSplits)
		return b.scatterReduce(o.Indexing, mesh.Sum, t, indices, b.widen(updates)), true
	case op.ScatterReduce:
		updates, indices := b.safeToScatter(n, o.Indexing, args, evenSplits)
		return b.scatterReduce(o.Indexing, o.Combiner, t, indices, updates), true
	case op.ScatterSet:
		updates, indices := b.safeToScatter(n, o.Indexing, args, noSplits)
		return b.scatterSet(o.Indexing, args[2], indices, updates), true
	}
	return value{}, false
}
