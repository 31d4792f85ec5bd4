package write

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/tensor"
)

// graph writes the nodes of g.
func (b *block) graph(g *graph.Graph, args []*operand) []*operand {
	return graph.Walk(g, args, func(n *graph.Node, args []*operand) []*operand {
		b.origin = n.Origin
		b.must(b.ctx.Err())
		return b.node(n, args)
	})
}

// node writes the ops that care where their values are, and sends any other to where its arguments are.
func (b *block) node(n *graph.Node, args []*operand) []*operand {
	switch o := n.Op.(type) {
	case op.Cond:
		return b.cond(n, o, args)
	case op.While:
		return b.while(n, o, args)
	case op.Scan:
		return b.scan(n, o, args)
	case op.Barrier:
		return b.barrier(n, args)
	case op.ToBlocks:
		return []*operand{b.toBlocks(args[0], o.Attr)}
	case op.FromBlocks:
		return []*operand{b.fromBlocks(args[0], o.Attr)}
	case op.Transfer: // XLA has no host among its devices, so every plain tensor is on all of them.
		return args
	case op.Shard:
		return []*operand{{outside: b.constrain(b.whole(args[0]), o.Attr)}}
	case op.ShardLike, op.Constrain:
		if layout := b.layouts[n.Results[0]]; args[0].varying == nil && layout != nil {
			return []*operand{{outside: b.constrain(b.whole(args[0]), layout)}}
		}
		return args[:1]
	}
	if dealt := b.permute(n, args); dealt != nil {
		return []*operand{dealt}
	}
	if slices.ContainsFunc(args, func(x *operand) bool { return x.varying != nil }) {
		return b.onEachDevice(n, args)
	}
	return operands(b.op(n, b.wholes(args)))
}

// op writes a node that only computes.
func (b *block) op(n *graph.Node, args []value) []value {
	types := graph.Types(n.Results)
	if !slices.ContainsFunc(types, func(t tensor.Type) bool { return t.Shape.Size() > 0 }) {
		return list.Map(types, func(t tensor.Type) value { return b.fill(t, 0) })
	}
	if o, ok := n.Op.(graph.Expandable); ok {
		if expansion := o.Expansion(typesOf(args)); expansion != nil {
			return b.formula(n, expansion, args)
		}
	}
	if result, ok := b.guarded(n, args); ok {
		return []value{result}
	}
	composite, ok := n.Op.(graph.Composite)
	if !ok {
		b.fail("%s cannot be written as StableHLO", n.Op.Name())
	}
	return b.formula(n, composite, args)
}

// formula writes a formula in place of a node. That of a custom op may hold loops and constraints.
func (b *block) formula(n *graph.Node, f graph.Composite, args []value) []value {
	g := simplify.Graph(b.ctx, graph.Decomposition(f, typesOf(args), n.Origin))
	if !b.local {
		for i, p := range g.Params {
			p.Attr = b.layouts[n.Args[i]].Reduced()
		}
		layouts, _ := spmd.Layouts(b.ctx, g)
		maps.Copy(b.layouts, layouts)
	}
	return b.wholes(b.graph(g, operands(args)))
}

// primitive writes an op that StableHLO has, and reports whether it is one.
func (b *block) primitive(o graph.Op, t tensor.Type, args []value) (result value, ok bool) {
	switch o := o.(type) {
	case op.Constant:
		return b.constant(o.Value), true
	case op.Iota:
		return b.iota(t, o.Axis), true
	case op.Convert:
		return b.convert(args[0], o.To), true
	case op.Select:
		return b.choose(b.spread(args[0], t.Shape), b.spread(args[1], t.Shape), b.spread(args[2], t.Shape)), true
	case op.Reshape:
		return b.reshape(args[0], o.Shape), true
	case op.Transpose:
		return b.transpose(args[0], o.Perm), true
	case op.Broadcast:
		return b.broadcast(args[0], o.Shape, o.Axes), true
	case op.Slice:
		return b.slice(args[0], o.Start, o.Step, o.Shape), true
	case op.Pad:
		return b.pad(args[0], o.Start, o.Step, o.Shape), true
	case op.Reverse:
		return b.reverse(args[0], o.Axes), true
	case op.Concat:
		return b.concat(t, o.Axis, args), true
	case graph.Mover:
		return b.move(t, o.Pieces(typesOf(args)), args), true
	case op.Reduce:
		return b.reduce(o, t, args[0]), true
	case op.CumSum:
		return b.cumSum(o, args[0]), true
	case op.Dot:
		return b.dot(o, t, args[0], args[1]), true
	case op.Conv:
		return b.conv(o, t, args[0], args[1]), true
	case op.ArgSort:
		return b.argSort(o, t, args[0]), true
	case op.Gather:
		return b.gather(o.Indexing, t, args[0], args[1]), true
	case op.ScatterAdd:
		return b.scatterAdd(o.Indexing, t, args[1], args[0]), true
	case op.ScatterSet:
		return b.scatterSet(o.Indexing, args[2], args[1], args[0]), true
	case op.ScatterReduce:
		return b.scatter(o.Indexing, b.spread(b.constant(op.Identity(o.Combiner, t.DType)), t.Shape), args[1], args[0], b.combiner(o.Combiner, t.DType)), true
	case op.Bitcast:
		return b.generic("bitcast_convert", []tensor.Type{t}, args, "")[0], true
	case op.ReducePrecision:
		return b.generic("reduce_precision", []tensor.Type{t}, args, fmt.Sprintf("exponent_bits = %d : i32, mantissa_bits = %d : i32", o.Exponent, o.Mantissa))[0], true
	case graph.Composite:
		return value{}, false
	}
	return b.scalar(o.Name(), t, args)
}
