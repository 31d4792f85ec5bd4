package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func cast(x *value, d tensor.DType) *value {
	if x.DType == d {
		return x
	}
	return apply(Convert{To: d}, x)
}

// Convert changes the dtype of each element.
type Convert struct {
	To tensor.DType
	// ofTotal marks the rounding of a sum of gradients. It may come before an all-reduce of that sum, which
	// then sends the narrow dtype.
	ofTotal bool
	// brief marks a widening that one op alone needs. The mark keeps it from being merged with the same widening in
	// the gradient, which would keep the wide copy in memory until the backward pass.
	brief bool
}

func (Convert) Name() string                                { return "convert" }
func (Convert) Converts()                                   {}
func (Convert) Rule(args []tensor.Type) graph.Rule          { return elementwiseRule(0, args) }
func (Convert) Cost(_, results []tensor.Type) hardware.Cost { return elementwiseCost(results) }

func (o Convert) Infer(args []tensor.Type) ([]tensor.Type, error) { return elementwiseType(o.To, args) }

var convertInStableHLO = Counterpart{
	Name: "stablehlo.convert", Operands: 1,
	Read: func(s Statement) graph.Op { return Convert{To: s.Result().DType} },
}

func (Convert) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return convertInStableHLO.Name, nil
}

func (o Convert) Batched(graph.Batch) graph.Op { return o }

func (o Convert) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if args[0].DType().IsFloat() || o.To.IsFloat() {
		return mapChunks[float64](guard, results[0], args[0], nil)
	}
	return mapChunks[int64](guard, results[0], args[0], nil)
}

func (o Convert) Commutes(_ *graph.Node, _ []bool, c mesh.Combiner) bool {
	return o.ofTotal && c == mesh.Sum
}

func (Convert) takesWideGradient() {}

func (Convert) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{cast(dy[0], rangeSafeDType(n.Args[0].DType))}
}

// Cast returns x in a dtype.
func Cast(x *graph.Value, d tensor.DType) *graph.Value { return cast(x, d) }
