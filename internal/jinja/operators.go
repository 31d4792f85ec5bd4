package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// holds evaluates a comparison.
func (r *rendering) holds(operator string, a, b any) bool {
	switch operator {
	case "==":
		return r.equal(a, b)
	case "!=":
		return !r.equal(a, b)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	case "<":
		return r.compare(a, b) < 0
	case "<=":
		return r.compare(a, b) <= 0
	case ">":
		return r.compare(a, b) > 0
	default:
		return r.compare(a, b) >= 0
	}
}

func (r *rendering) equal(a, b any) bool {
	r.enter()
	defer r.leave()
	switch a := a.(type) {
	case undefined:
		return is[undefined](b)
	case bool, int, float64:
		_, isNumber := asFloat(b)
		return isNumber && r.compare(a, b) == 0
	case string:
		return r.read(a) == b
	case []any:
		return is[[]any](b) && slices.EqualFunc(a, b.([]any), r.equal)
	case tuple:
		return is[tuple](b) && slices.EqualFunc(a, b.(tuple), r.equal)
	case *Dict:
		other, ok := b.(*Dict)
		differs := func(key any) bool {
			value, ok := other.get(key)
			return !ok || !r.equal(a.values[key], value)
		}
		return ok && len(a.keys) == len(other.keys) && !slices.ContainsFunc(a.keys, differs)
	case nil, *namespace, *loop:
		return a == b
	default:
		return false
	}
}

func (r *rendering) compare(a, b any) int {
	r.enter()
	defer r.leave()
	if x, y, ok := both(asInt, a, b); ok {
		return cmp.Compare(x, y)
	}
	if x, y, ok := both(asFloat, a, b); ok {
		return cmp.Compare(x, y)
	}
	if x, y, ok := both(asList, a, b); ok {
		return slices.CompareFunc(x, y, r.compare)
	}
	if !is[string](a) || !is[string](b) {
		r.fail("cannot order %s and %s", kindOf(a), kindOf(b))
	}
	return strings.Compare(r.read(a.(string)), b.(string))
}

// both converts two values, and reports whether both could be.
func both[T any](convert func(any) (T, bool), a, b any) (T, T, bool) {
	x, firstOK := convert(a)
	y, secondOK := convert(b)
	return x, y, firstOK && secondOK
}

func (r *rendering) contains(container, wanted any) bool {
	if text, ok := container.(string); ok {
		return strings.Contains(r.read(text), r.string(wanted))
	}
	return slices.ContainsFunc(r.items(container), func(item any) bool { return r.equal(item, wanted) })
}

func (r *rendering) arithmetic(operator string, a, b any) any {
	if operator == "~" {
		operator, a, b = "+", r.text(a), r.text(b)
	}
	if x, y, ok := both(asFloat, a, b); ok {
		result := r.calculate(operator, x, y)
		_, _, areWhole := both(asInt, a, b)
		if !areWhole || operator == "/" || operator == "**" && y < 0 {
			return result
		}
		if max(math.Abs(x), math.Abs(y), math.Abs(result)) > 1<<53 {
			r.fail("arithmetic on whole numbers beyond 2^53 is not supported")
		}
		return int(result)
	}
	_, _, areLists := both(asList, a, b)
	switch {
	case operator == "+" && is[string](a) && is[string](b):
		r.allocate(len(a.(string)) + len(b.(string)))
		return a.(string) + b.(string)
	case operator == "+" && areLists:
		r.allocate(itemBytes * (r.length(a) + r.length(b)))
		return slices.Concat(r.items(a), r.items(b))
	case operator == "*" && is[int](b):
		return r.repeat(a, b.(int))
	case operator == "*" && is[int](a):
		return r.repeat(b, a.(int))
	case operator == "%" && is[string](a):
		return r.percentFormat(a.(string), b)
	}
	return r.fail("cannot apply %s to %s and %s", operator, kindOf(a), kindOf(b))
}

func (r *rendering) calculate(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "**":
		return math.Pow(x, y)
	}
	if y == 0 {
		r.fail("division by zero")
	}
	// Python's remainder has the sign of the divisor.
	remainder := math.Mod(x, y)
	if remainder*y < 0 {
		remainder += y
	}
	switch operator {
	case "%":
		return remainder
	case "//":
		return math.Round((x - remainder) / y)
	default:
		return x / y
	}
}

func (r *rendering) repeat(value any, count int) any {
	count = max(count, 0)
	if text, ok := value.(string); ok {
		r.allocateTimes(count, len(text))
		return strings.Repeat(text, count)
	}
	items, ok := asList(value)
	if !ok {
		r.cannot("repeat", value)
	}
	r.allocateTimes(count, itemBytes*len(items))
	return slices.Repeat(items, count)
}
