package autodiff

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/batch"
)

// Jacobian adds the derivative of each of some results of g by each of some of its arguments, all given by number.
// That of y by x has the axes of y and then those of x.
//
// Forward mode gives a column for each element of the inputs, and reverse mode a row for each of the outputs. It takes
// the one with fewer, and batches them.
func Jacobian(b *graph.Builder, g *graph.Graph, args []*graph.Value, outputs, inputs []int) [][]*graph.Value {
	j := jacobian{pusher{b}, g.WithoutEffects(), args, outputs, inputs}
	blocks := make([][]*graph.Value, len(outputs))
	if elements(g.Results, outputs) < elements(g.Params, inputs) && !hasWhileLoop(g) {
		for i, output := range outputs {
			blocks[i] = j.rows(output)
		}
		return blocks
	}
	for _, input := range inputs {
		for i, block := range j.columns(input) {
			blocks[i] = append(blocks[i], block)
		}
	}
	return blocks
}

func elements(values []*graph.Value, numbers []int) (count int) {
	for _, v := range list.Pick(values, numbers) {
		count += v.Shape.Size()
	}
	return count
}

// hasWhileLoop reports whether g has a loop that reverse mode cannot go through.
func hasWhileLoop(g *graph.Graph) (found bool) {
	g.EachNode(func(n *graph.Node) {
		loop, isLoop := graph.LoopOf(n.Op)
		found = found || isLoop && !loop.Counted()
	})
	return found
}

type jacobian struct {
	pusher
	graph           *graph.Graph
	args            []*graph.Value
	outputs, inputs []int
}

// rows returns the derivative of one result by each input.
func (j jacobian) rows(output int) []*graph.Value {
	wanted := list.Scatter(slices.Repeat([]bool{true}, len(j.inputs)), j.inputs, len(j.args))
	results, backward := Pullback(j.Builder, j.graph, j.args, wanted)
	y, xs := results[output], list.Pick(j.args, j.inputs)
	blocks := j.onBasis(y, xs, func(dy *graph.Value) []*graph.Value {
		return list.Pick(backward(list.With(make([]*graph.Value, len(results)), output, dy)), j.inputs)
	})
	for i, x := range xs {
		blocks[i] = j.Apply(op.Reshape{Shape: slices.Concat(y.Shape, x.Shape)}, blocks[i])[0]
	}
	return blocks
}

// columns returns the derivative of each output by one argument.
func (j jacobian) columns(input int) []*graph.Value {
	x, ys := j.args[input], list.Pick(j.graph.Results, j.outputs)
	blocks := j.onBasis(x, ys, func(dx *graph.Value) []*graph.Value {
		_, dy := Pushforward(j.Builder, j.graph, j.args, list.With(make([]*graph.Value, len(j.args)), input, dx))
		return list.Pick(dy, j.outputs)
	})
	for i, y := range ys {
		columnsLast := j.Apply(op.Transpose{Perm: list.Moved(y.Rank()+1, 0, y.Rank())}, blocks[i])[0]
		block := j.Apply(op.Reshape{Shape: slices.Concat(y.Shape, x.Shape)}, columnsLast)[0]
		blocks[i] = op.Cast(block, x.DType) // As in reverse mode.
	}
	return blocks
}

// onBasis applies a linear map to each unit vector like from, and stacks what it gives, which is like to or nil.
func (j jacobian) onBasis(
	from *graph.Value, to []*graph.Value, apply func(*graph.Value) []*graph.Value,
) []*graph.Value {
	linear := j.Region([]*graph.Value{from}, func(unit []*graph.Value) []*graph.Value {
		images := apply(unit[0])
		for i, image := range images {
			if image == nil {
				images[i] = op.Zeros(j.Builder, to[i].Type)
			}
		}
		return images
	})
	basis := op.Basis(j.Builder, from.Type)
	if j.Manual != nil {
		basis = j.Manual.Vary(basis, from.Varying)
	}
	operands := slices.Insert(linear.Captured, 0, basis)
	return batch.Inline(j.Builder, linear.Graph, operands, graph.Batch{from.Shape.Size()})
}
