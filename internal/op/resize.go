package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func resizings() []Def {
	return []Def{{
		Name:      "resize",
		Signature: "x, size, {method, align_corners}",
		build:     resize,
		Doc: `x resampled so that its last axes have a list of sizes. The method is "nearest", or "bilinear", which ` +
			"interpolates along each of them. Pixels are sampled at their centres, with no antialiasing.",
		Samples: samples{
			{floats(2, 3, 4), []int{6, 3}},
			{floats(2, 5, 3), []int{2, 7}, options{"method": "bilinear"}},
			{floats(2, 3), []int{5}, options{"method": "bilinear", "align_corners": true}},
		},
	}}
}

// maxResized keeps the products of two sizes within an i64, so that positions are exact fractions.
const maxResized = 1 << 30

func resize(c *call) *value {
	x := c.tensor("x")
	c.list("size") // One number could stand for the last axis, or for both of an image's.
	sizes := c.ints("size")
	first := x.Rank() - len(sizes)
	if len(sizes) == 0 || first < 0 {
		c.Fail("size needs an entry for each of the last axes of %v, got %v", x.Type, tensor.Shape(sizes))
	}
	if all := slices.Concat(x.Shape[first:], sizes); slices.Min(all) < 1 || slices.Max(all) > maxResized {
		c.Fail("sizes must be from 1 to 2^30; got %v and %v", x.Type, tensor.Shape(sizes))
	}

	resample, d := nearestAlong, x.DType
	alignCorners := c.flag("align_corners")
	if c.choice("method", "nearest", "bilinear") == "bilinear" {
		resample = func(x *value, axis, size int) *value { return linearAlong(x, axis, size, alignCorners) }
		x, d = widened(toFloat(x)), floatDType(d)
	} else if alignCorners {
		c.Fail(`align_corners needs the method "bilinear"`)
	}

	// The last axis is read an element at a time and the others in rows, so it takes its turn when x is smallest.
	axes, from := list.Range(first, x.Rank()), x.Shape
	shrinking := list.Filter(axes, func(axis int) bool { return sizes[axis-first] < from[axis] })
	growing := list.Filter(axes, func(axis int) bool { return sizes[axis-first] > from[axis] })
	slices.Reverse(growing)
	for _, axis := range slices.Concat(shrinking, growing) {
		x = resample(x, axis, sizes[axis-first])
	}
	return cast(x, d)
}

// placesOf numbers the elements of a resized axis.
func placesOf(x *value, size int) *value {
	return cast(indicesAlong(x.Builder(), tensor.Shape{size}, 0), tensor.I64)
}

// centres returns where the centre of each new element lies among the old ones, in units of 1 / (2·size).
func centres(x *value, axis, size int) *value {
	return mul(add(mul(placesOf(x, size), 2), 1), x.Shape[axis])
}

func nearestAlong(x *value, axis, size int) *value {
	return take(x, cast(div(centres(x, axis, size), 2*size), tensor.I32), axis)
}

func linearAlong(x *value, axis, size int, alignCorners bool) *value {
	// Each new element lies numerator / denominator past the centre of the first old one.
	numerator, denominator := pointwise("maximum", sub(centres(x, axis, size), size), 0), 2*size
	if alignCorners {
		numerator, denominator = mul(placesOf(x, size), x.Shape[axis]-1), max(size-1, 1)
	}
	index := cast(div(numerator, denominator), tensor.I32)
	lower, upper := take(x, index, axis), take(x, pointwise("minimum", add(index, 1), x.Shape[axis]-1), axis)
	share := div(cast(pointwise("rem", numerator, denominator), x.DType), denominator)
	return add(lower, mul(sub(upper, lower), broadcast(share, lower.Shape, []int{axis})))
}
