package op

import (
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The methods of this file read one argument of a call, and fail with its name if it is not what they want.

// describe names an argument in an error.
func describe(arg any) string {
	switch arg := arg.(type) {
	case nil:
		return "nil"
	case *value:
		return "a tensor " + arg.String()
	case string:
		return fmt.Sprintf("the string %.40q", arg)
	case []any, []int, options:
		return "a table"
	case *mesh.Attr:
		return "a dist-attr"
	case float64, int, bool, fmt.Stringer:
		return fmt.Sprint(arg)
	default:
		return fmt.Sprintf("a %T", arg)
	}
}

func (c *call) wrong(name, want string, got any) {
	c.Fail("%s must be %s, got %s", name, want, describe(got))
}

func (c *call) has(name string) bool { return c.args[name] != nil }

func asNumber(arg any) (float64, bool) {
	if n, ok := arg.(int); ok {
		return float64(n), true
	}
	if n, ok := arg.(*big.Int); ok {
		nearest, _ := n.Float64()
		return nearest, true
	}
	n, ok := arg.(float64)
	return n, ok
}

func asList(arg any) ([]any, bool) {
	if ints, ok := arg.([]int); ok {
		return list.Map(ints, func(n int) any { return n }), true
	}
	items, ok := arg.([]any)
	return items, ok
}

func isWhole(n float64) bool { return n == math.Trunc(n) && !math.IsInf(n, 0) }

// asTensor also takes a number or a boolean, as a 0-d tensor.
func (c *call) asTensor(name string, arg any) *value {
	switch arg := arg.(type) {
	case *value:
		return c.Use(arg)
	case float64, int, bool:
		return literal(c.Builder, arg, literalType(arg))
	}
	c.wrong(name, "a tensor", arg)
	return nil
}

func (c *call) asInt(name string, arg any) int {
	n, ok := asNumber(arg)
	if !ok || !isWhole(n) || math.Abs(n) > 1<<53 {
		c.wrong(name, "a whole number (up to 2^53)", arg)
	}
	return int(n)
}

// asInts also takes one number, as a list of one.
func (c *call) asInts(name string, arg any) []int {
	items, ok := asList(arg)
	if !ok {
		if _, ok := asNumber(arg); !ok {
			c.wrong(name, "a whole number or a list of them", arg)
		}
		items = []any{arg}
	}
	return list.Map(items, func(item any) int { return c.asInt("each entry of "+name, item) })
}

func (c *call) tensor(name string) *value { return c.asTensor(name, c.args[name]) }

// float returns a tensor, made f32 unless it is floating already.
func (c *call) float(name string) *value { return toFloat(c.tensor(name)) }

// operand returns a tensor, or a number or boolean whose dtype is yet to be settled.
func (c *call) operand(name string) any {
	switch arg := c.args[name].(type) {
	case float64, int, bool:
		return arg
	}
	return c.tensor(name)
}

func (c *call) list(name string) []any {
	items, ok := asList(c.args[name])
	if !ok {
		c.wrong(name, "a list", c.args[name])
	}
	return items
}

// tensors returns a list of at least one tensor, promoted to one dtype.
func (c *call) tensors(name string) []*value { return promoted(c.unpromoted(name)...) }

// unpromoted returns a list of at least one tensor.
func (c *call) unpromoted(name string) []*value {
	xs := list.Map(c.list(name), func(item any) *value { return c.asTensor("each entry of "+name, item) })
	if len(xs) == 0 {
		c.Fail("%s needs at least one tensor", name)
	}
	return xs
}

func (c *call) number(name string, otherwise float64) float64 {
	if !c.has(name) {
		return otherwise
	}
	n, ok := asNumber(c.args[name])
	if !ok || math.IsNaN(n) {
		c.wrong(name, "a number", c.args[name])
	}
	return n
}

func (c *call) finite(name string, otherwise float64) float64 {
	n := c.number(name, otherwise)
	if math.IsInf(n, 0) {
		c.wrong(name, "a finite number", n)
	}
	return n
}

func (c *call) notNegative(name string, otherwise float64) float64 {
	n := c.finite(name, otherwise)
	if n < 0 {
		c.wrong(name, "at least 0", n)
	}
	return n
}

func (c *call) int(name string, otherwise int) int {
	if !c.has(name) {
		return otherwise
	}
	return c.asInt(name, c.args[name])
}

func (c *call) atLeast(least int, name string, otherwise int) int {
	n := c.int(name, otherwise)
	if n < least {
		c.Fail("%s must be at least %d, got %d", name, least, n)
	}
	return n
}

func (c *call) ints(name string) []int { return c.asInts(name, c.args[name]) }

func (c *call) flag(name string) bool {
	on, ok := c.args[name].(bool)
	if !ok && c.has(name) {
		c.wrong(name, "true or false", c.args[name])
	}
	return on
}

func (c *call) text(name string) string {
	text, ok := c.args[name].(string)
	if !ok {
		c.wrong(name, "a string", c.args[name])
	}
	return text
}

// choice returns a text that is one of some choices, by default the first.
func (c *call) choice(name string, choices ...string) string {
	if !c.has(name) {
		return choices[0]
	}
	chosen := c.text(name)
	if !slices.Contains(choices, chosen) {
		c.Fail("%w", spell.Unknown(name, chosen, choices))
	}
	return chosen
}

func (c *call) attr(name string) *mesh.Attr {
	attr, ok := c.args[name].(*mesh.Attr)
	if !ok {
		c.wrong(name, `a dist-attr, such as mesh:spec("x,-")`, c.args[name])
	}
	return attr
}

func (c *call) dtype(otherwise tensor.DType) tensor.DType {
	if !c.has("dtype") {
		return otherwise
	}
	d, err := tensor.ParseDType(c.text("dtype"))
	if err != nil {
		c.Fail("%w", err)
	}
	return d
}

func (c *call) shape(name string) tensor.Shape {
	shape := tensor.Shape(c.ints(name))
	if err := shape.Check(); err != nil {
		c.Fail("%w", err)
	}
	return shape
}
