package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// bands cuts some operands of a node, all its results among them, along their outermost axes. The argsort of a
// [1000, 50] along axis 1 may run as eight argsorts of [125, 50].
type bands struct {
	axes   []int   // for each argument and then each result, or -1 if every band needs all of it
	arity  int     // how many of the operands are arguments
	length int     // of the axis that is cut
	cost   float64 // in the units of package split
	most   int     // more bands than this would spend most of their time on the shared operands
}

// bandsOf returns nil if the node cannot be cut, or is too small to be worth it.
func bandsOf(o graph.Op, args, results []tensor.Type, costEach float64) *bands {
	types := slices.Concat(args, results)
	b := &bands{arity: len(args)}
	for _, t := range types {
		b.cost += costEach * float64(t.Shape.Size())
	}
	if costed, ok := o.(graph.Costed); ok {
		b.cost += split.Scalar * costed.Cost(args, results).Flops
	}
	shardable, ok := o.(graph.Shardable)
	if !ok || split.Small(b.cost) || len(results) == 0 {
		return nil
	}
	cutAxis := outermost(results[0].Shape)
	if cutAxis < 0 {
		return nil
	}
	rule := shardable.Rule(args)
	factor := rule.Results[0][cutAxis]
	splitsFreely := factor != graph.Whole && rule.Factors[factor] == graph.Factor{Kind: graph.Free}
	if !splitsFreely {
		return nil
	}

	b.length = results[0].Shape[cutAxis]
	sharedElements := 0
	for i, factors := range slices.Concat(rule.Args, rule.Results) {
		axis, shape := slices.Index(factors, factor), types[i].Shape
		b.axes = append(b.axes, axis)
		if axis < 0 && i < b.arity {
			sharedElements += shape.Size()
			continue
		}
		bandsAreContiguous := axis >= 0 && axis == outermost(shape)
		if !bandsAreContiguous || shape[axis] != b.length || !occursOnce(factors, factor) {
			return nil
		}
	}
	b.most = int(b.cost / (costEach * float64(sharedElements+1)))
	return b
}

// outermost returns the first axis with several indices, or -1.
func outermost(shape tensor.Shape) int {
	return slices.IndexFunc(shape, func(size int) bool { return size > 1 })
}

func (b *bands) count(env device.Env) int {
	return min(split.Tasks(env, b.cost), max(b.most, env.Count()))
}

// run returns the error of the first band that has one.
func (b *bands) run(ctx context.Context, env device.Env, n *graph.Node, whole []*tensor.Tensor) error {
	var failure split.FirstError
	split.Ranges(env, b.length, b.count(env), func(lo, hi int) {
		tensors, boxes := slices.Clone(whole), make([]mesh.Box, len(whole))
		for i, x := range whole {
			boxes[i] = mesh.Box{Start: make([]int, len(x.Shape())), Shape: x.Shape()}
			if axis := b.axes[i]; axis >= 0 {
				boxes[i].Start[axis] = lo
				boxes[i].Shape = list.With(x.Shape(), axis, hi-lo)
				bytesPerIndex := x.Type().Bytes() / b.length
				tensors[i] = x.View(tensor.Type{DType: x.DType(), Shape: boxes[i].Shape}, lo*bytesPerIndex)
			}
		}
		band := &graph.Node{Op: n.Op, Origin: n.Origin}
		if positional, ok := n.Op.(graph.Positional); ok {
			band.Op = positional.Local(boxes[:b.arity], boxes[b.arity:])
		}
		failure.Note(lo, eval.Node(ctx, env, band, tensors[b.arity:], tensors[:b.arity]))
	})
	return failure.Err
}
