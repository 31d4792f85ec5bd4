// Package batch runs a graph for many sets of arguments at once, by giving its values leading axes.
// It knows the ops that reading StableHLO makes.
package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

type value = graph.Value

// batcher adds nodes whose values have either no leading axes or rank of them. A leading axis of
// size 1 stands for any size.
type batcher struct {
	*graph.Builder
	rank int
}

// Inline adds g to a builder. Each argument may have the leading axes, and every result does.
func Inline(b *graph.Builder, g *graph.Graph, args []*graph.Value, leading tensor.Shape) []*graph.Value {
	t := batcher{Builder: b, rank: len(leading)}
	results := graph.Walk(g, args, t.node)
	for i, v := range results {
		results[i] = t.expand(v, leading, g.Results[i].Shape)
	}
	return results
}

func (t batcher) apply(o graph.Op, args ...*value) *value { return t.Apply(o, args...)[0] }

func (t batcher) reshape(x *value, shape ...[]int) *value {
	if all := slices.Concat(shape...); !slices.Equal(x.Shape, all) {
		return t.apply(op.Reshape{Shape: all}, x)
	}
	return x
}

func (t batcher) transpose(x *value, perm ...[]int) *value {
	if all := slices.Concat(perm...); !slices.IsSorted(all) {
		return t.apply(op.Transpose{Perm: all}, x)
	}
	return x
}

// expand gives all the leading axes to a value whose own shape is given.
func (t batcher) expand(x *value, leading, own tensor.Shape) *value {
	shape := slices.Concat(leading, own)
	if slices.Equal(x.Shape, shape) {
		return x
	}
	missing := len(shape) - x.Rank()
	kept := list.Filter(list.Range(missing, len(shape)), func(axis int) bool { return x.Shape[axis-missing] == shape[axis] })
	return t.apply(op.Broadcast{Shape: shape, Axes: kept}, t.reshape(x, list.Pick(shape, kept)))
}

// leading returns the leading axes that the arguments of a node have between them, or nil.
func (t batcher) leading(n *graph.Node, args []*value) (shape tensor.Shape) {
	for i, x := range args {
		if x.Rank() == n.Args[i].Rank() {
			continue
		}
		if shape == nil {
			shape = slices.Clone(x.Shape[:t.rank])
		}
		for axis, size := range x.Shape[:t.rank] {
			if size != 1 {
				shape[axis] = size
			}
		}
	}
	return shape
}

func (t batcher) node(n *graph.Node, args []*value) []*value {
	leading := t.leading(n, args)
	if _, barrier := n.Op.(op.Barrier); barrier || leading == nil {
		return t.Apply(n.Op, args...)
	}
	switch o := n.Op.(type) {
	case op.Pointwise, op.Select:
		for i, x := range args {
			if x.Rank() == 0 {
				continue
			}
			if x = t.expand(x, leading, n.Args[i].Shape); n.Args[i].Rank() < n.Results[0].Rank() {
				x = t.apply(op.Broadcast{Shape: slices.Concat(leading, n.Results[0].Shape), Axes: list.Range(0, t.rank)}, x)
			}
			args[i] = x
		}
		return t.Apply(o, args...)
	case op.Conv:
		return []*value{t.convolve(o, n, args, leading)}
	}
	for i, x := range args {
		args[i] = t.expand(x, leading, n.Args[i].Shape)
	}
	return t.Apply(t.shifted(n.Op, leading), args...)
}

// shifted returns the op for arguments that all have the leading axes.
func (t batcher) shifted(plain graph.Op, leading tensor.Shape) graph.Op {
	first := list.Range(0, t.rank)
	zeros, ones := make([]int, t.rank), slices.Repeat([]int{1}, t.rank)
	after := func(axes []int) []int { return list.Map(axes, func(axis int) int { return axis + t.rank }) }
	all := func(axes []int) []int { return slices.Concat(first, after(axes)) }
	indexing := func(x op.Indexing) op.Indexing {
		return op.Indexing{Axis: x.Axis + t.rank, TableAxes: list.With(all(x.TableAxes), x.Axis+t.rank, -1), IndexAxes: all(x.IndexAxes)}
	}
	switch o := plain.(type) {
	case op.Convert, op.Bitcast, op.ReducePrecision:
		return o
	case op.Reshape:
		return op.Reshape{Shape: slices.Concat(leading, o.Shape)}
	case op.Transpose:
		return op.Transpose{Perm: all(o.Perm)}
	case op.Broadcast:
		return op.Broadcast{Shape: slices.Concat(leading, o.Shape), Axes: all(o.Axes)}
	case op.Slice:
		return op.Slice{Start: slices.Concat(zeros, o.Start), Step: slices.Concat(ones, o.Step), Shape: slices.Concat(leading, o.Shape)}
	case op.Pad:
		return op.Pad(t.shifted(op.Slice(o), leading).(op.Slice))
	case op.Reverse:
		return op.Reverse{Axes: after(o.Axes)}
	case op.Concat:
		return op.Concat{Axis: o.Axis + t.rank}
	case op.Reduce:
		return op.Reduce{Combiner: o.Combiner, Axes: after(o.Axes)}
	case op.ArgExtreme:
		return op.ArgExtreme{Combiner: o.Combiner, Axis: o.Axis + t.rank}
	case op.ArgSort:
		o.Axis += t.rank
		return o
	case op.CumSum:
		o.Axis += t.rank
		return o
	case op.Dot:
		return op.Dot{Batch: [2][]int{all(o.Batch[0]), all(o.Batch[1])}, Contract: [2][]int{after(o.Contract[0]), after(o.Contract[1])}, DType: o.DType}
	case op.Gather:
		return op.Gather{Indexing: indexing(o.Indexing)}
	case op.ScatterSet:
		return op.ScatterSet{Indexing: indexing(o.Indexing)}
	case op.ScatterAdd:
		return op.ScatterAdd{Indexing: indexing(o.Indexing), Shape: slices.Concat(leading, o.Shape)}
	case op.ScatterReduce:
		return op.ScatterReduce{Indexing: indexing(o.Indexing), Shape: slices.Concat(leading, o.Shape), Combiner: o.Combiner}
	}
	if _, ok := plain.(graph.Batched); !ok {
		t.Fail("%s is not supported in a region that is applied to each element or each block", plain.Name())
	}
	return plain
}

// convolve takes the leading axes as more images or, if the kernel has them too, as more groups.
func (t batcher) convolve(o op.Conv, n *graph.Node, args []*value, leading tensor.Shape) *value {
	images, kernel, result := n.Args[0].Shape, n.Args[1].Shape, n.Results[0].Shape
	x, count := t.expand(args[0], leading, images), leading.Size()
	if args[1].Rank() == len(kernel) {
		return t.reshape(t.apply(o, t.reshape(x, list.With(images, 0, count*images[0])), args[1]), leading, result)
	}
	swap := append([]int{1, 0}, list.Range(2, len(images)+1)...)
	x = t.reshape(t.transpose(t.reshape(x, []int{count}, images), swap), list.With(images, 1, count*images[1]))
	o.Groups *= count
	y := t.apply(o, x, t.reshape(t.expand(args[1], leading, kernel), list.With(kernel, 0, count*kernel[0])))
	return t.reshape(t.transpose(t.reshape(y, []int{result[0], count}, result[1:]), swap), leading, result)
}
