package devicetest

import (
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// exactOps lists the kinds of op that every device computes alike. One that is listed twice is twice as likely.
var exactOps = []func(g *generator, x *value) *value{
	arithmetic, arithmetic, arithmetic, arithmetic, logic, unary, where, cast,
	transpose, reshape, slice, rearrange, reduce, reduce, product, product, convolve, index,
}

// inexactOps lists those that may round differently.
var inexactOps = []func(g *generator, x *value) []*value{transcendental, normalise, normalise, attend}

func arithmetic(g *generator, x *value) *value {
	return g.call(choose(g, "add", "sub", "mul", "div", "maximum", "minimum"), x, g.partner(x))
}

func logic(g *generator, x *value) *value {
	name := choose(g, "eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "logical_xor",
		"bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "rem")
	return g.call(name, x, g.partner(x))
}

func unary(g *generator, x *value) *value {
	name := choose(g, "neg", "abs", "sign", "sqrt", "floor", "ceil", "round", "relu", "isnan", "isfinite",
		"logical_not", "tril")
	return g.call(name, x)
}

func where(g *generator, x *value) *value {
	return g.call("where", g.call("lt", x, g.partner(x)), g.partner(x), x)
}

func cast(g *generator, x *value) *value { return g.call("cast", x, g.dtype().String()) }

func transpose(g *generator, x *value) *value { return g.call("transpose", x, g.Perm(x.Rank())) }

func reshape(g *generator, x *value) *value {
	axis, shape := g.axis(x), []int(x.Shape)
	merged := slices.Concat(shape[:axis], []int{-1}, shape[min(axis+2, len(shape)):])
	split := slices.Concat(shape[:axis], []int{g.between(1, 4), -1}, shape[axis+1:])
	shuffled := list.Pick(shape, g.Perm(len(shape)))
	return g.call("reshape", x, choose(g, merged, split, shuffled))
}

func slice(g *generator, x *value) *value {
	axis := g.axis(x)
	size := x.Shape[axis]
	start, stop, step := g.IntN(1+size/3), size-g.IntN(2), choose(g, 1, 1, 2, 3)
	return g.call("slice", x, axis, start, stop, step)
}

func rearrange(g *generator, x *value) *value {
	axis := g.axis(x)
	switch g.IntN(6) {
	case 0:
		return g.call("concat", []any{x, g.fresh(x.DType, list.With(x.Shape, axis, g.IntN(3))), x}, axis)
	case 1:
		return g.call("pad", x, list.Map(x.Shape, func(int) any { return []int{g.IntN(2), g.IntN(2)} }), g.IntN(2))
	case 2:
		return g.call("flip", x, g.axes(x))
	case 3:
		return g.call("roll", x, g.IntN(100), axis)
	case 4:
		return g.call("tile", x, list.With(slices.Repeat([]int{1}, x.Rank()), axis, 2))
	default:
		return g.call(choose(g, "argmax", "argmin", "argsort"), x, axis)
	}
}

func reduce(g *generator, x *value) *value {
	name := choose(g, "sum", "sum", "sum", "prod", "max", "min", "any", "all", "cumsum")
	if name == "sum" || name == "prod" || name == "cumsum" {
		x = g.wholeNumbers(x, 1)
	}
	if name == "cumsum" {
		return g.call(name, x, g.axis(x))
	}
	return g.call(name, x, g.axes(x), options{"keepdims": g.oneIn(2)})
}

// einsumOf returns an einsum such as "abc,cbd->abd" for x and a second operand, and the shape of that. Each axis of x
// is free, batched or contracted, and the second operand has one free axis.
func (g *generator) einsumOf(x *value) (spec string, second tensor.Shape) {
	letters := func(axes []int) string {
		return string(list.Map(axes, func(axis int) byte { return byte('a' + axis) }))
	}
	shuffled := func(axes []int) []int { return list.Pick(axes, g.Perm(len(axes))) }
	// The second operand's free axis is numbered after those of x.
	free, freeSize := x.Rank(), g.between(1, choose(g, 3, 20, 100))
	sizes := append(slices.Clone(x.Shape), freeSize)
	shared, all := g.axes(x), list.Range(0, len(sizes))
	right := shuffled(append(shared, free))
	batchAxes := g.IntN(2) * g.IntN(len(shared)+1) // At least half the time there are none.
	contracted := shared[batchAxes:]
	result := list.Without(all, contracted)
	second = list.Pick(sizes, right)
	if sizes.Size() > 10*maxElements || max(second.Size(), list.Pick(sizes, result).Size()) > maxElements {
		g.Fail("too big")
	}
	result = choose(g, result, shuffled(result))
	return letters(all[:x.Rank()]) + "," + letters(right) + "->" + letters(result), second
}

// product is an einsum, or a sum of several, which a device may fuse. Adding 0 settles the sign of zeros.
func product(g *generator, x *value) *value {
	spec, shape := g.einsumOf(x)
	// Both operands reach the product as views, so that their strides vary.
	perm := g.Perm(len(shape))
	storedY := g.wholeNumbers(g.fresh(x.DType, list.Pick(shape, list.Invert(perm))), 2)
	y := g.call("transpose", storedY, perm)
	perm = g.Perm(x.Rank())
	storedX := g.wholeNumbers(g.call("transpose", x, perm), 2)
	x = g.call("transpose", storedX, list.Invert(perm))

	add := func(a, b *value) *value { return g.call("add", a, b) }
	sum := g.call("einsum", spec, x, y)
	for g.oneIn(3) {
		term := g.call("einsum", spec, x, g.wholeNumbers(g.fresh(y.DType, y.Shape), 2))
		sum = choose(g, add(sum, term), add(term, sum), add(term, add(term, sum)))
	}
	return g.call("add", sum, 0)
}

// convolve has finite weights, since [testPadding] covers what others make of the padding.
func convolve(g *generator, x *value) *value {
	if x.Rank() != 4 || x.Shape.Size() > maxElements/10 {
		g.Fail("not small images")
	}
	groups := choose(g, 1, 1, 2)
	kernel := g.normal(x.DType, groups*g.between(1, 4), x.Shape[1]/groups, g.between(1, 3), g.between(1, 3))
	settings := options{
		"groups":   groups,
		"padding":  g.IntN(3),
		"stride":   []int{g.between(1, 2), g.between(1, 3)},
		"dilation": g.between(1, 2),
	}
	return g.call("add", g.call("conv2d", g.wholeNumbers(x, 2), g.wholeNumbers(kernel, 2), settings), 0)
}

func index(g *generator, x *value) *value {
	axis := g.axis(x)
	size := x.Shape[axis]
	picked := list.With(x.Shape, axis, g.IntN(2*size+1))
	switch g.IntN(4) {
	case 0:
		return g.call("take", x, g.indices(size, picked[axis]), axis)
	case 1:
		return g.call("take_along", x, g.indices(size, picked...), axis)
	case 2:
		return g.call("put_along", x, g.indices(size, picked...), g.fresh(x.DType, picked), axis)
	default:
		return g.call("index_add", x, g.indices(size, picked[axis]), g.wholeNumbers(g.fresh(x.DType, picked), 2), axis)
	}
}

func transcendental(g *generator, x *value) []*value {
	return g.callMany(choose(g, "exp", "log", "tanh", "sigmoid", "erf", "rsqrt", "gelu", "silu", "sin"), x)
}

// moderate returns x as floats from -3 to 3, or NaN.
func (g *generator) moderate(x *value) *value {
	d := choose(g, tensor.F16, tensor.F32)
	if x.DType.IsFloat() && x.DType.Size() >= d.Size() {
		d = x.DType
	}
	return g.call("clip", g.call("cast", x, d.String()), -3, 3)
}

// withGradients returns the result of one node, and its gradients.
func (g *generator) withGradients(y *value) []*value { return append(g.gradients(y.Node), y) }

func normalise(g *generator, x *value) []*value {
	axis := g.axis(x)
	x, last := g.moderate(x), x.Rank()-1
	vector := func() *value { return g.normal(x.DType, x.Shape[last]) }
	switch g.IntN(4) {
	case 0:
		return g.callMany(choose(g, "softmax", "log_softmax"), x, choose(g, axis, last))
	case 1:
		return g.withGradients(g.call("cross_entropy", x, g.indices(x.Shape[last], x.Shape[:last]...)))
	case 2:
		return g.withGradients(g.call("rms_norm", x, vector(), options{"eps": 0.1}))
	default:
		return g.withGradients(g.call("layer_norm", x, vector(), vector(), options{"eps": 0.1}))
	}
}

// attend has no NaN in its inputs: a kernel need not read what the mask hides.
func attend(g *generator, x *value) []*value {
	d := x.DType
	if !d.IsFloat() {
		d = tensor.F16
	}
	batch, kvHeads, dim := g.between(1, 2), g.between(1, 2), g.between(1, 20)
	length := func() int { return g.IntN(choose(g, 4, 20, 100)) }
	// heads returns a view, with any strides.
	heads := func(shape ...int) *value {
		perm := choose(g, []int{0, 1, 2, 3}, []int{0, 2, 1, 3}, g.Perm(4))
		return g.call("transpose", g.normal(d, list.Pick(shape, list.Invert(perm))...), perm)
	}
	q := heads(batch, kvHeads*g.between(1, 2), length(), dim)
	keys := length()
	settings := options{"causal": g.oneIn(2)}
	if g.oneIn(3) {
		scores := list.With(q.Shape, 3, keys)
		settings["mask"] = g.fresh(tensor.Bool, list.Map(scores, func(size int) int { return choose(g, 1, size) }))
	}
	extras := options{
		"window": g.between(1, 30), "chunk": g.between(1, 30), "softcap": 1.5, "lengths": g.IntN(keys + 1),
		"sinks": g.normal(d, q.Shape[1]), "bias": g.normal(d, q.Shape[2], keys),
	}
	for _, name := range slices.Sorted(maps.Keys(extras)) {
		if g.oneIn(5) {
			settings[name] = extras[name]
		}
	}
	k := heads(batch, kvHeads, keys, dim)
	v := heads(batch, kvHeads, keys, g.between(1, 20))
	out := g.call("attention", q, k, v, settings)
	return list.Map(g.withGradients(out), func(y *value) *value { return transpose(g, y) })
}
