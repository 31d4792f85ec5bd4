package bindings

import (
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// input is an argument or an option, with the name that an error gives it. Its methods convert it, or fail.
type input struct {
	c     call
	name  string
	value lua.LValue
}

func (c call) arg(position int, name string) input { return input{c, name, c.Get(position)} }

// part returns something that is inside the input, under a name of its own.
func (in input) part(name string, value lua.LValue) input { return input{in.c, name, value} }

func (in input) given() bool { return in.value != lua.LNil }

func (in input) wrong(want string) {
	in.c.fail("%s must be %s, got %s", in.name, want, in.c.describe(in.value))
}

// or converts an input that may be left out.
func or[T any](in input, convert func(input) T, otherwise T) T {
	if in.given() {
		return convert(in)
	}
	return otherwise
}

// anything takes the value as it is.
func (in input) anything() lua.LValue { return in.value }

func (in input) number() float64 {
	n, ok := in.value.(lua.LNumber)
	if !ok {
		in.wrong("a number")
	}
	return float64(n)
}

func (in input) int() int {
	n, isNumber := in.value.(lua.LNumber)
	isWhole := isNumber && math.Trunc(float64(n)) == float64(n)
	if !isWhole || math.Abs(float64(n)) > maxExact {
		in.wrong("a whole number")
	}
	return int(n)
}

func (in input) text() string {
	text, ok := in.value.(lua.LString)
	if !ok {
		in.wrong("a string")
	}
	return string(text)
}

// flag is false unless given.
func (in input) flag() bool {
	if in.given() && in.value.Type() != lua.LTBool {
		in.wrong("true or false")
	}
	return in.value == lua.LTrue
}

func (in input) callable() lua.LValue {
	if !in.c.isCallable(in.value) {
		in.wrong("a function")
	}
	return in.value
}

func (in input) array() *client.Array { return as[*client.Array](in) }

func (in input) attr() *mesh.Attr { return as[*mesh.Attr](in) }

func (in input) dtype() tensor.DType {
	d, err := tensor.ParseDType(in.text())
	in.c.check(err)
	return d
}

// items converts each entry of a list. It returns nil, and not an empty slice, only for nil.
func items[T any](in input, convert func(input) T) []T {
	if !in.given() {
		return nil
	}
	table, ok := in.value.(*lua.LTable)
	if !ok || len(stringKeys(table)) > 0 {
		in.wrong("a list")
	}
	in.c.readTable(table)
	converted, name := make([]T, in.c.listLength(table)), "each entry of "+in.name
	for i := range converted {
		converted[i] = convert(in.part(name, tables.At(table, i+1)))
	}
	return converted
}

// entries is items with nothing converted.
func (in input) entries() []input { return items(in, func(entry input) input { return entry }) }

// ints takes a list, or one number for a list of one. It returns nil only for nil.
func (in input) ints() []int {
	if in.value.Type() == lua.LTNumber {
		return []int{in.int()}
	}
	return items(in, input.int)
}

func (in input) shape() tensor.Shape {
	if !in.given() {
		in.wrong("a list of sizes")
	}
	return in.ints()
}

// options checks the keys of a table that may be left out, and returns a function that reads one.
func (in input) options(known ...string) func(key string) input {
	if !in.given() {
		return func(key string) input { return in.part(key, lua.LNil) }
	}
	table, ok := in.value.(*lua.LTable)
	if !ok || tables.LastIndex(table) > 0 {
		in.wrong("a table with the keys " + strings.Join(known, ", "))
	}
	in.c.readTable(table)
	for _, key := range stringKeys(table) {
		if !slices.Contains(known, key) {
			in.c.check(spell.Unknown("option", key, known))
		}
	}
	return func(key string) input { return in.part(key, table.RawGetString(key)) }
}

// option is options for a table with only one.
func (in input) option(key string) input { return in.options(key)(key) }
