package op

import (
	"fmt"
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func makers() []Def {
	filled := func(fill float64) func(c *call) *value {
		return func(c *call) *value { return full(c.Builder, c.shape("shape"), fill, c.dtype(tensor.F32)) }
	}
	like := func(fill float64) func(c *call) *value {
		return func(c *call) *value {
			x := c.tensor("x")
			return ShardedLike(full(c.Builder, x.Shape, fill, c.dtype(x.DType)), x)
		}
	}
	return []Def{{
		Name: "tensor", Signature: "data, dtype?, {attr}", one: fromData,
		Doc:     "A tensor from a number, a boolean or nested lists of them: f32, or bool for booleans.",
		Samples: samples{{[]any{[]int{1, 2}, []int{3, 4}}}, {[]any{true, false}}, {7, "i8"}},
	}, {
		Name: "from_bytes", Signature: "text, dtype?, {attr}", one: fromBytes,
		Doc:     "A vector from the little-endian bytes of a string; u8 by default.",
		Samples: samples{{"tensor"}, {"tensor", "u16"}},
	}, {
		Name: "zeros", Signature: "shape, dtype?, {attr}", one: filled(0),
		Doc: "A tensor of zeros.", Samples: samples{{[]int{3, 4}}},
	}, {
		Name: "ones", Signature: "shape, dtype?, {attr}", one: filled(1),
		Doc: "A tensor of ones.", Samples: samples{{[]int{3, 4}, "i32"}},
	}, {
		Name: "full", Signature: "shape, value, dtype?, {attr}",
		Doc: "A tensor filled with a number, a boolean or a 0-d tensor.", Samples: samples{{[]int{3, 4}, floats()}},
		one: func(c *call) *value {
			fill := c.operand("value")
			return full(c.Builder, c.shape("shape"), fill, c.dtype(literalType(fill)))
		},
	}, {
		Name: "zeros_like", Signature: "x, dtype?", one: like(0),
		Doc: "Zeros with the shape, dtype and sharding of x.", Samples: samples{{floats(5, 4)}},
	}, {
		Name: "ones_like", Signature: "x, dtype?", one: like(1),
		Doc: "Ones with the shape, dtype and sharding of x.", Samples: samples{{floats(5, 4)}},
	}, {
		Name: "arange", Signature: "start, stop?, step?, {dtype, attr}", one: arange,
		Doc:     "The numbers from start up to but not including stop, or from 0 given one argument: i32 if all are whole.",
		Samples: samples{{7}, {5, -3, -2}, {0, 1, 0.15}},
	}, {
		Name: "linspace", Signature: "start, stop, count?, {dtype, attr}", one: linspace,
		Doc: "count (by default 50) evenly spaced numbers from start to stop, both included.", Samples: samples{{-1, 2, 7}},
	}, {
		Name: "eye", Signature: "rows, columns?, dtype?, {attr}",
		Doc: "A matrix with ones on its diagonal.", Samples: samples{{4}, {3, 5, "i32"}},
		one: func(c *call) *value {
			if name, ok := c.args["columns"].(string); ok && !c.has("dtype") {
				c.args["columns"], c.args["dtype"] = nil, name
			}
			rows := c.atLeast(0, "rows", 0)
			shape := tensor.Shape{rows, c.atLeast(0, "columns", rows)}
			return cast(pointwise("eq", positions(c.Builder, shape, 0), positions(c.Builder, shape, 1)), c.dtype(tensor.F32))
		},
	}}
}

func full(b *graph.Builder, shape tensor.Shape, fill any, d tensor.DType) *value {
	return broadcastTo(literal(b, fill, d), shape)
}

// Zeros adds a tensor of zeros to a builder.
func Zeros(b *graph.Builder, t tensor.Type) *graph.Value { return full(b, t.Shape, 0, t.DType) }

// positions gives each element its index along an axis.
func positions(b *graph.Builder, shape tensor.Shape, axis int) *value {
	return b.Apply(Iota{Type: tensor.Type{DType: indexDType(shape[axis]), Shape: shape}, Axis: axis})[0]
}

// indexDType is the dtype of indices into an axis of the given size.
func indexDType(size int) tensor.DType {
	if size > math.MaxInt32 {
		return tensor.I64
	}
	return tensor.I32
}

func fromData(c *call) *value {
	if x, ok := c.args["data"].(*value); ok {
		return cast(c.Use(x), c.dtype(x.DType))
	}
	var shape tensor.Shape
	first := c.args["data"]
	for items, ok := asList(first); ok; items, ok = asList(first) {
		if shape, first = append(shape, len(items)), 0; len(items) > 0 {
			first = items[0]
		}
	}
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
			c.Fail("data%s is %s; data holds numbers or booleans (tl.stack joins tensors)", subscripts(path), describe(item))
		case isList != (depth < len(shape)) || isList && len(items) != shape[depth]:
			c.Fail("the table is ragged: its first entries give shape %v, which data%s does not fit", shape, subscripts(path))
		case !isList && isBool != boolean && !c.has("dtype"):
			c.Fail("data mixes numbers and booleans at data%s; give a dtype", subscripts(path))
		case exact.take(c, len(values), item, d):
			values = append(values, 0)
		case !isList:
			values = append(values, literalNumber(c.Builder, item, d))
		}
		for i, item := range items {
			read(item, append(path, i+1))
		}
	}
	read(c.args["data"], make([]int, 0, len(shape)+1))
	x := tensor.New(tensor.Type{DType: d, Shape: shape})
	x.SetFloats(values)
	exact.store(x)
	return c.Apply(Constant{x})[0]
}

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

func arange(c *call) *value {
	start, stop, step := c.number("start", 0), c.number("stop", 0), c.number("step", 1)
	if !c.has("stop") {
		start, stop = 0, start
	}
	count := stepsBefore(start, stop, step)
	if step == 0 || count != count || count > 1<<53 {
		c.Fail("cannot count from %v to %v in steps of %v", start, stop, step)
	}
	exact, d := tensor.F64, tensor.F32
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
		x = where(pointwise("eq", positions(c.Builder, x.Shape, 0), count-1), stop, x)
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

// Constant is a tensor that is part of the program.
type Constant struct{ Value *tensor.Tensor }

func (Constant) Name() string              { return "constant" }
func (Constant) Cheap()                    {}
func (o Constant) Literal() *tensor.Tensor { return o.Value }

func (o Constant) String() string {
	if o.Value.Type().Rank() > 1 || o.Value.Shape().Size() > 8 {
		return "..."
	}
	return o.Value.String()
}

func (o Constant) Infer([]tensor.Type) ([]tensor.Type, error) { return one(o.Value.Type()) }

func (o Constant) Eval(guard *limit.Guard, results, _ []*tensor.Tensor) error {
	strided.CopyAll(guard, results[0], o.Value)
	return nil
}

func (Constant) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Elementwise}
}

// constantNumber returns the value of a 0-d constant.
func constantNumber(x *value) (n float64, known bool) {
	constant, ok := x.Producer().(Constant)
	if !ok || x.Rank() > 0 {
		return 0, false
	}
	return constant.Value.Floats()[0], true
}

// Iota gives each element its index along Axis, plus Start.
type Iota struct {
	Type        tensor.Type
	Axis, Start int
}

func (Iota) Name() string                                 { return "iota" }
func (Iota) Cheap()                                       {}
func (o Iota) Infer([]tensor.Type) ([]tensor.Type, error) { return one(o.Type) }
func (o Iota) Rule([]tensor.Type) graph.Rule              { return elementwiseRule(o.Type.Rank(), nil) }
func (Iota) Cost(_, _ []tensor.Type) hardware.Cost        { return hardware.Cost{Class: hardware.Elementwise} }

func (o Iota) Local(_, results []mesh.Box) graph.Op {
	o.Type.Shape, o.Start = results[0].Shape, o.Start+results[0].Start[o.Axis]
	return o
}

func (o Iota) Eval(guard *limit.Guard, results, _ []*tensor.Tensor) error {
	shape := o.Type.Shape
	indices := newChunk[int64](shape[o.Axis])
	eachLine(shape, o.Axis, 1, func(first, step, _ int) {
		for start, length := range guard.Chunks(shape[o.Axis]) {
			for i := range length {
				indices[i] = int64(o.Start + start + i)
			}
			tensor.Store(results[0], first+start*step, step, indices[:length])
		}
	})
	return nil
}

// one is what Infer returns for a single result.
func one(t tensor.Type) ([]tensor.Type, error) { return []tensor.Type{t}, nil }

// shaped returns t with another shape.
func shaped(t tensor.Type, shape tensor.Shape) tensor.Type {
	return tensor.Type{DType: t.DType, Shape: shape}
}
