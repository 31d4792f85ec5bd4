package op

import (
	"math"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// commonDType is the dtype of an op on tensors and literals. Literals take the tensors' dtype
// where they are of its kind: i32 and 2 give i32, but i32 and 0.5 give f32.
func commonDType(operands []any) tensor.DType {
	d := tensor.Bool
	var hasTensor, hasNumber, hasFraction bool
	for _, operand := range operands {
		if x, ok := operand.(*value); ok {
			d, hasTensor = tensor.Promote(d, x.DType), true
		}
		if n, ok := asNumber(operand); ok {
			hasNumber = true
			hasFraction = hasFraction || !isWhole(n)
		}
	}
	switch {
	case d.IsFloat() || !hasNumber:
		return d
	case hasFraction || !hasTensor:
		return tensor.F32
	default:
		return countingDType(d)
	}
}

// countingDType is the dtype that d counts in: i32 for bool, and else d.
func countingDType(d tensor.DType) tensor.DType {
	if d == tensor.Bool {
		return tensor.I32
	}
	return d
}

func floatDType(d tensor.DType) tensor.DType {
	if d.IsFloat() {
		return d
	}
	return tensor.F32
}

func toFloat(x *value) *value { return cast(x, floatDType(x.DType)) }

func promoted(xs ...*value) []*value {
	d := commonDType(list.Map(xs, func(x *value) any { return x }))
	return list.Map(xs, func(x *value) *value { return cast(x, d) })
}

func literalType(arg any) tensor.DType { return commonDType([]any{arg}) }

// literalNumber converts a number or a boolean, and refuses one that is too large for the dtype.
func literalNumber(b *graph.Builder, arg any, d tensor.DType) float64 {
	n, _ := asNumber(arg)
	if arg == true {
		n = 1
	}
	switch {
	case d.IsInteger() && !fitsInteger(n, d):
		b.Fail("%v does not fit in %v", arg, d)
	case d.IsFloat() && !d.HasInfinity() && (math.IsInf(n, 0) || overflows(n, d)):
		b.Fail("%v does not fit in %v, which ends at %v; use a wider dtype", arg, d, d.MaxFinite())
	case d.IsFloat() && overflows(n, d):
		b.Fail("%v does not fit in %v; write math.huge for infinity, or use a wider dtype", arg, d)
	}
	return n
}

// literal returns an operand as a tensor of dtype d.
func literal(b *graph.Builder, operand any, d tensor.DType) *value {
	if x, ok := operand.(*value); ok {
		return cast(x, d)
	}
	scalar := tensor.New(tensor.Type{DType: d})
	scalar.SetFloats([]float64{literalNumber(b, operand, d)})
	return b.Apply(Constant{scalar})[0]
}

// commonShape is the shape that tensors broadcast to.
func commonShape(xs ...*value) tensor.Shape {
	var shape tensor.Shape
	for _, x := range xs {
		for len(shape) < x.Rank() {
			shape = slices.Insert(shape, 0, 1)
		}
		tail := shape[len(shape)-x.Rank():]
		for axis, size := range x.Shape {
			if tail[axis] == 1 {
				tail[axis] = size
			} else if size != 1 && size != tail[axis] {
				x.Builder().Fail("shapes do not broadcast: %s", typeList(xs))
			}
		}
	}
	return shape
}

// aligned broadcasts tensors to one shape. It leaves those of rank 0, which elementwise ops take.
func aligned(xs ...*value) []*value {
	shape := commonShape(xs...)
	return list.Map(xs, func(x *value) *value {
		if x.Rank() == 0 {
			return x
		}
		return broadcastTo(x, shape)
	})
}

func typeList(xs []*value) string {
	return strings.Join(list.Map(xs, (*value).String), " and ")
}
