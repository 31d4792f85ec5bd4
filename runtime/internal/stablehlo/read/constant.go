package read

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// StableHLO's elementwise ops take operands of one shape, so a number among them is a splat: a 0-d constant,
// broadcast. Ours take 0-d arguments too. The reader takes such broadcasts back and folds constants as it goes,
// because it needs to see them to recognise a loop's counter or a reduction's identity.

func (r *reader) constant(x *tensor.Tensor) *value { return r.apply(op.Constant{Value: x}) }

// literal returns an int or a float64 as a 0-d tensor, and a tensor as it is.
func (r *reader) literal(operand any, d tensor.DType) *value {
	if v, ok := operand.(*value); ok {
		return v
	}
	x := tensor.New(tensor.Type{DType: d})
	if n, ok := operand.(int); ok {
		x.SetInts([]int64{int64(n)})
	} else {
		x.SetFloats([]float64{operand.(float64)})
	}
	return r.constant(x)
}

// literals gives the numbers among some operands the dtype of the first tensor.
func (r *reader) literals(operands ...any) []*value {
	isTensor := func(operand any) bool {
		_, ok := operand.(*value)
		return ok
	}
	d := operands[slices.IndexFunc(operands, isTensor)].(*value).DType
	return list.Map(operands, func(operand any) *value { return r.literal(operand, d) })
}

// unsplat returns the 0-d value that x repeats, or else x.
func unsplat(x *value) *value {
	if _, ok := x.Producer().(op.Broadcast); ok && x.Node.Args[0].Rank() == 0 {
		return x.Node.Args[0]
	}
	return x
}

// scalarOf returns the constant that x repeats, or nil.
func scalarOf(x *value) *tensor.Tensor {
	if c, ok := unsplat(x).Producer().(op.Constant); ok && c.Value.Type().Rank() == 0 {
		return c.Value
	}
	return nil
}

// integerOf returns the whole number that x repeats, if it is known and of a modest size.
func integerOf(x *value) (n int, ok bool) {
	c := scalarOf(x)
	if c == nil || c.DType().IsFloat() {
		return 0, false
	}
	n = int(c.Ints()[0])
	wrapped := n < 0 && c.DType().IsUnsigned()
	return n, !wrapped && n >= -maxSetting && n <= maxSetting
}

// isSplatOf reports whether x repeats a constant, bit for bit.
func isSplatOf(x *value, c *tensor.Tensor) bool {
	own := scalarOf(x)
	return own != nil && slices.Equal(tensor.Data[byte](own), tensor.Data[byte](c))
}

func isZero(x *value) bool { return isSplatOf(x, tensor.New(tensor.Type{DType: x.DType})) }

// evaluate computes an elementwise op on known tensors, or returns nil if one is not known.
func evaluate(o graph.Op, args []*tensor.Tensor) *tensor.Tensor {
	if slices.Contains(args, nil) {
		return nil
	}
	types, err := o.Infer(list.Map(args, (*tensor.Tensor).Type))
	if err != nil {
		return nil
	}
	result := tensor.New(types[0])
	if o.(graph.Primitive).Eval(nil, []*tensor.Tensor{result}, args) != nil {
		return nil
	}
	return result
}

// elementwise applies an op to the 0-d values that its arguments repeat, where they do, and folds it if they are known.
func (r *reader) elementwise(o graph.Op, args ...*value) *value {
	types, err := o.Infer(graph.Types(args))
	if err != nil {
		r.Fail("%w", err)
	}
	shape := types[0].Shape
	args = list.Map(args, unsplat)
	switch folded := evaluate(o, list.Map(args, r.known)); {
	case folded == nil:
		return r.splat(r.apply(o, args...), shape)
	case folded.Type().Rank() == 0:
		return r.splat(r.constant(folded), shape)
	default:
		return r.splat(r.perDevice(folded), shape)
	}
}
