package jinja

// applyTest evaluates `value is name`.
func (c call) applyTest(name string, value any) bool {
	other := c.argument(0, "", nil)
	_, isList := asList(value)
	isSequence := isList || is[string](value) || is[*Dict](value) || is[undefined](value)
	switch name {
	case "defined":
		return !is[undefined](value)
	case "undefined":
		return is[undefined](value)
	case "none":
		return value == nil
	case "true":
		return value == true
	case "false":
		return value == false
	case "boolean":
		return is[bool](value)
	case "integer":
		return is[int](value)
	case "float":
		return is[float64](value)
	case "number":
		return is[int](value) || is[float64](value) || is[bool](value)
	case "string":
		return is[string](value)
	case "mapping":
		return is[*Dict](value)
	case "sequence":
		return isSequence
	case "iterable":
		return isSequence || is[generator](value)
	case "callable":
		return is[builtin](value) || is[Function](value) || is[undefined](value)
	case "sameas":
		return (isScalar(value) || is[*Dict](value)) && value == other
	case "odd":
		return c.integer(value)%2 != 0
	case "even":
		return c.integer(value)%2 == 0
	case "divisibleby":
		return !isTrue(c.arithmetic("%", value, other))
	default:
		return c.holds(c.comparisonNamed(name), value, other)
	}
}

// comparisonNamed returns the operator for a test such as equalto.
func (r *rendering) comparisonNamed(name string) string {
	switch name {
	case "==", "eq", "equalto":
		return "=="
	case "!=", "ne":
		return "!="
	case "<", "lt", "lessthan":
		return "<"
	case "<=", "le":
		return "<="
	case ">", "gt", "greaterthan":
		return ">"
	case ">=", "ge":
		return ">="
	case "in":
		return "in"
	}
	r.fail("the test %q is not supported", name)
	return ""
}
