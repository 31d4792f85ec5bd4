package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func channelNorms() []Def {
	return []Def{{
		Name:      "batch_norm",
		Signature: "x, scale?, bias?, {mean, variance, axis, eps}",
		Results:   "y mean variance",
		buildAll:  batchNorm,
		Doc: "Each channel of x brought to mean 0 and variance 1, then scaled and shifted; and the statistics that " +
			"it used, which are those of x unless given. The channels are axis 1 by default, and eps is 1e-5.",
		Samples: samples{
			{floats(3, 2, 4), floats(2), floats(2)},
			{floats(5, 3), floats(3), options{"mean": floats(3), "variance": positives(3), "axis": -1}},
		},
	}, {
		Name:      "group_norm",
		Signature: "x, groups, scale?, bias?, {eps}",
		build:     groupNorm,
		Doc: "Each group of channels of each example of x [batch, channels, ...] brought to mean 0 and variance 1. " +
			"Each channel is then scaled and shifted. eps is 1e-5.",
		Samples: samples{{floats(3, 4, 5), 2, floats(4), floats(4)}, {floats(2, 6, 3, 6), 2, floats(6), floats(6)}},
	}}
}

// perChannel returns an argument with an element for each index of an axis of x, or nil if it is not given.
func (c *call) perChannel(name string, x *value, axis int) *value {
	if !c.has(name) {
		return nil
	}
	v := c.float(name)
	if channels := x.Shape[axis : axis+1]; !slices.Equal(v.Shape, channels) {
		c.Fail("%s must have shape %v to match axis %d of %v, got %v", name, channels, axis, x.Type, v.Type)
	}
	return v
}

// affineDType is the dtype that x promotes to with a scale and a bias, either of which may be nil.
func affineDType(x, scale, bias *value) tensor.DType {
	d := x.DType
	for _, v := range []*value{scale, bias} {
		if v != nil {
			d = tensor.Promote(d, v.DType)
		}
	}
	return d
}

// batchNorm gathers all that is the same for a channel into one factor and one offset. Its derivative then takes as
// few passes over x as one written by hand.
func batchNorm(c *call) []*value {
	x := c.float("x")
	axis := c.axis(x, 1)
	scale, bias := c.perChannel("scale", x, axis), c.perChannel("bias", x, axis)
	average, spread := c.perChannel("mean", x, axis), c.perChannel("variance", x, axis)
	if (average == nil) != (spread == nil) {
		c.Fail("give both mean and variance, or neither")
	}
	d := affineDType(x, scale, bias)
	x = widened(cast(x, d))
	spreadOut := func(v *value) *value { return broadcast(cast(v, x.DType), x.Shape, []int{axis}) }

	// The mean of the deviations is what rounding has left out of the mean of x.
	var deviations, meanDeviation *value
	if average == nil {
		others := list.Without(allAxes(x), []int{axis})
		nearest, rest := preciseMean(x, others)
		deviations, meanDeviation = sub(x, spreadOut(nearest)), rest
		average, spread = add(nearest, rest), sub(mean(mul(deviations, deviations), others), mul(rest, rest))
	} else {
		deviations = sub(x, spreadOut(average))
	}

	factor := pointwise("rsqrt", add(cast(spread, x.DType), c.notNegative("eps", 1e-5)))
	factor = where(pointwise("isfinite", spread), factor, math.NaN()) // Zeros would hide that the squares overflowed.
	if scale != nil {
		factor = mul(factor, scale)
	}
	y, offset := mul(deviations, spreadOut(factor)), bias
	if meanDeviation != nil {
		offset = plus(offset, neg(mul(meanDeviation, factor)))
	}
	if offset != nil {
		y = add(y, spreadOut(offset))
	}
	return []*value{cast(y, d), average, spread}
}

func groupNorm(c *call) *value {
	x, groups := c.float("x"), c.atLeast(1, "groups", 1)
	if x.Rank() < 2 || x.Shape[1]%groups != 0 {
		c.Fail("x must be [batch, channels, ...] with channels that split into %d groups, got %v", groups, x.Type)
	}
	scale, bias := c.perChannel("scale", x, 1), c.perChannel("bias", x, 1)
	d := affineDType(x, scale, bias)
	x = widened(cast(x, d))

	// The scale and the bias are repeated for each example, so that all leading axes are alike.
	channels := tensor.Shape{x.Shape[0], groups, x.Shape[1] / groups}
	repeated := func(v *value, otherwise float64) *value {
		if v == nil {
			return full(c.Builder, channels, otherwise, x.DType)
		}
		return broadcastTo(reshape(cast(v, x.DType), channels[1:]), channels)
	}
	inGroups := reshape(x, slices.Concat(channels, tensor.Shape{x.Shape[2:].Size()}))
	y := apply(GroupNorm{c.notNegative("eps", 1e-5)}, inGroups, repeated(scale, 1), repeated(bias, 0))
	return cast(reshape(y, x.Shape), d)
}
