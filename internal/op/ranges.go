package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

func arange(c *call) *value {
	start, stop, step := c.number("start", 0), c.number("stop", 0), c.number("step", 1)
	if !c.has("stop") {
		start, stop = 0, start
	}
	count := stepsBefore(start, stop, step)
	if step == 0 || math.IsNaN(count) || count > 1<<53 {
		c.Fail("cannot count from %v to %v in steps of %v", start, stop, step)
	}
	exact, d := tensor.F64, tensor.F32 // What it computes in, and what it gives.
	if isWhole(start) && isWhole(stop) && isWhole(step) {
		exact = indexDType(int(min(math.Abs(start)+math.Abs(stop)+math.Abs(step), 1<<53)))
		d = indexDType(int(min(max(math.Abs(start), math.Abs(stop)), 1<<53)))
	}
	d = c.dtype(d)
	if count > 0 {
		literalNumber(c.Builder, start, d)
		literalNumber(c.Builder, start+(count-1)*step, d)
	}
	return cast(progression(c.Builder, int(count), start, step, exact), d)
}

// stepsBefore counts the numbers start + i·step that come before stop. One that misses stop only by the rounding
// of fractions does not count: (1.3 - 1) / 0.1 is 3.0000000000000004, and the answer is 3.
func stepsBefore(start, stop, step float64) float64 {
	steps := (stop - start) / step
	if isWhole(start) && isWhole(stop) && isWhole(step) {
		return max(math.Ceil(steps), 0)
	}
	rounding := 2 * epsilon(tensor.F64) * (math.Abs(start) + math.Abs(stop)) / math.Abs(step)
	if nearest := math.Round(steps); nearest > 0 && math.Abs(steps-nearest) <= rounding {
		return nearest
	}
	return max(math.Ceil(steps), 0)
}

func linspace(c *call) *value {
	start, stop, count := c.finite("start", 0), c.finite("stop", 0), c.atLeast(0, "count", 50)
	x := progression(c.Builder, count, start, (stop-start)/float64(max(count-1, 1)), tensor.F64)
	if count > 1 {
		x = where(pointwise("eq", indicesAlong(c.Builder, x.Shape, 0), count-1), stop, x)
	}
	d := c.dtype(tensor.F32)
	literalNumber(c.Builder, start, d)
	literalNumber(c.Builder, stop, d)
	return cast(x, d)
}

func progression(b *graph.Builder, count int, start, step float64, d tensor.DType) *value {
	x := b.Apply(Iota{Type: tensor.Type{DType: d, Shape: tensor.Shape{count}}})[0]
	if step != 1 {
		x = mul(x, step)
	}
	if start != 0 {
		x = add(x, start)
	}
	return x
}
