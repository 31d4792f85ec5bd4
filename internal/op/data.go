package op

import (
	"fmt"
	"math/big"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

func fromData(c *call) *value {
	if x, ok := c.args["data"].(*value); ok {
		return cast(c.Use(x), c.dtype(x.DType))
	}
	shape, first := shapeOfData(c.args["data"])
	_, boolean := first.(bool)
	d := c.dtype(literalType(first))
	var values []float64
	exact := exactIntegers{}
	var read func(item any, path []int)
	read = func(item any, path []int) {
		items, isList := asList(item)
		_, isNumber := asNumber(item)
		_, isBool := item.(bool)
		switch depth := len(path); {
		case !isList && !isNumber && !isBool:
			c.Fail("data%s is %s; data holds numbers or booleans (tl.stack joins tensors)",
				subscripts(path), describe(item))
		case isList != (depth < len(shape)) || isList && len(items) != shape[depth]:
			c.Fail("the table is ragged: its first entries give shape %v, which data%s does not fit",
				shape, subscripts(path))
		case !isList && isBool != boolean && !c.has("dtype"):
			c.Fail("data mixes numbers and booleans at data%s; give a dtype", subscripts(path))
		case exact.take(c, len(values), item, d):
			values = append(values, 0)
		case !isList:
			values = append(values, literalNumber(c.Builder, item, d))
		}
		for i, item := range items {
			if i%limit.ChunkSize == 0 {
				graph.CheckContext(c.Context)
			}
			read(item, append(path, i+1))
		}
	}
	read(c.args["data"], make([]int, 0, len(shape)+1))
	x := tensor.New(tensor.Type{DType: d, Shape: shape})
	x.SetFloats(values)
	exact.store(x)
	return c.Apply(Constant{x})[0]
}

// shapeOfData follows the first entry of each nested list: {{1, 2, 3}, {4, 5, 6}} gives [2, 3] and the element 1.
func shapeOfData(data any) (shape tensor.Shape, first any) {
	for {
		items, isList := asList(data)
		if !isList {
			return shape, data
		}
		shape = append(shape, len(items))
		if len(items) == 0 {
			return shape, 0
		}
		data = items[0]
	}
}

// subscripts writes a place in nested tables as Lua does, like "[2][1]".
func subscripts(path []int) string {
	text := ""
	for _, i := range path {
		text += fmt.Sprintf("[%d]", i)
	}
	return text
}

func fromBytes(c *call) *value {
	text, d := c.text("text"), c.dtype(tensor.U8)
	if len(text)%d.Size() != 0 {
		c.Fail("%d bytes are not a whole number of %v elements", len(text), d)
	}
	stored := d
	if d == tensor.Bool { // A byte other than 0 or 1 is no valid bool.
		stored = tensor.U8
	}
	x := tensor.New(tensor.Type{DType: stored, Shape: tensor.Shape{len(text) / d.Size()}})
	copy(tensor.Data[byte](x), text)
	return cast(c.Apply(Constant{x})[0], d)
}

// exactIntegers holds, by their place in a literal tensor, the integers that a float64 would round.
type exactIntegers map[int]int64

// take keeps an item that is such an integer, if the dtype is an integer too, and reports whether it did.
func (exact exactIntegers) take(c *call, place int, item any, d tensor.DType) bool {
	n, isLarge := item.(*big.Int)
	if !isLarge || !d.IsInteger() {
		return false
	}
	switch {
	case d == tensor.I64 && n.IsInt64():
		exact[place] = n.Int64()
	case d == tensor.U64 && n.IsUint64():
		exact[place] = int64(n.Uint64())
	default:
		c.Fail("%v does not fit in %v", n, d)
	}
	return true
}

func (exact exactIntegers) store(x *tensor.Tensor) {
	for place, n := range exact {
		tensor.Data[int64](x)[place] = n
	}
}
