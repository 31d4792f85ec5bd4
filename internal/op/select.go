package op

import (
	"fmt"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

func choices() []Def {
	triangle := func(keep Pointwise) func(c *call) *value {
		return func(c *call) *value {
			x := c.tensor("x")
			if x.Rank() < 2 {
				c.Fail("x needs at least 2 axes, got %v", x.Type)
			}
			matrix := x.Shape[x.Rank()-2:]
			offsets := sub(indicesAlong(c.Builder, matrix, 1), indicesAlong(c.Builder, matrix, 0))
			k := min(max(c.int("k", 0), -matrix[0]), matrix[1])
			return where(pointwise(keep, offsets, k), x, literal(c.Builder, 0, x.DType))
		}
	}
	return []Def{{
		Name:      "cast",
		Signature: "x, dtype",
		Doc:       "x in another dtype. Floats become integers by truncation, clamped to fit; integers wrap around.",
		Samples:   samples{{floats(5, 4), "f64"}, {floats(5, 4), "i8"}, {ints(-2, 3, 5, 4), "bool"}, {bools(5), "f32"}},
		build:     func(c *call) *value { return cast(unroundedCount(c.tensor("x")), c.dtype(0)) },
	}, {
		Name:      "where",
		Signature: "condition, x, y",
		Doc:       "x where the condition is true, and y elsewhere.",
		counts:    true,
		Samples: samples{
			{bools(5, 1), floats(5, 4), floats(4)},
			{bools(5, 4), floats(), -1},
			{bools(), ints(0, 9, 5), 3},
		},
		build: func(c *call) *value { return where(c.tensor("condition"), c.operand("x"), c.operand("y")) },
	}, {
		Name:      "clip",
		Signature: "x, low?, high?",
		Doc:       "x limited to the range from low to high.",
		counts:    true,
		Samples:   samples{{floats(5, 4), -0.5, 0.5}, {floats(5, 4), nil, floats(4)}},
		build: func(c *call) *value {
			x := c.tensor("x")
			if c.has("low") {
				x = pointwise("maximum", x, c.operand("low"))
			}
			if c.has("high") {
				x = pointwise("minimum", x, c.operand("high"))
			}
			return x
		},
	}, {
		Name:      "tril",
		Signature: "x, k?",
		build:     triangle("le"),
		Doc:       "x with zeros above the k-th diagonal of its last two axes.",
		Samples:   samples{{floats(5, 4)}, {floats(2, 3, 4), -1}},
	}, {
		Name:      "triu",
		Signature: "x, k?",
		build:     triangle("ge"),
		Doc:       "x with zeros below the k-th diagonal of its last two axes.",
		Samples:   samples{{floats(5, 4), 1}},
	}}
}

func where(condition *value, x, y any) *value {
	b, d := condition.Builder(), commonDType([]any{x, y})
	return apply(Select{}, aligned(cast(condition, tensor.Bool), literal(b, x, d), literal(b, y, d))...)
}

// Select takes its second argument where the first is true, and else its third. Any may be 0-d.
type Select struct{}

func (Select) Name() string                                { return "select" }
func (Select) Rule(args []tensor.Type) graph.Rule          { return elementwiseRule(0, args) }
func (Select) Cost(_, results []tensor.Type) hardware.Cost { return elementwiseCost(results) }

func (Select) Infer(args []tensor.Type) ([]tensor.Type, error) {
	if args[0].DType != tensor.Bool || args[1].DType != args[2].DType {
		return nil, fmt.Errorf("select is not defined on %v", args)
	}
	return elementwiseType(args[1].DType, args)
}

var selectInStableHLO = Counterpart{
	Name: "stablehlo.select", Operands: 3,
	Read: func(Statement) graph.Op { return Select{} },
}

func (Select) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return selectInStableHLO.Name, nil
}

func (Select) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	return batchElementwise(batch, n, args)
}

func (Select) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	out, size, condition := tensor.Data[byte](results[0]), results[0].DType().Size(), tensor.Data[bool](args[0])
	x, y := tensor.Data[byte](args[1]), tensor.Data[byte](args[2])
	for i := range len(out) / size {
		guard.Work(1)
		from := y
		if condition[min(i, len(condition)-1)] {
			from = x
		}
		copy(out[i*size:(i+1)*size], from[min(i*size, len(from)-size):])
	}
	return nil
}

func (Select) takesWideGradient() {}

func (Select) Gradient(n *graph.Node, dy []*value) []*value {
	return sumOverScalars(n, nil, where(n.Args[0], dy[0], 0), where(n.Args[0], 0, dy[0]))
}

// Simplify drops a choice between a value and itself, which is all that is left of one that only steered a gradient.
func (Select) Simplify(_ *graph.Builder, args []*value) []*value {
	condition, x, y := args[0], args[1], args[2]
	if x != y || condition.Rank() > x.Rank() {
		return nil
	}
	return []*value{x}
}
