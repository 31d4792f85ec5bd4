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
	// ofTotal lets a sum over devices stay pending, so that the devices exchange the narrow dtype.
	ofTotal bool
	// brief marks a widening for one op. It then differs from the widening of the same value in a gradient, with
	// which it would be merged, and so kept in memory until the backward pass.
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
