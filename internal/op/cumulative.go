package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func cumulatives() []Def {
	cumulative := func(name, doc string, by mesh.Combiner, f func(x *value, axis int) *value) Def {
		return Def{
			Name:      name,
			Signature: "x, axis?",
			Doc:       doc + " along an axis, or along the flattened tensor.",
			Samples:   samples{{floats(5, 4), 0}, {floats(2, 3, 5), -1}, {ints(-3, 4, 2, 3)}},
			build: func(c *call) *value {
				x, axis := c.axisOrFlat()
				if x.DType.IsFloat() {
					return f(x, axis)
				}
				return integerTotal(by, x, x.Shape[axis], func(x *value) *value { return f(x, axis) })
			},
		}
	}
	return []Def{
		cumulative("cumsum", "The running sum", mesh.Sum, cumsum),
		cumulative("cumprod", "The running product", mesh.Prod, cumprod),
	}
}

func cumsum(x *value, axis int) *value  { return apply(CumSum{Axis: axis}, x) }
func cumprod(x *value, axis int) *value { return apply(CumProd{Axis: axis}, x) }

// shifted moves x toward the end of an axis, and fills the gap: {1, 2, 3} by 1 with 0 is {0, 1, 2}.
func shifted(x *value, axis, by int, fill any) *value {
	size := x.Shape[axis]
	by = min(by, size)
	before := list.With(make([]int, x.Rank()), axis, by)
	return padWith(slice(x, axis, 0, size-by, 1), before, x.Shape, fill)
}

// CumSum is the running sum along an axis, from its end if Reverse.
type CumSum struct {
	Axis    int
	Reverse bool
	// whole keeps the axis from being split.
	whole bool
}

func (CumSum) Name() string                                    { return "cumsum" }
func (CumSum) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (o CumSum) Rule(args []tensor.Type) graph.Rule            { return lineRule(args[0], o.Axis, o.whole) }
func (CumSum) Cost(args, _ []tensor.Type) hardware.Cost        { return streamingCost(args[0], 1) }

func (o CumSum) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (CumSum) Commutes(_ *graph.Node, _ []bool, c mesh.Combiner) bool { return c == mesh.Sum }

func (o CumSum) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{apply(CumSum{o.Axis, !o.Reverse, o.whole}, dy[0])}
}

func (o CumSum) InBlocks(parts int) graph.Composite {
	unsplit := func(axis int) graph.Op { return CumSum{Axis: axis, Reverse: o.Reverse, whole: true} }
	return runningInBlocks(mesh.Sum, o.Axis, parts, o.Reverse, unsplit)
}

func (o CumSum) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalRunning(guard, mesh.Sum, o.Axis, o.Reverse, results[0], args[0])
}

// CumProd is the running product along an axis, which whole keeps from being split.
type CumProd struct {
	Axis  int
	whole bool
}

func (CumProd) Name() string                                    { return "cumprod" }
func (CumProd) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (o CumProd) Rule(args []tensor.Type) graph.Rule            { return lineRule(args[0], o.Axis, o.whole) }
func (CumProd) Cost(args, _ []tensor.Type) hardware.Cost        { return streamingCost(args[0], 1) }

func (o CumProd) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (o CumProd) InBlocks(parts int) graph.Composite {
	unsplit := func(axis int) graph.Op { return CumProd{Axis: axis, whole: true} }
	return runningInBlocks(mesh.Prod, o.Axis, parts, false, unsplit)
}

func (o CumProd) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalRunning(guard, mesh.Prod, o.Axis, false, results[0], args[0])
}

func (o CumProd) Expansion([]tensor.Type) graph.Composite { return formula(o.byDoubling) }

// byDoubling multiplies each element by the one 1, then 2, then 4 places before it: the Hillis-Steele scan.
func (o CumProd) byDoubling(x *value) *value {
	products := x
	if x.DType.IsFloat() {
		products = widened(x)
	}
	for reach := 1; reach < x.Shape[o.Axis]; reach *= 2 {
		products = mul(products, shifted(products, o.Axis, reach, 1))
	}
	return cast(products, x.DType)
}

// Gradient is the product before each element, times later[i] = dy[i] + x[i+1]·later[i+1]. That is
// solved by doubling its reach at each step. Nothing divides, so zeros are no special case.
func (o CumProd) Gradient(n *graph.Node, dy []*value) []*value {
	x, axes := widened(n.Args[0]), []int{o.Axis}
	later, factor := reverse(widened(dy[0]), axes), shifted(reverse(x, axes), o.Axis, 1, 0)
	for reach := 1; reach < x.Shape[o.Axis]; reach *= 2 {
		later = add(later, mul(factor, shifted(later, o.Axis, reach, 0)))
		factor = mul(factor, shifted(factor, o.Axis, reach, 0))
	}
	earlier := shifted(cumprod(x, o.Axis), o.Axis, 1, 1)
	return []*value{cast(mul(earlier, reverse(later, axes)), dy[0].DType)}
}

// runningInBlocks runs along each block on its own, and combines that with the totals of the blocks before.
// The running sum of {1, 2 | 3, 4} is {1, 3 | 3, 7} plus {0 | 3}.
func runningInBlocks(by mesh.Combiner, axis, parts int, fromEnd bool, running func(axis int) graph.Op) formula {
	return func(x *value) *value {
		wide, axes, identity := x, []int{axis + 1}, identityNumber(by, tensor.F32)
		if x.DType.IsFloat() {
			wide = widened(x)
		}
		blocks := cutIntoBlocks(wide, axis, parts, identity)
		totals := apply(running(axis), reduce(by, blocks, axes))
		start, at := 0, 1
		if fromEnd {
			start, at = 1, 0
		}
		offsets := list.With(make([]int, x.Rank()), axis, at)
		before := padWith(slice(totals, axis, start, parts-1, 1), offsets, totals.Shape, identity)
		all := pointwise(Combining(by), apply(running(axis+1), blocks), broadcastBack(before, blocks, axes))
		return cast(slice(joinBlocks(all, axis), axis, 0, x.Shape[axis], 1), x.DType)
	}
}
