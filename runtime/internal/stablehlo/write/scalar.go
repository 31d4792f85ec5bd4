package write

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// scalarOps holds StableHLO's name for each of our scalar functions that it has.
var scalarOps = map[string]string{
	"neg": "negate", "abs": "abs", "sign": "sign", "exp": "exponential", "expm1": "exponential_minus_one",
	"log": "log", "log1p": "log_plus_one", "sqrt": "sqrt", "rsqrt": "rsqrt", "sin": "sine", "cos": "cosine",
	"tan": "tan", "tanh": "tanh", "sigmoid": "logistic", "floor": "floor", "ceil": "ceil", "round": "round_nearest_even",
	"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "rem": "remainder", "pow": "power",
	"maximum": "maximum", "minimum": "minimum", "atan2": "atan2",
	"logical_not": "not", "logical_and": "and", "logical_or": "or", "logical_xor": "xor",
	"bitwise_not": "not", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
	"left_shift": "shift_left", "right_shift": "shift_right_arithmetic",
	"cbrt": "cbrt", "round_nearest_afz": "round_nearest_afz", "popcnt": "popcnt", "count_leading_zeros": "count_leading_zeros",
}

// boolOps holds what arithmetic is on bools.
var boolOps = map[string]string{"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}

// chloOps lists the functions that CHLO has under our names.
var chloOps = []string{
	"acos", "acosh", "asin", "asinh", "atan", "atanh", "bessel_i1e", "cosh", "digamma", "erf", "erfc", "erf_inv", "lgamma", "polygamma", "sinh", "zeta",
}

func scalarOp(name string, d tensor.DType) string {
	switch {
	case d == tensor.Bool && boolOps[name] != "":
		return boolOps[name]
	case d.IsUnsigned() && name == "right_shift":
		return "shift_right_logical"
	}
	return scalarOps[name]
}

// scalar writes a function of each element, and reports whether there is one of that name.
func (b *block) scalar(name string, t tensor.Type, args []value) (result value, ok bool) {
	args = list.Map(args, func(x value) value { return b.spread(x, t.Shape) })
	switch d := t.DType; {
	case slices.Contains([]string{"eq", "ne", "lt", "le", "gt", "ge"}, name):
		return b.compare(strings.ToUpper(name), args[0], args[1]), true
	case slices.Contains([]string{"floor", "ceil", "round"}, name) && !d.IsFloat(), name == "abs" && (d.IsUnsigned() || d == tensor.Bool):
		return args[0], true
	case slices.Contains(chloOps, name):
		return b.define(t, "chlo.%s %s : %s -> %s", name, names(args), joined(typesOf(args), typeText), typeText(t)), true
	case name == "isfinite":
		return b.apply("is_finite", t, "", args[0]), true
	case scalarOps[name] != "":
		return b.same(scalarOp(name, d), args...), true
	}
	return value{}, false
}

func (b *block) compare(direction string, x, y value) value {
	kind := "SIGNED"
	if x.DType.IsFloat() {
		kind = "FLOAT"
	} else if x.DType.IsUnsigned() || x.DType == tensor.Bool {
		kind = "UNSIGNED"
	}
	return b.compareAs(direction, kind, x, y)
}

func (b *block) compareAs(direction, kind string, x, y value) value {
	t := tensor.Type{DType: tensor.Bool, Shape: x.Shape}
	return b.define(t, "stablehlo.compare %s, %s, %s, %s : %s", direction, x.name, y.name, kind, signature([]value{x, y}, t))
}

func (b *block) choose(condition, x, y value) value {
	return b.define(x.Type, "stablehlo.select %s : %s, %s", names([]value{condition, x, y}), typeText(condition.Type), typeText(x.Type))
}

func (b *block) iota(t tensor.Type, axis int) value {
	return b.define(t, "stablehlo.iota dim = %d : %s", axis, typeText(t))
}
