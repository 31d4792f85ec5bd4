package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// The shape rules, sharding rules and costs that several ops share.

// oneResult is what Infer returns for a single result.
func oneResult(t tensor.Type) ([]tensor.Type, error) { return []tensor.Type{t}, nil }

// withShape returns t with another shape.
func withShape(t tensor.Type, shape tensor.Shape) tensor.Type {
	return tensor.Type{DType: t.DType, Shape: shape}
}

// elementwiseType gives the one shape of the arguments that are not 0-d.
func elementwiseType(d tensor.DType, args []tensor.Type) ([]tensor.Type, error) {
	var shape tensor.Shape
	for _, arg := range args {
		if len(shape) == 0 {
			shape = arg.Shape
		} else if arg.Rank() > 0 && !slices.Equal(shape, arg.Shape) {
			return nil, fmt.Errorf("the shapes of %v differ", args)
		}
	}
	return oneResult(tensor.Type{DType: d, Shape: shape})
}

// elementwiseRule makes a free factor of each axis, of which there are at least rank.
func elementwiseRule(rank int, args []tensor.Type) graph.Rule {
	for _, arg := range args {
		rank = max(rank, arg.Rank())
	}
	var r graph.Rule
	axes := r.Add(rank, graph.Factor{Kind: graph.Free})
	r.Args = list.Map(args, func(arg tensor.Type) []int { return axes[:arg.Rank()] })
	r.Results = [][]int{axes}
	return r
}

func elementwiseCost(results []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Elementwise, Flops: float64(results[0].Shape.Size())}
}

// streamingCost is the cost of a pass over x with some arithmetic on each element.
func streamingCost(x tensor.Type, flopsEach float64) hardware.Cost {
	return hardware.Cost{Flops: flopsEach * float64(x.Shape.Size())}
}

// rowRule gives x a free factor for each axis but one, which takes an exchange to split.
func rowRule(x tensor.Type, axis int) (r graph.Rule, axes []int) {
	axes = r.Add(x.Rank(), graph.Factor{Kind: graph.Free})
	r.Factors[axis].Kind = graph.Exchanged
	return r, axes
}

// lineRule is the rule of an op on lines along one axis, which is whole or else takes an exchange.
func lineRule(x tensor.Type, axis int, whole bool) graph.Rule {
	r, axes := rowRule(x, axis)
	if whole {
		axes[axis] = graph.Whole
	}
	r.Args, r.Results = [][]int{axes}, [][]int{axes}
	return r
}

func wholeAxes(rank int) []int { return slices.Repeat([]int{graph.Whole}, rank) }

// formulaReductionRule is the rule of a composite that reduces some axes. Its formula runs where those are split.
func formulaReductionRule(args []tensor.Type, axes []int) graph.Rule {
	r := Reduce{Axes: axes}.Rule(args)
	for _, axis := range axes {
		r.Factors[axis] = graph.Factor{Kind: graph.Exchanged}
	}
	return r
}
