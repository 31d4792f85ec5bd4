package op

func poolings() []Def {
	windows := samples{{floats(2, 2, 5, 6), 2}, {floats(1, 2, 5, 6), []int{3, 2}, options{"stride": 1}}}
	return []Def{{
		Name:      "max_pool2d",
		Signature: "x, size, {stride}",
		Samples:   windows,
		Doc:       "The largest element of each window over the last two axes. The stride is the size unless given.",
		build: func(c *call) *value {
			return c.pool(c.tensor("x"), func(first, next *value) *value {
				// Not maximum, which would share the gradient among ties.
				isNaN := pointwise("ne", next, next)
				return where(or(pointwise("gt", next, first), isNaN), next, first)
			})
		},
	}, {
		Name:      "avg_pool2d",
		Signature: "x, size, {stride}",
		Samples:   windows,
		Doc:       "The mean of each window over the last two axes. The stride is the size unless given.",
		build: func(c *call) *value {
			x, size := c.float("x"), c.pair("size", 1, nil)
			sums := c.pool(widened(x), func(first, next *value) *value { return add(first, next) })
			return cast(div(sums, size[0]*size[1]), x.DType)
		},
	}}
}

// pool combines shifted slices of x: along its rows, and then down its columns.
func (c *call) pool(x *value, combine func(first, next *value) *value) *value {
	size := c.pair("size", 1, nil)
	stride := c.pair("stride", 1, size)
	if x.Rank() < 2 || x.Shape[x.Rank()-2] < size[0] || x.Shape[x.Rank()-1] < size[1] {
		c.Fail("a window of %d by %d does not fit in %v", size[0], size[1], x.Type)
	}
	for _, i := range []int{1, 0} {
		axis := x.Rank() - 2 + i
		count := (x.Shape[axis]-size[i])/stride[i] + 1
		pooled := slice(x, axis, 0, count, stride[i])
		for offset := 1; offset < size[i]; offset++ {
			pooled = combine(pooled, slice(x, axis, offset, count, stride[i]))
		}
		x = pooled
	}
	return x
}
