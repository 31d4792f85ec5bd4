package op

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func poolings() []Def {
	const settings = " The stride is the size unless given, and padding is as in conv2d."
	defs := func(rank int, axes string, windows samples) []Def {
		return []Def{{
			Name:      fmt.Sprintf("max_pool%dd", rank),
			Signature: "x, size, {stride, padding}",
			Samples:   windows,
			Doc:       "The largest element of each window over " + axes + "." + settings,
			build:     func(c *call) *value { return maxPool(c, rank) },
		}, {
			Name:      fmt.Sprintf("avg_pool%dd", rank),
			Signature: "x, size, {stride, padding, count_include_pad}",
			Samples:   windows,
			Doc: "The mean of each window over " + axes + "." + settings +
				" It counts as zeros, unless count_include_pad is false.",
			build: func(c *call) *value { return averagePool(c, rank) },
		}}
	}
	return slices.Concat(
		defs(1, "the last axis", samples{{floats(2, 2, 7), 3, options{"stride": 2, "padding": "same"}}}),
		defs(2, "the last two axes", samples{
			{floats(2, 2, 5, 6), 2},
			{floats(1, 2, 5, 6), []int{3, 2}, options{"stride": 1}},
			{floats(2, 4, 5), 3, options{"stride": 2, "padding": 1}},
		}),
	)
}

func maxPool(c *call, rank int) *value {
	x := c.tensor("x")
	p := c.pooling(x, rank)
	if p.isPadded() {
		x = p.padded(x, c.Apply(Constant{Identity(mesh.Max, x.DType)})[0])
	}
	return p.combined(x, func(first, next *value) *value {
		// Not maximum, which would share the gradient among ties.
		isNaN := pointwise("ne", next, next)
		return where(or(pointwise("gt", next, first), isNaN), next, first)
	})
}

func averagePool(c *call, rank int) *value {
	x := c.float("x")
	p := c.pooling(x, rank)
	sums := func(terms *value) *value {
		return p.combined(p.padded(terms, 0), func(first, next *value) *value { return add(first, next) })
	}
	totals := sums(widened(x))
	countsPadding := !c.has("count_include_pad") || c.flag("count_include_pad")
	if countsPadding || !p.isPadded() {
		return cast(div(totals, p.size.Size()), x.DType)
	}
	counts := sums(full(c.Builder, x.Shape[x.Rank()-rank:], 1, totals.DType))
	return cast(div(totals, counts), x.DType)
}

// pooling is the windows over the last axes of a tensor. Each list has an entry for each of those.
type pooling struct {
	size                  tensor.Shape
	stride, before, after []int
}

func (c *call) pooling(x *value, rank int) pooling {
	p := pooling{size: c.perAxis("size", rank, 1)}
	doesNotFit := func() {
		c.Fail("a window of %s does not fit in %v", strings.Join(list.Map(p.size, strconv.Itoa), " by "), x.Type)
	}
	if x.Rank() < rank {
		doesNotFit()
	}
	p.stride = p.size
	if c.has("stride") {
		p.stride = c.perAxis("stride", rank, 1)
	}
	space := x.Shape[x.Rank()-rank:]
	p.before, p.after = c.padding(space, p.size, p.stride)
	for i, size := range p.size {
		if widest := max(p.before[i], p.after[i]); widest >= size {
			c.Fail("a padding of %d would fill a whole window of %d", widest, size)
		}
		if space[i] == 0 || p.before[i]+space[i]+p.after[i] < size {
			doesNotFit()
		}
	}
	return p
}

func (p pooling) isPadded() bool { return slices.Max(slices.Concat(p.before, p.after)) > 0 }

func (p pooling) padded(x *value, fill any) *value {
	return padEnds(x, onLastAxes(x, p.before), onLastAxes(x, p.after), fill)
}

// combined combines shifted slices of x: along its rows, and then down its columns.
func (p pooling) combined(x *value, combine func(first, next *value) *value) *value {
	for i, size := range slices.Backward(p.size) {
		axis := x.Rank() - len(p.size) + i
		count := (x.Shape[axis]-size)/p.stride[i] + 1
		pooled := slice(x, axis, 0, count, p.stride[i])
		for offset := 1; offset < size; offset++ {
			pooled = combine(pooled, slice(x, axis, offset, count, p.stride[i]))
		}
		x = pooled
	}
	return x
}
