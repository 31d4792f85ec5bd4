package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/mesh"
)

// emit reshards the arguments of a node and computes it, as a lowering says. Before the last sweep it only records the
// copies that this would make, and its results are nil.
func (p *partitioner) emit(n *graph.Node, l lowering) []*graph.Value {
	if p.out != nil {
		p.out.Origin = n.Origin
	}
	args := make([]*graph.Value, len(l.args))
	for i, attr := range l.args {
		args[i] = p.reshard(n.Args[i], attr)
	}
	if p.out == nil {
		return make([]*graph.Value, len(n.Results))
	}
	var results []*graph.Value
	switch {
	case l.op == nil:
		results = p.emitIdentity(n, l, args)
	case l.formula != nil:
		results = p.emitFormula(n, l, args)
	default:
		if l.halo != nil {
			args[0] = p.applyOne(*l.halo, args[0], l.halo.To, n.Results[0].Device)
		}
		results = p.out.Apply(l.op, args...)
		for i, v := range results {
			v.Attr, v.Device = l.results[i], n.Results[i].Device
		}
	}
	graph.CopyTags(results, n.Results)
	return results
}

// applyOne adds a node with one argument and one result.
func (p *partitioner) applyOne(o graph.Op, arg *graph.Value, attr *mesh.Attr, device string) *graph.Value {
	v := p.out.Apply(o, arg)[0]
	v.Attr, v.Device = attr, device
	return v
}

// emitIdentity returns the arguments. A plain constant is on no device yet, so it is made on that of the result.
func (p *partitioner) emitIdentity(n *graph.Node, l lowering, args []*graph.Value) []*graph.Value {
	for i, arg := range args {
		device := n.Results[i].Device
		if arg.Attr == nil && arg.IsCheap() && arg.Device != device {
			args[i] = p.applyOne(op.Transfer{From: device, To: device}, arg, l.results[i], device)
		}
	}
	return args
}

// emitFormula partitions the formula of a node as a graph of its own, and inlines that.
func (p *partitioner) emitFormula(n *graph.Node, l lowering, args []*graph.Value) []*graph.Value {
	formula := simplify.Graph(p.ctx, graph.Decomposition(l.formula, graph.Types(n.Args), n.Origin))
	distributed := p.partition(formula, l.args, Options{Results: l.results})
	return graph.Walk(distributed, args, func(inner *graph.Node, args []*graph.Value) []*graph.Value {
		graph.CheckContext(p.ctx)
		results := p.out.Apply(inner.Op, args...)
		for i, v := range results {
			v.Attr, v.Device = inner.Results[i].Attr, n.Results[0].Device
		}
		return results
	})
}

// emitResult returns a result of the graph in its final layout.
func (p *partitioner) emitResult(i int) *graph.Value {
	v := p.graph.Results[i]
	computed := p.layout(v)
	if v.Node != nil {
		p.out.Origin = v.Node.Origin
	}
	final := computed
	if p.Results != nil {
		final = p.Results[i]
	} else if v.Node != nil && !hasExplicitLayout(v.Node) && !p.LeavePending {
		final = p.reducedLayout(v)
	}
	if slices.Contains(p.accumulated, i) && computed.Combiner() == mesh.Sum {
		stillPending := list.Without(computed.Partial(), slices.Concat(final.Splits()...))
		final = p.attr(final.Mesh(), final.Splits(), stillPending, mesh.Sum)
	}
	return p.reshard(v, final)
}

// hasExplicitLayout reports whether the author has named the layout of a node's result, pending reduction and all.
func hasExplicitLayout(n *graph.Node) bool {
	return graph.Is[graph.Constraint](n.Op) || graph.LeavesManual(n.Op)
}
