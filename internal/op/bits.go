package op

import (
	"fmt"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// Bitcast reads the bytes of its argument as another dtype. A narrower one adds a last axis, and a
// wider one takes it away.
type Bitcast struct{ To tensor.DType }

func (Bitcast) Name() string { return "bitcast" }
func (Bitcast) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Elementwise}
}
func (Bitcast) Gradient(*graph.Node, []*value) []*value { return nil }

func (o Bitcast) Infer(args []tensor.Type) ([]tensor.Type, error) {
	x := args[0]
	switch from, to := x.DType.Size(), o.To.Size(); {
	case (x.DType == tensor.Bool) != (o.To == tensor.Bool): // Most bytes are no valid bool.
	case from == to:
		return oneResult(tensor.Type{DType: o.To, Shape: x.Shape})
	case from > to:
		return oneResult(tensor.Type{DType: o.To, Shape: append(slices.Clip(x.Shape), from/to)})
	case x.Rank() > 0 && x.Shape[x.Rank()-1] == to/from:
		return oneResult(tensor.Type{DType: o.To, Shape: x.Shape[:x.Rank()-1]})
	}
	return nil, fmt.Errorf("the bytes of %v cannot be read as %v", x, o.To)
}

var bitcastInStableHLO = Counterpart{
	Name: "stablehlo.bitcast_convert", Operands: 1,
	Read: func(s Statement) graph.Op { return Bitcast{s.Result().DType} },
}

func (Bitcast) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return bitcastInStableHLO.Name, nil
}

func (o Bitcast) Batched(graph.Batch) graph.Op { return o }

func (Bitcast) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return Reshape{}.Eval(guard, results, args)
}

func (o Bitcast) Rule(args []tensor.Type) graph.Rule {
	results, _ := o.Infer(args) // The node was built from the same types.
	r := graph.WholeRule(args, results)
	shared := r.Add(min(args[0].Rank(), results[0].Rank()), graph.Factor{Kind: graph.Free})
	copy(r.Args[0], shared)
	copy(r.Results[0], shared)
	return r
}

// ReducePrecision rounds floats to a format with so many bits, which has no subnormal numbers unless
// its exponent is as wide as theirs. Exponent is at least 1.
type ReducePrecision struct{ Exponent, Mantissa int }

func (ReducePrecision) Name() string                                    { return "reduce_precision" }
func (ReducePrecision) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (ReducePrecision) Rule(args []tensor.Type) graph.Rule              { return elementwiseRule(0, args) }
func (ReducePrecision) Cost(_, results []tensor.Type) hardware.Cost     { return elementwiseCost(results) }

var reducePrecisionInStableHLO = Counterpart{
	Name: "stablehlo.reduce_precision", Operands: 1, Takes: tensor.DType.IsFloat,
	Read: func(s Statement) graph.Op {
		return ReducePrecision{s.Int("exponent_bits", 1, math.MaxInt32), s.Int("mantissa_bits", 0, math.MaxInt32)}
	},
}

func (o ReducePrecision) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return reducePrecisionInStableHLO.Name, []graph.Attribute{
		{Name: "exponent_bits", Value: int32(o.Exponent)},
		{Name: "mantissa_bits", Value: int32(o.Mantissa)},
	}
}

func (o ReducePrecision) Batched(graph.Batch) graph.Op { return o }

func (o ReducePrecision) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{apply(o, dy[0])}
}

// narrows returns how many bits of the mantissa of a dtype are lost, and whether its range shrinks.
func (o ReducePrecision) narrows(d tensor.DType) (lost int, shrinks bool) {
	return max(d.Precision()-1-o.Mantissa, 0), o.Exponent < 8*d.Size()-d.Precision()
}

func (o ReducePrecision) Simplify(_ *graph.Builder, args []*value) []*value {
	if lost, shrinks := o.narrows(args[0].DType); lost > 0 || shrinks {
		return nil
	}
	return args
}

func (o ReducePrecision) Decompose(_ *graph.Builder, args []*value) []*value {
	x, y := args[0], args[0]
	lost, shrinks := o.narrows(x.DType)
	if lost > 0 { // Adding just under a half, and the last bit that stays, rounds ties to even.
		word := apply(Bitcast{x.DType.Unsigned()}, x)
		odd := pointwise("bitwise_and", pointwise("right_shift", word, lost), 1)
		kept := pointwise("right_shift", add(add(word, math.Ldexp(1, lost-1)-1), odd), lost)
		y = apply(Bitcast{x.DType}, pointwise("left_shift", kept, lost))
	}
	if shrinks {
		bias, size := 1<<(o.Exponent-1)-1, pointwise("abs", y)
		y = where(pointwise("ge", size, math.Ldexp(1, bias+1)), mul(y, math.Inf(1)),
			where(pointwise("lt", size, math.Ldexp(1, 1-bias)), mul(y, 0), y))
	}
	return []*value{where(pointwise("isnan", x), x, y)}
}
