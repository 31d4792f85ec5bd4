package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// reducer is what builds a reduction, once its axes are known.
type reducer func(c *call, x *value, axes []int) *value

func reductions() []Def {
	reduction := func(name, doc, keys string, x Sample, f reducer) Def {
		return Def{
			Name:      name,
			Signature: "x, axis?, {" + keys + "}",
			Doc:       doc + " over an axis, a list of axes, or all.",
			Samples:   samples{{x}, {x, 0}, {x, -1}, {x, []int{0, 2}, options{"keepdims": true}}},
			build: func(c *call) *value {
				x := c.tensor("x")
				axes := c.axesOrAll(x)
				return c.keepDims(f(c, x, axes), axes)
			},
		}
	}
	total := func(by mesh.Combiner) reducer {
		return func(_ *call, x *value, axes []int) *value {
			if x.DType.IsFloat() { // Widened first, so that the totals of devices' blocks are not rounded.
				return cast(reduce(by, widened(x), axes), x.DType)
			}
			return integerTotal(by, x, elementsAlong(x, axes), func(x *value) *value { return reduce(by, x, axes) })
		}
	}
	extremum := func(by mesh.Combiner) reducer {
		return func(c *call, x *value, axes []int) *value {
			c.needElements(x, axes)
			return reduce(by, x, axes)
		}
	}
	logical := func(by mesh.Combiner) reducer {
		return func(_ *call, x *value, axes []int) *value { return reduce(by, cast(x, tensor.Bool), axes) }
	}
	// statistic computes in a wide dtype, and returns the floating dtype of x.
	statistic := func(widen func(*value) *value, f reducer) reducer {
		return func(c *call, x *value, axes []int) *value { return cast(f(c, widen(x), axes), floatDType(x.DType)) }
	}
	plain := func(f func(x *value, axes []int) *value) reducer {
		return func(_ *call, x *value, axes []int) *value { return f(x, axes) }
	}
	x := floats(3, 4, 5)
	return []Def{
		reduction("sum", "The sum", "keepdims", x, total(mesh.Sum)),
		reduction("prod", "The product", "keepdims", floats(3, 2, 4), total(mesh.Prod)),
		reduction("max", "The largest element", "keepdims", x, extremum(mesh.Max)),
		reduction("min", "The smallest element", "keepdims", x, extremum(mesh.Min)),
		reduction("any", "Whether any element is true", "keepdims", bools(2, 3, 2), logical(mesh.Max)),
		reduction("all", "Whether every element is true", "keepdims", bools(2, 3, 2), logical(mesh.Min)),
		reduction("mean", "The mean", "keepdims", x, statistic(widened, plain(mean))),
		reduction("var", "The variance, with ddof taken off the count,", "keepdims, ddof", x,
			statistic(exactFloat, variance)),
		reduction("std", "The square root of var", "keepdims, ddof", x, statistic(exactFloat, standardDeviation)),
		reduction("logsumexp", "log(sum(exp(x))), without overflow,", "keepdims", x,
			statistic(widened, plain(logSumExp))),
	}
}

func (c *call) keepDims(x *value, axes []int) *value {
	if c.flag("keepdims") {
		return unsqueeze(x, axes)
	}
	return x
}

func (c *call) needElements(x *value, axes []int) {
	if elementsAlong(x, axes) == 0 && !c.OnBlocks {
		c.Fail("%v has no elements to choose from along axes %v", x.Type, axes)
	}
}

func reduce(by mesh.Combiner, x *value, axes []int) *value {
	if len(axes) == 0 {
		return x
	}
	return apply(Reduce{by, axes}, x)
}

// Reduce combines the elements along some axes, given in ascending order. Narrow floats accumulate
// in at least F32.
type Reduce struct {
	Combiner mesh.Combiner
	Axes     []int
}

func (o Reduce) Name() string   { return "reduce_" + o.Combiner.String() }
func (o Reduce) String() string { return "axes=" + tensor.Shape(o.Axes).String() }

func (o Reduce) kept(rank int) []int { return list.Without(list.Range(0, rank), o.Axes) }

func (o Reduce) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return oneResult(withShape(args[0], list.Pick(args[0].Shape, o.kept(args[0].Rank()))))
}

func (o Reduce) Batched(batch graph.Batch) graph.Op {
	o.Axes = batch.Axes(o.Axes)
	return o
}

func (o Reduce) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if d := args[0].DType(); d.IsFloat() {
		evalReduce(guard, o, floatArithmetic(o.Combiner, d), results[0], args[0])
	} else {
		evalReduce(guard, o, intArithmetic(o.Combiner, d), results[0], args[0])
	}
	return nil
}

func evalReduce[T tensor.Wide](guard *limit.Guard, o Reduce, a arithmetic[T], out, x *tensor.Tensor) {
	shape := x.Shape()
	terms, totals := newReader[T](guard, x), limit.Make[T](guard, out.Shape().Size())
	fillAll(guard, totals, a.identity)
	into := strided.RowMajor(out.Shape()).Spread(o.kept(len(shape)), len(shape))
	strided.Each(shape, []strided.View{into, strided.RowMajor(shape)}, func(at []int) {
		totals[at[0]] = a.combine(totals[at[0]], terms.at(at[1]))
	})
	storeAll(guard, out, 0, totals)
}

func (Reduce) takesWideGradient() {}

func (o Reduce) Gradient(n *graph.Node, dy []*value) []*value {
	x := n.Args[0]
	switch o.Combiner {
	case mesh.Sum:
		return []*value{broadcastBack(dy[0], x, o.Axes)}
	case mesh.Prod:
		return []*value{mul(broadcastBack(dy[0], x, o.Axes), productOfOthers(widened(x), o.Axes))}
	default: // Ties share the gradient.
		chosen := pointwise("eq", x, broadcastBack(n.Results[0], x, o.Axes))
		ties := reduce(mesh.Sum, cast(chosen, x.DType.Accumulator()), o.Axes)
		return []*value{where(chosen, broadcastBack(cast(div(dy[0], ties), rangeSafeDType(x.DType)), x, o.Axes), 0)}
	}
}

// productOfOthers gives each element the product of all the others along some axes. It does not
// divide, so zeros are no special case: {2, 0, 3} gives {0, 6, 0}.
func productOfOthers(x *value, axes []int) *value {
	axis := axes[len(axes)-1]
	before := func(x *value) *value { return cumprod(shifted(x, axis, 1, 1), axis) }
	others := mul(before(x), reverse(before(reverse(x, []int{axis})), []int{axis}))
	if len(axes) == 1 {
		return others
	}
	otherLines := productOfOthers(reduce(mesh.Prod, x, []int{axis}), axes[:len(axes)-1])
	return mul(others, broadcastBack(otherLines, x, []int{axis}))
}

func (o Reduce) Rule(args []tensor.Type) graph.Rule {
	r := elementwiseRule(0, args)
	for _, axis := range o.Axes {
		r.Factors[axis] = graph.Factor{Kind: graph.Reduced, Combiner: o.Combiner}
	}
	r.Results[0] = o.kept(args[0].Rank())
	return r
}

func (o Reduce) Commutes(_ *graph.Node, _ []bool, c mesh.Combiner) bool { return c == o.Combiner }

func (Reduce) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 1) }
