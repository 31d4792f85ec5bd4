package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func cumulatives() []Def {
	cumulative := func(name, doc string, f func(x *value, axis int) *value) Def {
		return Def{
			Name: name, Signature: "x, axis?", Doc: doc + " along an axis, or along the flattened tensor.",
			Samples: samples{{floats(5, 4), 0}, {floats(2, 3, 5), -1}, {ints(-3, 4, 2, 3)}},
			one: func(c *call) *value {
				x, axis := c.axisOrFlat()
				return f(cast(x, wholeDType(x.DType)), axis)
			},
		}
	}
	return []Def{
		cumulative("cumsum", "The running sum", func(x *value, axis int) *value { return apply(CumSum{Axis: axis}, x) }),
		cumulative("cumprod", "The running product", cumprod),
	}
}

// axisOrFlat returns the arguments x and axis. Without an axis, x is flattened.
func (c *call) axisOrFlat() (*value, int) {
	x := c.tensor("x")
	if !c.has("axis") {
		x = reshape(x, tensor.Shape{x.Shape.Size()})
	}
	return x, c.axis(x, 0)
}

// cumprod doubles its reach at each step. Being only products, its gradient is right at zeros.
func cumprod(x *value, axis int) *value {
	product := x
	if x.DType.IsFloat() {
		product = widened(x)
	}
	for reach := 1; reach < x.Shape[axis]; reach *= 2 {
		product = mul(product, shifted(product, axis, reach, 1))
	}
	return cast(product, x.DType)
}

// shifted moves x toward the end of an axis, and fills the gap.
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
func (CumSum) Infer(args []tensor.Type) ([]tensor.Type, error) { return one(args[0]) }
func (o CumSum) Rule(args []tensor.Type) graph.Rule            { return lineRule(args[0], o.Axis, o.whole) }
func (CumSum) Cost(args, _ []tensor.Type) graph.Cost           { return streamingCost(args[0], 1) }

func (CumSum) Commutes(_ *graph.Node, _ []bool, c mesh.Combiner) bool { return c == mesh.Sum }

func (o CumSum) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{apply(CumSum{o.Axis, !o.Reverse, o.whole}, dy[0])}
}

// InBlocks sums each block on its own, and adds to it the totals of the blocks before.
func (o CumSum) InBlocks(parts int) graph.Composite {
	return formula(func(x *value) *value {
		wide, axes := x, []int{o.Axis + 1}
		if x.DType.IsFloat() {
			wide = widened(x)
		}
		blocks := cutIntoBlocks(wide, o.Axis, parts, 0)
		totals := apply(CumSum{o.Axis, o.Reverse, true}, reduce(mesh.Sum, blocks, axes))
		start, at := 0, 1
		if o.Reverse {
			start, at = 1, 0
		}
		before := padWith(slice(totals, o.Axis, start, parts-1, 1), list.With(make([]int, x.Rank()), o.Axis, at), totals.Shape, 0)
		sums := add(apply(CumSum{o.Axis + 1, o.Reverse, true}, blocks), spread(before, blocks, axes))
		return cast(slice(joinBlocks(sums, o.Axis), o.Axis, 0, x.Shape[o.Axis], 1), x.DType)
	})
}

// formula is a [graph.Composite] of one argument and one result.
type formula func(x *value) *value

func (f formula) Decompose(_ *graph.Builder, args []*value) []*value { return []*value{f(args[0])} }

// cutIntoBlocks makes two axes of one: the block, and the place in it. The blocks are those of the
// devices, so no data moves.
func cutIntoBlocks(x *value, axis, parts int, fill any) *value {
	length := (x.Shape[axis] + parts - 1) / parts
	x = padWith(x, make([]int, x.Rank()), list.With(x.Shape, axis, parts*length), fill)
	return reshape(x, slices.Concat(x.Shape[:axis], []int{parts, length}, x.Shape[axis+1:]))
}

// joinBlocks makes one axis of an axis and the next.
func joinBlocks(x *value, axis int) *value {
	return reshape(x, slices.Concat(x.Shape[:axis], []int{x.Shape[axis] * x.Shape[axis+1]}, x.Shape[axis+2:]))
}

func (o CumSum) Eval(results, args []*tensor.Tensor) error {
	if x := args[0]; x.DType().IsFloat() {
		results[0].SetFloats(runningSums(o, x.Shape(), x.Floats()))
	} else {
		results[0].SetInts(runningSums(o, x.Shape(), x.Ints()))
	}
	return nil
}

func runningSums[T int64 | float64](o CumSum, shape tensor.Shape, values []T) []T {
	length := shape[o.Axis]
	eachLine(shape, o.Axis, 1, func(start, step, _ int) {
		if o.Reverse {
			start, step = start+(length-1)*step, -step
		}
		for i := 1; i < length; i++ {
			values[start+i*step] += values[start+(i-1)*step]
		}
	})
	return values
}

// eachLine visits each line of a tensor along an axis, with its first position and its step. It
// also gives the line's first position in a result whose axis has resultSize elements.
func eachLine(shape tensor.Shape, axis, resultSize int, visit func(start, step, resultStart int)) {
	view := strided.RowMajor(shape)
	views := []strided.View{view, strided.RowMajor(list.With(shape, axis, resultSize))}
	strided.Each(list.With(shape, axis, 1), views, func(at []int) { visit(at[0], view.Strides[axis], at[1]) })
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
