package cpu

import (
	"context"
	"slices"
	"sync"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerReference(c *compiler, n *graph.Node, args []*value) []*value {
	return c.reference(n, args, split.Reference)
}

// lowerGather needs no kernel of its own: the reference kernel copies whole runs.
func lowerGather(c *compiler, n *graph.Node, args []*value) []*value {
	return c.reference(n, args, 2*split.Memory)
}

func (c *compiler) reference(n *graph.Node, args []*value, costEach float64) []*value {
	args = list.Map(args, c.dense)
	results := list.Map(n.Results, func(v *graph.Value) *value { return c.result(v.DType, v.Shape, nil) })
	c.emit(referenceStep(n, results, args, costEach))
	return results
}

// referenceStep runs the reference kernel of a node on row-major values. Where the op's sharding
// rule allows, it does so in bands, which spreads the work over the threads.
func referenceStep(n *graph.Node, results, args []*value, costEach float64) step {
	operands := slices.Concat(args, results)
	b := bandsOf(n.Op, operands, len(args), costEach)
	return step{reads: slots(args...), writes: slots(results...), runUntil: func(ctx context.Context, env device.Env, f frame) error {
		tensors := list.Map(operands, func(v *value) *tensor.Tensor { return asTensor(f, v) })
		if b == nil {
			return eval.Node(ctx, env, n, tensors[len(args):], tensors[:len(args)])
		}
		return b.run(ctx, env, n, tensors)
	}}
}

// bands cuts some operands of a node, all its results among them, along their outermost axes.
type bands struct {
	axes   []int // for each operand, or -1 if every band needs all of it
	arity  int
	length int
	cost   float64
	most   int // more bands than this would spend most of their time on the shared operands
}

// bandsOf returns nil if the node cannot be cut, or is too small to be worth it.
func bandsOf(o graph.Op, operands []*value, arity int, costEach float64) *bands {
	types := list.Map(operands, func(v *value) tensor.Type { return v.Type })
	b, elements := &bands{arity: arity}, 0
	for _, t := range types {
		elements += t.Shape.Size()
	}
	b.cost = costEach * float64(elements)
	if costed, ok := o.(graph.Costed); ok {
		b.cost += split.Scalar * costed.Cost(types[:arity], types[arity:]).Flops
	}
	shardable, ok := o.(graph.Shardable)
	if !ok || split.Small(b.cost) || len(types) == arity || outermost(types[arity].Shape) < 0 {
		return nil
	}
	rule, axis := shardable.Rule(types[:arity]), outermost(types[arity].Shape)
	factor := rule.Results[0][axis]
	if factor == graph.Whole || rule.Factors[factor] != (graph.Factor{}) {
		return nil
	}
	b.length = types[arity].Shape[axis]
	shared := 0
	for i, factors := range slices.Concat(rule.Args, rule.Results) {
		switch axis = slices.Index(factors, factor); {
		case axis < 0 && i < arity:
			shared += types[i].Shape.Size()
		case axis < 0 || axis != outermost(types[i].Shape) || types[i].Shape[axis] != b.length || !occursOnce(factors, factor):
			return nil
		}
		b.axes = append(b.axes, axis)
	}
	b.most = int(b.cost / (costEach * float64(shared+1)))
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
	var failure firstError
	split.Ranges(env, b.length, b.count(env), func(lo, hi int) {
		tensors, boxes := slices.Clone(whole), make([]mesh.Box, len(whole))
		for i, x := range whole {
			boxes[i] = mesh.Box{Start: make([]int, len(x.Shape())), Shape: x.Shape()}
			if axis := b.axes[i]; axis >= 0 {
				boxes[i].Start[axis], boxes[i].Shape = lo, list.With(x.Shape(), axis, hi-lo)
				tensors[i] = x.View(tensor.Type{DType: x.DType(), Shape: boxes[i].Shape}, x.Type().Bytes()/b.length*lo)
			}
		}
		band := &graph.Node{Op: n.Op, Origin: n.Origin}
		if positional, ok := n.Op.(graph.Positional); ok {
			band.Op = positional.Local(boxes[:b.arity], boxes[b.arity:])
		}
		failure.note(lo, eval.Node(ctx, env, band, tensors[b.arity:], tensors[:b.arity]))
	})
	return failure.err
}

// firstError keeps the error with the lowest position, whichever thread is first to meet one.
type firstError struct {
	lock     sync.Mutex
	position int
	err      error
}

func (e *firstError) note(position int, err error) {
	e.lock.Lock()
	defer e.lock.Unlock()
	if err != nil && (e.err == nil || position < e.position) {
		e.position, e.err = position, err
	}
}
