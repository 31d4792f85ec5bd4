package read

import (
	"maps"
	"math"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// function is the row of an op on operands of one type, whose dtype must be one that it takes.
func function(operands int, takes func(tensor.DType) bool, lower func(s statement) *value) lowering {
	return single(operands, func(s statement) *value {
		for _, x := range s.args {
			if !x.Equal(s.args[0].Type) {
				s.Fail("the operands differ in type: %v and %v", s.args[0].Type, x.Type)
			}
		}
		if !takes(s.args[0].DType) {
			s.Fail("it is not defined for %v", s.args[0].DType)
		}
		return lower(s)
	})
}

var (
	floats   = tensor.DType.IsFloat
	integers = tensor.DType.IsInteger
)

func anything(tensor.DType) bool  { return true }
func numbers(d tensor.DType) bool { return d != tensor.Bool }

// addBroadcastingForms adds the form that CHLO has of each binary elementwise op, and of select.
func addBroadcastingForms(table lowerings) {
	for name, row := range maps.Clone(table) {
		_, withoutDialect, _ := strings.Cut(name, ".")
		if row.operands == 2 || withoutDialect == "select" {
			table["chlo.broadcast_"+withoutDialect] = broadcasting(row)
		}
	}
}

// elementwiseOps are those that are no counterpart of one op of ours.
func elementwiseOps() lowerings {
	unary := func(takes func(tensor.DType) bool, f func(r *reader, x *value) *value) lowering {
		return function(1, takes, func(s statement) *value { return f(s.reader, s.args[0]) })
	}
	identity := unary(floats, func(_ *reader, x *value) *value { return x })
	infinity := math.Inf(1)
	return lowerings{
		"stablehlo.compare": function(2, anything, compare),
		"stablehlo.clamp":   single(3, func(s statement) *value { return s.clamp(s.args[1], s.args[0], s.args[2]) }),

		"stablehlo.real": identity,
		"stablehlo.imag": unary(floats, func(r *reader, x *value) *value { return op.Zeros(r.Builder, x.Type) }),
		"chlo.conj":      identity,

		"chlo.tan":        unary(floats, func(r *reader, x *value) *value { return r.pointwise("tan", x) }),
		"chlo.square":     unary(numbers, func(r *reader, x *value) *value { return r.mul(x, x) }),
		"chlo.is_inf":     unary(floats, func(r *reader, x *value) *value { return r.eq(r.abs(x), infinity) }),
		"chlo.is_pos_inf": unary(floats, func(r *reader, x *value) *value { return r.eq(x, infinity) }),
		"chlo.is_neg_inf": unary(floats, func(r *reader, x *value) *value { return r.eq(x, -infinity) }),

		"chlo.mulhi":         function(2, integers, multiplyHigh),
		"chlo.next_after":    function(2, floats, nextAfter),
		"chlo.constant_like": single(1, constantLike),
	}
}

func constantLike(s statement) *value {
	number := s.dict.Get("value")
	switch number.(type) {
	case int, float64:
	default:
		s.Fail("it needs the attribute value, a finite number")
	}
	return s.splat(s.literal(number, s.result().DType), s.args[0].Shape)
}

// broadcasting lets an op take operands of fewer axes, by default the last ones, and axes of size 1.
func broadcasting(row lowering) lowering {
	return lowering{row.operands, 0, func(s statement) []*value {
		shape, hasAxes := s.result().Shape, s.has("broadcast_dimensions")
		s.args = list.Map(s.args, func(x *value) *value {
			if hasAxes && x.Rank() < len(shape) {
				return s.broadcastInDim(x, shape, s.axes("broadcast_dimensions", len(shape)))
			}
			return s.broadcastInDim(x, shape, list.Range(max(len(shape)-x.Rank(), 0), len(shape)))
		})
		return row.lower(s)
	}}
}

func compare(s statement) *value {
	direction := s.keyword("comparison_direction", "EQ", "NE", "LT", "LE", "GT", "GE")
	if s.has("compare_type") && s.keyword("compare_type", compareTypes(s.args[0].DType)...) == "TOTALORDER" {
		s.args = list.Map(s.args, s.totalOrder)
	}
	return s.elementwise(op.Pointwise(strings.ToLower(direction)), s.args...)
}

// compareTypes lists the kinds of comparison that make sense for a dtype.
func compareTypes(d tensor.DType) []string {
	switch {
	case d.IsFloat():
		return []string{"FLOAT", "TOTALORDER", "NOTYPE"}
	case d == tensor.Bool || d.IsUnsigned():
		return []string{"UNSIGNED", "TOTALORDER", "NOTYPE"}
	}
	return []string{"SIGNED", "TOTALORDER", "NOTYPE"}
}

// totalOrder maps floats to integers that are ordered from -NaN, through -0 and 0, to NaN. It leaves other dtypes.
func (r *reader) totalOrder(x *value) *value {
	if !x.DType.IsFloat() {
		return x
	}
	bits := r.bitcast(x, x.DType.Signed())
	magnitudeBits := int(uint64(1)<<(8*x.DType.Size()-1) - 1)
	return r.where(r.lt(bits, 0), r.xor(bits, magnitudeBits), bits)
}

// multiplyHigh is the upper half of a product of twice the width.
func multiplyHigh(s statement) *value {
	x, y, d := s.args[0], s.args[1], s.args[0].DType
	wide := func(v *value) *value { return s.cast(v, tensor.U64) }
	if d.Size() < 8 {
		return s.cast(s.shiftRight(s.mul(wide(x), wide(y)), 8*d.Size()), d)
	}
	// Long multiplication, in digits of 32 bits.
	carry := func(v *value) *value { return s.shiftRight(v, 32) }
	a, b := list.Map(s.halves(wide(x)), wide), list.Map(s.halves(wide(y)), wide)
	firstMiddle := s.add(s.mul(a[1], b[0]), carry(s.mul(a[0], b[0])))
	secondMiddle := s.add(s.mul(a[0], b[1]), s.and(firstMiddle, math.MaxUint32))
	high := s.cast(s.add(s.mul(a[1], b[1]), s.add(carry(firstMiddle), carry(secondMiddle))), d)
	// Taken as unsigned, a negative factor is 2^64 too large.
	high = s.sub(high, s.where(s.lt(x, 0), y, 0))
	return s.sub(high, s.where(s.lt(y, 0), x, 0))
}

// nextAfter steps the bits of x, which count its magnitude.
func nextAfter(s statement) *value {
	x, target, d := s.args[0], s.args[1], s.args[0].DType.Signed()
	bits, signBit := s.bitcast(x, d), -1<<(8*d.Size()-1)
	awayFromZero := s.eq(s.lt(x, target), s.gt(x, 0))
	stepped := s.where(awayFromZero, s.add(bits, 1), s.sub(bits, 1))
	smallestTowardsTarget := s.or(s.and(s.bitcast(target, d), signBit), 1)
	next := s.bitcast(s.where(s.eq(x, 0), smallestTowardsTarget, stepped), x.DType)
	eitherIsNaN := s.or(s.pointwise("isnan", x), s.pointwise("isnan", target))
	return s.where(eitherIsNaN, math.NaN(), s.where(s.eq(x, target), target, next))
}
