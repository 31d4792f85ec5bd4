package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func orderings() []Def {
	extreme := func(name, which string, by mesh.Combiner) Def {
		return Def{
			Name:      name,
			Signature: "x, axis?, {keepdims}",
			Doc: "The index of the first " +
				which +
				" element, or of the first NaN, along an axis or in the flattened tensor.",
			Samples: samples{{floats(5, 4), 0}, {ints(0, 3, 3, 7), -1, options{"keepdims": true}}, {floats(3, 4)}},
			build: func(c *call) *value {
				x, axis := c.axisOrFlat()
				c.needElements(x, []int{axis})
				index := apply(ArgExtreme{by, axis}, x)
				if !c.has("axis") {
					return c.keepDims(index, allAxes(c.tensor("x")))
				}
				return c.keepDims(index, []int{axis})
			},
		}
	}
	order := func(c *call) (x, indices *value, axis int) {
		x = c.tensor("x")
		axis = c.axis(x, -1)
		return x, apply(ArgSort{Axis: axis, Count: x.Shape[axis], Descending: c.flag("descending")}, x), axis
	}
	sorts := samples{{floats(5, 4), 0}, {ints(0, 3, 3, 7), -1, options{"descending": true}}}
	return []Def{extreme("argmax", "largest", mesh.Max), extreme("argmin", "smallest", mesh.Min), {
		Name:      "argsort",
		Signature: "x, axis?, {descending}",
		Samples:   sorts,
		Doc: "The indices that sort x along an axis, by default the last. " +
			"The sort is stable, and NaN is largest.",
		build: func(c *call) *value {
			_, indices, _ := order(c)
			return indices
		},
	}, {
		Name:      "sort",
		Signature: "x, axis?, {descending}",
		Samples:   sorts,
		Doc:       "x sorted along an axis, by default the last.",
		build:     func(c *call) *value { return takeAlong(order(c)) },
	}, {
		Name:      "topk",
		Signature: "x, k",
		Results:   "values indices",
		Samples:   samples{{floats(3, 7), 3}, {ints(0, 3, 6), 4}},
		Doc:       "The k largest elements of the last axis, largest first, and their indices.",
		buildAll: func(c *call) []*value {
			x, k := c.tensor("x"), c.atLeast(0, "k", 0)
			axis := c.resolveAxis(-1, x.Rank(), x)
			if k > x.Shape[axis] {
				c.Fail("k is %d, but the last axis of %v is shorter", k, x.Type)
			}
			indices := apply(ArgSort{Axis: axis, Count: k, Descending: true, top: true}, x)
			return []*value{takeAlong(x, indices, axis), indices}
		},
	}}
}

// ArgSort gives the first Count indices that sort each line along Axis. It is stable.
type ArgSort struct {
	Axis, Count int
	Descending  bool
	// top marks a top-k, whose axis may be split.
	top bool
}

func (ArgSort) Name() string { return "argsort" }

func (o ArgSort) Rule(args []tensor.Type) graph.Rule {
	r := lineRule(args[0], o.Axis, !o.top)
	r.Results[0] = list.With(r.Results[0], o.Axis, graph.Whole)
	return r
}

// InBlocks takes the top of each block, and then the top of those. Padding comes last among equals.
func (o ArgSort) InBlocks(parts int) graph.Composite {
	return formula(func(x *value) *value {
		b, withinBlock := x.Builder(), o.Axis+1
		least := b.Apply(Constant{Identity(mesh.Max, x.DType)})[0]
		blocks := cutIntoBlocks(x, o.Axis, parts, least)
		length := blocks.Shape[withinBlock]

		local := apply(ArgSort{Axis: withinBlock, Count: min(o.Count, length), Descending: true}, blocks)
		blockStarts := mul(cast(indicesAlong(b, local.Shape, o.Axis), indexDType(x.Shape[o.Axis])), length)
		candidates := joinBlocks(takeAlong(blocks, local, withinBlock), o.Axis)

		best := apply(ArgSort{Axis: o.Axis, Count: o.Count, Descending: true}, candidates)
		return takeAlong(joinBlocks(add(local, blockStarts), o.Axis), best, o.Axis)
	})
}

// ByBlockMaxima is a top-k of the last axis of x that sorts less. It cuts each line into blocks. The k largest
// elements lie in the k blocks with the largest maxima, or in the few elements after the last block.
func (o ArgSort) ByBlockMaxima(x *graph.Value) *graph.Value {
	b, axis, size := x.Builder(), o.Axis, x.Shape[o.Axis]
	const grain = 16                                                      // elements that fill any vector
	length := grain * max(1, int(math.Sqrt(float64(size/o.Count)))/grain) // That makes both sorts about as long.
	count, d := size/length, indexDType(size)
	blocks := reshape(slice(x, axis, 0, count*length, 1), append(slices.Clone(x.Shape[:axis]), count, length))
	best := apply(o, reduce(mesh.Max, blocks, []int{axis + 1}))
	best = takeAlong(best, apply(ArgSort{Axis: axis, Count: o.Count}, best), axis) // In order, for the first of equals.

	inBlocks := append(slices.Clone(best.Shape), length)
	starts := broadcast(mul(cast(best, d), length), inBlocks, allAxes(best))
	candidates := joinBlocks(add(starts, cast(indicesAlong(b, inBlocks, axis+1), d)), axis)
	if rest := size - count*length; rest > 0 {
		last := cast(indicesAlong(b, list.With(x.Shape, axis, rest), axis), d)
		candidates = concat([]*value{candidates, add(last, count*length)}, axis)
	}
	return takeAlong(candidates, apply(o, takeAlong(x, candidates, axis)), axis)
}

func (o ArgSort) Infer(args []tensor.Type) ([]tensor.Type, error) {
	shape := args[0].Shape
	return oneResult(tensor.Type{DType: indexDType(shape[o.Axis]), Shape: list.With(shape, o.Axis, o.Count)})
}

func (o ArgSort) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (o ArgSort) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if x := args[0]; hasShortKeys(x.DType()) && results[0].DType() == tensor.I32 {
		sortLines[uint32](guard, o, results[0], x)
	} else {
		sortLines[uint64](guard, o, results[0], x)
	}
	return nil
}

func (o ArgSort) Cost(args, _ []tensor.Type) hardware.Cost {
	return streamingCost(args[0], math.Log2(float64(args[0].Shape[o.Axis]+1)))
}

// ArgExtreme gives the index along Axis of the first NaN, or else of the first Max or Min.
type ArgExtreme struct {
	Combiner mesh.Combiner
	Axis     int
}

func (o ArgExtreme) Name() string { return "arg" + o.Combiner.String() }

func (ArgExtreme) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 1) }

func (o ArgExtreme) Infer(args []tensor.Type) ([]tensor.Type, error) {
	shape := args[0].Shape
	kept := slices.Concat(shape[:o.Axis], shape[o.Axis+1:])
	return oneResult(tensor.Type{DType: indexDType(shape[o.Axis]), Shape: kept})
}

func (o ArgExtreme) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (o ArgExtreme) Rule(args []tensor.Type) graph.Rule {
	return formulaReductionRule(args, []int{o.Axis})
}

// Eval needs no memory. The formula takes an index for each place along the axis.
func (o ArgExtreme) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	shape := args[0].Shape()
	keys := newSortKeys(args[0], shape[o.Axis], o.Combiner == mesh.Max)
	keys.nan = 0 // The least key wins, and NaN must in either direction.
	eachLine(shape, o.Axis, 1, func(first, step, into int) {
		least, index := uint64(math.MaxUint64), 0
		for start, length := range guard.Chunks(shape[o.Axis]) {
			for i, key := range keys.read(first+start*step, step, length) {
				if key < least {
					least, index = key, start+i
				}
			}
		}
		tensor.Store(results[0], into, 1, []int64{int64(index)})
	})
	return nil
}

// InBlocks has each device search its own block of a long axis, and then picks among what they find.
func (o ArgExtreme) InBlocks(parts int) graph.Composite {
	return formula(func(x *value) *value {
		b, size, inner := x.Builder(), x.Shape[o.Axis], o.Axis+1
		const longBlock = 1 << 22 // In a shorter one, the formula's index for each place takes little memory.
		if size/parts <= longBlock {
			return o.Decompose(b, []*value{x})[0]
		}
		blocks := cutIntoBlocks(x, o.Axis, parts, b.Apply(Constant{Identity(o.Combiner, x.DType)})[0])
		inBlock := apply(ArgExtreme{o.Combiner, inner}, blocks)
		starts := mul(cast(indicesAlong(b, inBlock.Shape, o.Axis), indexDType(size)), blocks.Shape[inner])
		bestBlock := apply(o, reduce(o.Combiner, blocks, []int{inner}))
		index := takeAlong(add(inBlock, starts), unsqueeze(bestBlock, []int{o.Axis}), o.Axis)
		return squeeze(index, []int{o.Axis})
	})
}

func (o ArgExtreme) Decompose(b *graph.Builder, args []*value) []*value {
	x, axes := args[0], []int{o.Axis}
	best := pointwise("eq", x, broadcastBack(reduce(o.Combiner, x, axes), x, axes))
	if x.DType.IsFloat() {
		best = or(best, pointwise("ne", x, x))
	}
	return []*value{reduce(mesh.Min, where(best, indicesAlong(b, x.Shape, o.Axis), x.Shape[o.Axis]), axes)}
}
