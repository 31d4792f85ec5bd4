package read

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// domain is the dtypes that a function takes.
type domain func(tensor.DType) bool

var (
	floats   domain = tensor.DType.IsFloat
	integers domain = tensor.DType.IsInteger
)

func anything(tensor.DType) bool  { return true }
func numbers(d tensor.DType) bool { return d != tensor.Bool }
func words(d tensor.DType) bool   { return !d.IsFloat() }

// function is the row of an op on operands of one type.
func function(operands int, takes domain, lower func(s step) *value) lowering {
	return single(operands, func(s step) *value {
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

func elementwiseOps() lowerings {
	table := formulas()
	// direct adds ops that are one scalar function, each written as its name or as "name=function".
	direct := func(dialect string, operands int, takes domain, names string) {
		for entry := range strings.FieldsSeq(names) {
			name, _, _ := strings.Cut(entry, "=")
			own := op.Pointwise(entry[strings.IndexByte(entry, '=')+1:])
			table[dialect+name] = function(operands, takes, func(s step) *value { return s.elementwise(own, s.args...) })
		}
	}
	direct("stablehlo.", 1, floats, `cbrt ceil cosine=cos exponential=exp exponential_minus_one=expm1 floor is_finite=isfinite log
		log_plus_one=log1p logistic=sigmoid round_nearest_afz round_nearest_even=round rsqrt sine=sin sqrt tan tanh`)
	direct("stablehlo.", 1, numbers, "abs negate=neg sign")
	direct("stablehlo.", 1, integers, "count_leading_zeros popcnt")
	direct("stablehlo.", 1, words, "not=bitwise_not")
	direct("stablehlo.", 2, anything, "add maximum minimum multiply=mul")
	direct("stablehlo.", 2, numbers, "divide=div power=pow remainder=rem subtract=sub")
	direct("stablehlo.", 2, floats, "atan2")
	direct("stablehlo.", 2, words, "and=bitwise_and or=bitwise_or xor=bitwise_xor")
	direct("stablehlo.", 2, integers, "shift_left=left_shift")
	direct("chlo.", 1, floats, "acos acosh asin asinh atan atanh bessel_i1e cosh digamma erf erf_inv erfc lgamma sinh tan")
	direct("chlo.", 2, floats, "polygamma zeta")
	for _, name := range slices.Collect(maps.Keys(table)) {
		if row := table[name]; row.operands == 2 {
			table["chlo.broadcast_"+name[strings.IndexByte(name, '.')+1:]] = broadcasting(row)
		}
	}
	table["chlo.broadcast_select"] = broadcasting(table["stablehlo.select"])
	return table
}

func formulas() lowerings {
	shift := func(as func(tensor.DType) tensor.DType) lowering {
		return function(2, integers, func(s step) *value {
			d := s.args[0].DType
			return s.cast(s.each("right_shift", s.cast(s.args[0], as(d)), s.cast(s.args[1], as(d))), d)
		})
	}
	equals := func(target float64) lowering {
		return function(1, floats, func(s step) *value { return s.each("eq", s.args[0], target) })
	}
	same := function(1, floats, func(s step) *value { return s.args[0] })
	return lowerings{
		"stablehlo.shift_right_arithmetic": shift(tensor.DType.Signed),
		"stablehlo.shift_right_logical":    shift(tensor.DType.Unsigned),

		"stablehlo.compare":         function(2, anything, compare),
		"stablehlo.convert":         single(1, func(s step) *value { return s.cast(s.args[0], s.result().DType) }),
		"stablehlo.bitcast_convert": single(1, func(s step) *value { return s.bitcast(s.args[0], s.result().DType) }),
		"stablehlo.select":          single(3, func(s step) *value { return s.where(s.args[0], s.args[1], s.args[2]) }),
		"stablehlo.clamp":           single(3, func(s step) *value { return s.clamp(s.args[1], s.args[0], s.args[2]) }),
		"stablehlo.reduce_precision": function(1, floats, func(s step) *value {
			return s.apply(op.ReducePrecision{Exponent: s.int("exponent_bits", 1, math.MaxInt32), Mantissa: s.int("mantissa_bits", 0, math.MaxInt32)}, s.args[0])
		}),
		"stablehlo.real": same,
		"stablehlo.imag": function(1, floats, func(s step) *value { return op.Zeros(s.Builder, s.args[0].Type) }),

		"chlo.conj":       same,
		"chlo.square":     function(1, numbers, func(s step) *value { return s.mul(s.args[0], s.args[0]) }),
		"chlo.is_inf":     function(1, floats, func(s step) *value { return s.each("eq", s.each("abs", s.args[0]), math.Inf(1)) }),
		"chlo.is_pos_inf": equals(math.Inf(1)),
		"chlo.is_neg_inf": equals(math.Inf(-1)),
		"chlo.mulhi":      function(2, integers, highProduct),
		"chlo.next_after": function(2, floats, nextAfter),
		"chlo.constant_like": single(1, func(s step) *value {
			fill := s.op.Attrs.Get("value")
			switch fill.(type) {
			case int, float64:
			default:
				s.Fail("it needs the attribute value, a finite number")
			}
			return s.fill(s.literal(fill, s.result().DType), s.args[0].Shape)
		}),
	}
}

// broadcasting lets an op take operands of fewer axes, by default the last ones, and axes of size 1.
func broadcasting(row lowering) lowering {
	return lowering{row.operands, 0, func(s step) []*value {
		shape := s.result().Shape
		s.args = list.Map(s.args, func(x *value) *value {
			if x.Rank() < len(shape) && s.has("broadcast_dimensions") {
				return s.spread(x, shape, s.axes("broadcast_dimensions", len(shape)))
			}
			return s.spread(x, shape, list.Range(max(len(shape)-x.Rank(), 0), len(shape)))
		})
		return row.lower(s)
	}}
}

func (r *reader) clamp(x *value, low, high any) *value {
	return r.each("minimum", r.each("maximum", x, low), high)
}

func compare(s step) *value {
	direction := s.text("comparison_direction")
	if !slices.Contains([]string{"EQ", "NE", "LT", "LE", "GT", "GE"}, direction) {
		s.Fail("the direction is EQ, NE, LT, LE, GT or GE, got %.40q", direction)
	}
	if s.op.Attrs.Get("compare_type") == "TOTALORDER" && s.args[0].DType.IsFloat() {
		s.args = list.Map(s.args, s.totalOrder)
	}
	return s.elementwise(op.Pointwise(strings.ToLower(direction)), s.args...)
}

// totalOrder maps floats to integers that are ordered from -NaN, through -0 and 0, to NaN.
func (r *reader) totalOrder(x *value) *value {
	bits := r.bitcast(x, x.DType.Signed())
	magnitude := int(uint64(1)<<(8*x.DType.Size()-1) - 1)
	return r.where(r.each("lt", bits, 0), r.each("bitwise_xor", bits, magnitude), bits)
}

// highProduct is the upper half of a product of twice the width.
func highProduct(s step) *value {
	x, y, d := s.args[0], s.args[1], s.args[0].DType
	wide := func(v *value) *value { return s.cast(v, tensor.U64) }
	high := func(v *value, bits int) *value { return s.each("right_shift", v, bits) }
	if d.Size() < 8 {
		return s.cast(high(s.mul(wide(x), wide(y)), 8*d.Size()), d)
	}
	a, b := list.Map(s.halves(wide(x)), wide), list.Map(s.halves(wide(y)), wide)
	middle := s.add(s.mul(a[1], b[0]), high(s.mul(a[0], b[0]), 32))
	other := s.add(s.mul(a[0], b[1]), s.and(middle, math.MaxUint32))
	product := s.cast(s.add(s.mul(a[1], b[1]), s.add(high(middle, 32), high(other, 32))), d)
	// Taken as unsigned, a negative factor is 2^64 too large.
	return s.sub(s.sub(product, s.where(s.each("lt", x, 0), y, 0)), s.where(s.each("lt", y, 0), x, 0))
}

// nextAfter steps the bits of x, which count its magnitude.
func nextAfter(s step) *value {
	x, target, d := s.args[0], s.args[1], s.args[0].DType.Signed()
	bits := s.bitcast(x, d)
	outward := s.each("eq", s.each("lt", x, target), s.each("gt", x, 0))
	smallest := s.or(s.and(s.bitcast(target, d), -1<<(8*d.Size()-1)), 1)
	stepped := s.where(s.each("eq", x, 0), smallest, s.where(outward, s.add(bits, 1), s.sub(bits, 1)))
	y := s.where(s.each("eq", x, target), target, s.bitcast(stepped, x.DType))
	return s.where(s.or(s.each("isnan", x), s.each("isnan", target)), math.NaN(), y)
}
